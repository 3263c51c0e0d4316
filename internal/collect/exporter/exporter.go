// Package exporter serves the metrics and the health probes of an agent or the hub.
package exporter

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/exporter-toolkit/web"
	"sigs.k8s.io/yaml"

	"github.com/dnsprobe/dnsprobe/internal/collect/scrapetoken"
)

// A Server serves /metrics, /healthz and /readyz. It serves no lookups.
type Server struct {
	// Authenticated has the series for a scrape that authenticates, and Anonymous those for any other.
	Authenticated, Anonymous prometheus.Collector
	// Build is the gauge that says which version this is. Labels go on every series.
	Build  prometheus.GaugeOpts
	Labels prometheus.Labels
	Ready  func() bool
	// Token, if it is not nil, is one way for a scrape to authenticate. WebConfig
	// names the exporter toolkit's configuration file, if there is one, which may have others.
	Token     *scrapetoken.Token
	WebConfig string
	Log       *slog.Logger
}

// Handler returns its routes.
func (s *Server) Handler() http.Handler {
	build := prometheus.NewGauge(s.Build)
	build.Set(1)
	process := collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})
	// Each has a limit of its own, so that no pod can keep Prometheus out.
	serve := func(series prometheus.Collector) http.Handler {
		registry := prometheus.NewRegistry()
		prometheus.WrapRegistererWith(s.Labels, registry).MustRegister(series, build, process)
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelError), MaxRequestsInFlight: 4})
	}
	authenticated, anonymous := serve(s.Authenticated), serve(s.Anonymous)

	mux := s.probes()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if s.authenticates(r) {
			authenticated.ServeHTTP(w, r)
		} else {
			anonymous.ServeHTTP(w, r)
		}
	})
	return mux
}

// authenticates reports whether a request has the token, a certificate that was verified, or a password that the toolkit has checked.
// One with wrong credentials is anonymous, so that a token out of date costs the names, and no alert.
func (s *Server) authenticates(r *http.Request) bool {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok && s.Token != nil && s.Token.Is(token) {
		return true
	}
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		return true
	}
	user, _, ok := r.BasicAuth()
	if !ok || s.WebConfig == "" {
		return false
	}
	// The toolkit lets any password through if the file has no users, and reads it for each request too.
	var config struct {
		Users map[string]string `json:"basic_auth_users"`
	}
	text, err := os.ReadFile(s.WebConfig)
	return err == nil && yaml.Unmarshal(text, &config) == nil && config.Users[user] != ""
}

func (s *Server) probes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.Ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	})
	return mux
}

// ServeMetrics serves the HTTP routes until ctx ends.
func (s *Server) ServeMetrics(ctx context.Context, listener net.Listener) error {
	return s.serveHTTP(ctx, listener, s.Handler(), s.WebConfig)
}

// ServeProbes serves only /healthz and /readyz, since kubelet has neither a password nor a certificate.
func (s *Server) ServeProbes(ctx context.Context, listener net.Listener) error {
	return s.serveHTTP(ctx, listener, s.probes(), "")
}

func (s *Server) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, webConfig string) error {
	server := &http.Server{
		Handler:     handler,
		ReadTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 16 << 10, ConnState: new(connections).track,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	serve := server.Serve
	if webConfig != "" {
		serve = func(l net.Listener) error {
			return web.Serve(l, server, &web.FlagConfig{WebConfigFile: &webConfig}, s.Log)
		}
	}
	if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// MaxConnections is how many a listener has at once.
const MaxConnections = 256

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
		if c.open = append(c.open, conn); len(c.open) > MaxConnections {
			_ = c.open[0].Close()
			c.open = slices.Delete(c.open, 0, 1)
		}
	}
}
