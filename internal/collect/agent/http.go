package agent

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dnsprobe/dnsprobe/internal/collect/exporter"
)

// Exporter returns what serves the agent's metrics.
func (a *Agent) Exporter() *exporter.Server {
	return &exporter.Server{
		Authenticated: a.metrics, Anonymous: a.metrics.Anonymous(), Labels: prometheus.Labels{"node": a.cfg.Node},
		Build: prometheus.GaugeOpts{
			Name: "dnsprobe_build_info", Help: "1, with the agent's version in its labels.",
			ConstLabels: prometheus.Labels{"version": a.cfg.Version, "commit": a.cfg.Commit, "goversion": runtime.Version()},
		},
		Ready: a.ready.Load, Token: a.cfg.Token, WebConfig: a.cfg.WebConfig, Log: a.cfg.Log,
	}
}
