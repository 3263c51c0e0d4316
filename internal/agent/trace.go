package agent

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/wire"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

const (
	// maxTraces is low because each has a relay process within the agent's memory limit.
	maxTraces = 8
	// traceBacklog is how many lookups a client may fall behind before it loses some.
	traceBacklog = 2048
)

// A trace is a client's subscription to some lookups.
type trace struct {
	match   func(*workload.Client) bool
	backlog chan *wire.Lookup
	lost    atomic.Uint64
}

// publish offers a lookup to the traces, and never waits for one. The caller holds a.mu.
func (a *Agent) publish(l *wire.Lookup) {
	for t := range a.traces {
		if !t.match(l.Client) {
			continue
		}
		select {
		case t.backlog <- l:
		default:
			if l.Number != 0 {
				t.lost.Add(1)
			}
		}
	}
}

func (a *Agent) trace(ctx context.Context, request *wire.Request, send sender) error {
	match, err := request.Target.Matcher()
	if err != nil {
		return err
	}
	if !request.Start.Equal(a.start) {
		request.After = 0 // those were another agent's numbers
	}
	t := &trace{match: match, backlog: make(chan *wire.Lookup, traceBacklog)}

	// One lock for the replay and the subscription leaves no gap between them.
	a.mu.Lock()
	if len(a.traces) >= maxTraces {
		a.mu.Unlock()
		return fmt.Errorf("the agent already serves %d traces; end one and try again", maxTraces)
	}
	a.traces[t] = true
	replay, forgotten := a.history.replay(match, time.Now().Add(-request.Since), request.After)
	began := a.capture
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.traces, t)
	}()

	sendStatus := func() error {
		a.mu.Lock()
		node := &summary.Summary{Capture: a.capture.Since(began), Silences: a.silences()}
		a.mu.Unlock()
		return send(wire.Event{Node: node, Lost: t.lost.Swap(0)})
	}
	err = send(wire.Event{Start: a.start, Forgotten: forgotten})
	for ; err == nil && len(replay) > 0; replay = replay[1:] {
		err = send(wire.Event{Lookup: replay[0]})
	}
	if err == nil {
		err = sendStatus()
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case l := <-t.backlog:
			err = send(wire.Event{Lookup: l})
		case <-ticker.C:
			err = sendStatus()
		}
	}
	return err
}
