package pipeline

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A Source is a live [capture.Source].
type Source interface {
	Next() (*capture.Message, error)
	Stats() capture.Stats
	Dropped() uint64
	Drained() time.Time
	Behind() bool
}

const (
	countEvery   = 100 * time.Millisecond
	hangingEvery = 500 * time.Millisecond
	tidyEvery    = 10 * time.Second
	// maxTick is far more than a live source takes to tell the time.
	maxTick = 2 * time.Second
)

// Run analyses a live source until ctx ends or the source fails. It calls tidy every few seconds.
func (p *Pipeline) Run(ctx context.Context, source Source, tidy func(now time.Time)) error {
	var dropped uint64
	var ticked time.Time // by the packets' clock, which saves reading ours for each
	tick := func(now time.Time) {
		// A leap means that the clock was set, which must not make open queries look timed out.
		if !ticked.IsZero() && now.Sub(ticked) > maxTick {
			p.Gap(now)
		}
		ticked = now
	}
	var flood floodWatch
	for tidied, noted := time.Now(), time.Now(); ctx.Err() == nil; {
		for {
			m, err := source.Next()
			if now := source.Dropped(); now != dropped {
				dropped = now
				p.Gap(time.Now())
			}
			if errors.Is(err, capture.ErrIdle) {
				tick(source.Drained())
				p.Advance(ticked)
				break
			}
			if err != nil {
				return fmt.Errorf("capture: %w", err)
			}
			due := m.Time.Sub(ticked).Abs() >= countEvery
			if due {
				tick(m.Time)
			}
			if m.Origin == capture.FromLocalPod {
				p.cfg.Directory.NoteLink(m.Src.Addr(), m.Point.Interface, m.Time)
			}
			if p.Add(m); due {
				break
			}
		}

		now := time.Now()
		if p.Count(source.Stats(), now); p.cfg.Behind != nil && source.Behind() {
			p.cfg.Behind(now)
		}
		if now.Sub(noted) >= hangingEvery {
			if p.cfg.Directory.WatchDown() {
				p.cfg.Store.AddUnwatched(now.Sub(noted), now)
			}
			noted = now
			p.noteHanging()
		}
		if now.Sub(tidied) >= tidyEvery {
			tidied = now
			p.cfg.Store.Tidy(now)
			tidy(now)
			flood.check(p.Stats().EvictedLookups)
		}
	}
	return nil
}

// noteHanging tells the store which lookups are waiting for a response.
func (p *Pipeline) noteHanging() {
	var hanging []*analyze.Lookup
	omitted := p.Hanging(store.MaxHanging, func(l *analyze.Lookup) {
		if p.cfg.Match == nil || p.cfg.Match(pods.ClientOf(l)) {
			hanging = append(hanging, l.Clone())
		}
	})
	p.cfg.Store.SetHanging(hanging, omitted)
}

// A floodWatch gives memory back when a flood has ended. An idle process would
// keep what that took until its next collection, minutes later.
type floodWatch struct {
	evicted uint64
	flooded bool
}

func (f *floodWatch) check(evicted uint64) {
	if f.flooded && evicted == f.evicted {
		debug.FreeOSMemory()
	}
	f.flooded, f.evicted = evicted != f.evicted, evicted
}
