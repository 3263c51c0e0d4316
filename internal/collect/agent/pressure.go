package agent

import (
	"context"
	"sync/atomic"
	"time"
)

// A pressure puts capture before its readers. A packet that is dropped is a hole in every later answer,
// while a trace can say how many lookups it has missed, and a report can wait.
type pressure struct {
	// until is when it will have eased, in nanoseconds since the Unix epoch, or zero once it has.
	until atomic.Int64
	// reading has the one place for a snapshot that is being made.
	reading chan struct{}
}

const (
	// relief is for how long readers stay away after capture was last behind.
	relief = 2 * time.Second
	// maxDeferral is well within a command's patience. A flood is when a report is needed.
	maxDeferral = 3 * time.Second
)

func (p *pressure) note(now time.Time) { p.until.Store(now.Add(relief).UnixNano()) }

// high reads no clock unless capture has been behind.
func (p *pressure) high() bool {
	until := p.until.Load()
	return until != 0 && (time.Now().UnixNano() < until || !p.until.CompareAndSwap(until, 0))
}

// read does a reader's work, one at a time, and if it can while capture keeps up.
func (p *pressure) read(ctx context.Context, work func()) error {
	deadline := time.Now().Add(maxDeferral)
	select {
	case p.reading <- struct{}{}:
		defer func() { <-p.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for p.high() && time.Now().Before(deadline) {
		time.Sleep(100 * time.Millisecond)
	}
	work()
	return nil
}
