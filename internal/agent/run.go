package agent

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/recording"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/wire"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A Source is a live [capture.Source].
type Source interface {
	Next() (*capture.Message, error)
	Stats() capture.Stats
	Drained() time.Time
}

// Capture analyses a live source until ctx ends or the source fails.
func (a *Agent) Capture(ctx context.Context, source Source) error {
	const publishEvery, maxTick, tidyEvery = 100 * time.Millisecond, 2 * time.Second, 10 * time.Second
	analyzer := analyze.New(analyze.Config{
		Identify:  a.cfg.Directory.Identify,
		Lookup:    func(l *analyze.Lookup) { a.addLookup(l, workload.ClientOf(l)) },
		Waiting:   a.announce,
		Forwarded: a.addForwarded,
	})
	a.live.Store(true)
	a.tidy(time.Now())
	a.ready.Store(true)
	defer a.ready.Store(false)

	var dropped, lastEvicted uint64
	var flooded bool
	var published time.Time // by the packets' clock, which saves reading ours for each
	tick := func(now time.Time) {
		// A live source tells the time several times a second. A leap means that
		// the clock was set, which must not make open queries look timed out.
		if !published.IsZero() && now.Sub(published) > maxTick {
			analyzer.Gap(now)
		}
		published = now
	}
	for tidied := time.Now(); ; {
		m, err := source.Next()
		stats := source.Stats()
		if stats.Dropped != dropped {
			dropped = stats.Dropped
			analyzer.Gap(time.Now())
		}
		switch {
		case err == nil && m.Time.Sub(published).Abs() < publishEvery:
			analyzer.Add(m)
			continue
		case err == nil:
			tick(m.Time)
			analyzer.Add(m)
		case errors.Is(err, capture.ErrIdle):
			tick(source.Drained())
			analyzer.Advance(published)
		default:
			return fmt.Errorf("capture: %w", err)
		}

		a.setCapture(summary.NewCapture(stats, analyzer.Stats()))
		if now := time.Now(); now.Sub(tidied) >= tidyEvery {
			tidied = now
			a.tidy(now)
			// An idle process would keep what a flood took until its next collection, minutes later.
			evicted := analyzer.Stats().EvictedLookups
			if flooded && evicted == lastEvicted {
				debug.FreeOSMemory()
			}
			flooded, lastEvicted = evicted != lastEvicted, evicted
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

// announce tells the traces and windows of a lookup that is waiting.
func (a *Agent) announce(l *analyze.Lookup) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, w := range a.tallies.windows {
		w.wait(l)
	}
	if len(a.traces) > 0 {
		a.publish(&wire.Lookup{Client: workload.ClientOf(l), Lookup: l.Clone()})
	}
}

// Replay analyses capture files. The agent is ready when it has, and keeps their results for good.
func (a *Agent) Replay(ctx context.Context, cfg recording.Config) ([]*recording.File, error) {
	cfg.Directory, cfg.Lookup, cfg.Forwarded = a.cfg.Directory, a.addLookup, a.addForwarded
	files, err := recording.Read(ctx, cfg)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, f := range files {
		f.AddTo(a.tallies.current())
	}
	a.ready.Store(err == nil)
	return files, err
}
