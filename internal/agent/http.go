package agent

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
)

// Handler serves /metrics, /healthz and /readyz. It serves no lookups.
func (a *Agent) Handler() http.Handler {
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "dnsprobe_build_info", Help: "1, with the agent's version in its labels.",
		ConstLabels: prometheus.Labels{"version": a.cfg.Version, "commit": a.cfg.Commit, "goversion": runtime.Version()},
	})
	build.Set(1)
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWith(prometheus.Labels{"node": a.cfg.Node}, registry).
		MustRegister(a.metrics, build, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog:            slog.NewLogLogger(a.cfg.Log.Handler(), slog.LevelError),
		MaxRequestsInFlight: 4, // any pod can reach this port
	}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !a.ready.Load() {
			http.Error(w, "capture is not running", http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	})
	return mux
}

// ServeMetrics serves [Agent.Handler] until ctx ends.
func (a *Agent) ServeMetrics(ctx context.Context, listener net.Listener) error {
	const maxConnections = 256
	server := &http.Server{
		Handler:     a.Handler(),
		ReadTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(a.cfg.Log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
