package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/wire"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

const retryDelay = time.Second

// A stream is a trace's view of one node, across reconnections.
type stream struct {
	node string
	// stop is nil while the node is not followed. wanted is when it last had a pod.
	stop   context.CancelFunc
	wanted time.Time

	// agentStart identifies the agent, and after is the number of its latest lookup.
	agentStart time.Time
	after      uint64
	connected  time.Time // for the first time
	replayed   bool
	// err is why the stream is down, and gap why lookups are missing for good.
	err error
	gap string

	// status is the latest of this connection, and earlier the counts of those before.
	status  *summary.Summary
	earlier summary.Capture
}

// news is an event from a node, or the error that ended a connection.
type news struct {
	stream *stream
	event  *wire.Event
	err    error
}

// follow keeps a connection to a node's agent until the stream is stopped.
func (t *tracing) follow(ctx context.Context, s *stream) {
	ctx, s.stop = context.WithCancel(ctx)
	request := wire.Request{Op: wire.Trace, Target: t.filter, Start: s.agentStart, After: s.after}
	tell := func(n news) bool {
		select {
		case t.news <- n:
			return true
		case <-ctx.Done():
			return false
		}
	}
	t.running.Go(func() {
		for {
			agent, err := t.agentOn(ctx, s.node)
			if err == nil {
				// Asking for history back to the trace's start covers the time that it takes to connect.
				request.Since = t.Since + time.Since(t.began)
				err = converse(ctx, t.dial, agent, request, wire.Silence, func(event *wire.Event) bool {
					if !event.Start.IsZero() && !event.Start.Equal(request.Start) {
						request.Start, request.After = event.Start, 0
					}
					if event.Lookup != nil {
						request.After = max(request.After, event.Lookup.Number)
					}
					return tell(news{stream: s, event: event})
				})
			}
			if ctx.Err() != nil || !tell(news{stream: s, err: err}) {
				return
			}
			select {
			case <-time.After(retryDelay):
			case <-ctx.Done():
				return
			}
		}
	})
}

// take handles news from a node. It returns an error if the trace cannot go on.
func (t *tracing) take(n news) error {
	s, event := n.stream, n.event
	switch {
	case n.err != nil:
		return t.lose(s, n.err)
	case !event.Start.IsZero():
		t.connect(s, event)
	case event.Node != nil:
		if s.status != nil && event.Node.Capture.Dropped > s.status.Capture.Dropped {
			t.notice("The agent on %s is dropping packets, so some lookups are missing or unknown.", s.node)
		}
		s.status, s.replayed = event.Node, true
	case event.Lookup != nil:
		s.after = max(s.after, event.Lookup.Number)
		return t.show(event.Lookup)
	}
	if event.Lost > 0 {
		s.gap = "lookups were lost because they were read too slowly"
		t.notice("%d lookups from %s were lost because they were read too slowly.", event.Lost, s.node)
	}
	return nil
}

func (t *tracing) connect(s *stream, hello *wire.Event) {
	if t.earliest.IsZero() || hello.Start.Before(t.earliest) {
		t.earliest = hello.Start
	}
	switch {
	case s.connected.IsZero():
		s.connected = time.Now()
		if slices.Contains(nodesOf(t.pods), s.node) || t.Target.Kind == workload.KindNode {
			t.notice("Tracing %s on %s.", t.Target, s.node)
		}
		if hello.Start.After(t.began.Add(-t.Since)) && (t.Since > 0 || s.err != nil) {
			t.notice("The agent on %s has seen nothing before its start, %s ago.", s.node, time.Since(hello.Start).Round(time.Second))
		}
	case !hello.Start.Equal(s.agentStart):
		s.after, s.gap = 0, "its agent restarted, which left a gap"
		t.notice("Reconnected to %s. Its agent restarted, so there is a gap: lookups made meanwhile were not seen.", s.node)
	case s.err != nil:
		t.notice("Reconnected to %s.", s.node)
	}
	if !hello.Forgotten.IsZero() {
		s.gap = "its history had a gap"
		t.notice("The history on %s has a gap: some lookups up to %s had to make room.", s.node, hello.Forgotten.Local().Format(time.TimeOnly))
	}
	if s.status != nil {
		s.earlier.Add(s.status.Capture)
	}
	s.agentStart, s.err, s.status = hello.Start, nil, nil
}

func (t *tracing) lose(s *stream, err error) error {
	if fatal(err) {
		return err
	}
	if s.connected.IsZero() && len(t.streams) == 1 {
		return fmt.Errorf("node %s: %w", s.node, err) // the trace has not begun at all
	}
	if s.err == nil {
		t.notice("No connection to the agent on %s (%v). Trying again.", s.node, err)
	}
	s.err = err
	return nil
}
