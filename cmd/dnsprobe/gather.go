package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/transport/client"
)

// A gatherer is a query that wants tallies, and no single lookups.
type gatherer struct {
	query
	nodeTimeout time.Duration
	// lately is as in [client.GatherOptions].
	lately time.Duration
}

func (g *gatherer) register(cmd *cobra.Command, formats ...string) {
	g.query.register(cmd, formats...)
	cmd.Flags().Var((*duration)(&g.duration), "duration", "measure a fresh window of this length")
	g.nodeTimeout = 15 * time.Second
	cmd.Flags().Var((*duration)(&g.nodeTimeout), "node-timeout", "how long each node's agent has to answer")
}

func (g *gatherer) prepare(cmd *cobra.Command, args []string) error {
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
		Target: g.target, Bounds: g.bounds, Duration: g.duration, Lately: g.lately, Detail: detail, Timeout: g.nodeTimeout, Progress: g.status.Progress,
	})
}
