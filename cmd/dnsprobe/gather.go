package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/transport/client"
)

// A gatherer is a query that wants tallies, and no single lookups.
type gatherer struct {
	query
	nodeTimeout, minObservation time.Duration
	// lately and latest are as in [client.GatherOptions]. lately is at least minObservation.
	lately time.Duration
	latest bool
}

func (g *gatherer) register(cmd *cobra.Command, formats ...string) {
	g.query.register(cmd, formats...)
	g.nodeTimeout = 15 * time.Second
	cmd.Flags().Var((*duration)(&g.nodeTimeout), "node-timeout", "how long each node's agent has to answer")
}

func (g *gatherer) registerDuration(cmd *cobra.Command) {
	cmd.Flags().Var((*duration)(&g.duration), "duration", "measure a fresh window of this length")
}

func (g *gatherer) registerMinObservation(cmd *cobra.Command) {
	g.minObservation = forecast.DefaultMinObservation
	cmd.Flags().Var((*duration)(&g.minObservation), "min-observation", "how long a workload must have been watched before a change is safe; 0 accepts any")
}

func (g *gatherer) prepare(cmd *cobra.Command, args []string) error {
	if g.minObservation < 0 {
		return usageError(cmd, errors.New("--min-observation cannot be negative"))
	}
	if g.duration > 0 && !g.bounds.IsZero() {
		return usageError(cmd, errors.New("--duration measures from now on; give that, or --since and --until"))
	}
	if g.nodeTimeout <= 0 {
		return usageError(cmd, errors.New("--node-timeout must be positive"))
	}
	return g.query.prepare(cmd, args)
}

// gather may return a set with an error, if a file was good only in part.
func (g *gatherer) gather(ctx context.Context, detail bool) (*snapshot.Set, error) {
	if g.local() {
		return g.read(ctx, source.Files{Detail: detail})
	}
	defer g.status.Clear()
	return g.client.Gather(ctx, client.GatherOptions{
		Target: g.target, Bounds: g.bounds, Duration: g.duration, Lately: max(g.lately, g.minObservation),
		Detail: detail, Latest: g.latest, Timeout: g.nodeTimeout, Progress: g.status.Progress,
	})
}
