package agent

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/exporter-toolkit/web"
)

// handler serves /metrics, /healthz and /readyz. It serves no lookups.
func (a *Agent) handler() http.Handler {
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "dnsprobe_build_info", Help: "1, with the agent's version in its labels.",
		ConstLabels: prometheus.Labels{"version": a.cfg.Version, "commit": a.cfg.Commit, "goversion": runtime.Version()},
	})
	build.Set(1)
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWith(prometheus.Labels{"node": a.cfg.Node}, registry).
		MustRegister(a.metrics, build, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := a.probes()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog:            slog.NewLogLogger(a.cfg.Log.Handler(), slog.LevelError),
		MaxRequestsInFlight: 4, // any pod can reach this port
	}))
	return mux
}

func (a *Agent) probes() *http.ServeMux {
	mux := http.NewServeMux()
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

// ServeMetrics serves the HTTP routes until ctx ends, under the exporter toolkit's configuration in a file, if one is named.
func (a *Agent) ServeMetrics(ctx context.Context, listener net.Listener, webConfig string) error {
	return a.serveHTTP(ctx, listener, a.handler(), webConfig)
}

// ServeProbes serves only /healthz and /readyz, since kubelet has neither a password nor a certificate.
func (a *Agent) ServeProbes(ctx context.Context, listener net.Listener) error {
	return a.serveHTTP(ctx, listener, a.probes(), "")
}

func (a *Agent) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, webConfig string) error {
	server := &http.Server{
		Handler:     handler,
		ReadTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 16 << 10, ConnState: new(connections).track,
		ErrorLog: slog.NewLogLogger(a.cfg.Log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	serve := server.Serve
	if webConfig != "" {
		serve = func(l net.Listener) error {
			return web.Serve(l, server, &web.FlagConfig{WebConfigFile: &webConfig}, a.cfg.Log)
		}
	}
	if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

const maxConnections = 256

// connections closes the oldest to make room. If it refused the newest, any pod
// could fail the liveness probe just by holding connections open.
type connections struct {
	mu   sync.Mutex
	open []net.Conn
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateClosed:
		c.open = slices.DeleteFunc(c.open, func(o net.Conn) bool { return o == conn })
	case http.StateNew:
		if c.open = append(c.open, conn); len(c.open) > maxConnections {
			_ = c.open[0].Close()
			c.open = slices.Delete(c.open, 0, 1)
		}
	}
}
