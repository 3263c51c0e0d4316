package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

// Serve listens and registers the replica, until ctx ends or that proves useless.
func (g *Gateway) Serve(ctx context.Context, listen string, registration *Registration) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: g.Handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 90 * time.Second,
		TLSConfig: &tls.Config{GetCertificate: registration.Certificate, ClientAuth: tls.RequestClientCert, MinVersion: tls.VersionTLS12},
		ErrorLog:  slog.NewLogLogger(g.Log.Handler(), slog.LevelDebug),
	}
	g.Log.Info("started", "listen", listen)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer server.Close() // a trace resumes through the other replica
		return registration.Run(ctx)
	})
	group.Go(func() error {
		if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}
