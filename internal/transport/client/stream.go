package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/nodecache"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

const (
	retryDelay = time.Second
	// upgradeDelay is the same for an agent that has to be upgraded first.
	upgradeDelay = 30 * time.Second
	// closingTime is how long the end of a trace waits for the agents' timelines.
	closingTime = 5 * time.Second
)

// A stream is a trace's view of one node, across reconnections.
type stream struct {
	node string
	// stop is nil while the node is not followed. wanted is when it last had a pod.
	stop   context.CancelFunc
	wanted time.Time

	// agentStart identifies the agent, and after is the number of its latest lookup.
	agentStart time.Time
	after      uint64
	// since is when its lookups begin, on the agent's clock, or zero until it has connected.
	since    time.Time
	replayed bool
	// err is why the stream is down, and gap why lookups are missing for good.
	err error
	gap string

	// status is the latest of this connection, and earlier the counts of those before.
	status  *wire.Status
	earlier tally.Capture
	tallies *tally.Summary
	cache   nodecache.Cache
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
	request := t.request
	request.Start, request.After = s.agentStart, s.after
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
			delay := retryDelay
			if _, mismatch := errors.AsType[*wire.VersionError](err); mismatch {
				delay = upgradeDelay
			}
			select {
			case <-time.After(delay):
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
	case event.Status != nil:
		t.update(s, event.Status)
	case event.Lookup != nil:
		s.after = max(s.after, event.Lookup.Number)
		return t.show(s, event.Lookup)
	}
	return nil
}

func (t *tracing) update(s *stream, status *wire.Status) {
	before := cmp.Or(s.status, &wire.Status{})
	if status.Capture.Dropped > before.Capture.Dropped {
		t.notice("The agent on %s is dropping packets, so some lookups are missing or unknown.", s.node)
	}
	if status.WatchDown && !before.WatchDown {
		t.notice("The agent on %s cannot watch its node's pods, so the lookups of new ones count as %s.", s.node, workload.Unknown)
	}
	if status.Lost > 0 {
		s.gap = "lookups were lost because they were read too slowly"
		t.notice("%d lookups from %s were lost because they were read too slowly.", status.Lost, s.node)
	}
	s.status, s.replayed = status, true
}

func (t *tracing) connect(s *stream, hello *wire.Event) {
	switch {
	case s.since.IsZero():
		s.since = hello.Window.Since
		if slices.Contains(nodesOf(t.pods), s.node) || t.Target.Kind == workload.KindNode {
			t.notice("Tracing %s on %s.", t.Target, s.node)
		}
		if hello.Start.After(s.since) {
			if s.since = hello.Start; t.replays || s.err != nil {
				t.notice("The agent on %s has seen nothing before its start, %s ago.", s.node, time.Since(hello.Start).Round(time.Second))
			}
		}
		if forgotten := t.began.Add(-snapshot.Retention); s.since.Before(forgotten) {
			s.since = forgotten
		}
	case !hello.Start.Equal(s.agentStart):
		s.after, s.gap = 0, "its agent restarted, which left a gap"
		t.notice("Reconnected to %s. Its agent restarted, so there is a gap: lookups made meanwhile were not seen.", s.node)
	case s.err != nil:
		t.notice("Reconnected to %s.", s.node)
	}
	for _, gap := range []struct {
		until time.Time
		what  string
	}{{hello.Gaps.Notable, "failed or were slow"}, {hello.Gaps.Ordinary, "resolved promptly"}} {
		if !gap.until.IsZero() {
			s.gap = "its history had a gap"
			t.notice("The history on %s has a gap: some lookups that %s, up to %s, had to make room.", s.node, gap.what, gap.until.Local().Format(time.TimeOnly))
		}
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
	if s.since.IsZero() && len(t.streams) == 1 {
		return fmt.Errorf("node %s: %w", s.node, err) // the trace has not begun at all
	}
	if s.err == nil {
		t.notice("No connection to the agent on %s (%v). Trying again.", s.node, err)
	}
	s.err = err
	return nil
}

// conclude returns what the streams have seen.
func (t *tracing) conclude(ctx context.Context) *snapshot.Set {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closingTime) // Ctrl-C is how a trace ends
	defer cancel()
	nodes := slices.Sorted(maps.Keys(t.streams))
	snapshots := make([]*snapshot.Snapshot, len(nodes))
	var fetching sync.WaitGroup
	for i, node := range nodes {
		if s := t.streams[node]; !s.since.IsZero() {
			fetching.Go(func() { snapshots[i] = t.snapshot(ctx, s) })
		}
	}
	fetching.Wait()

	set := snapshot.NewSet()
	for i, node := range nodes {
		switch s := t.streams[node]; {
		case snapshots[i] == nil:
			set.AddMissing(node, cmp.Or(s.err, errUnreached))
		case s.gap == "" && s.err != nil:
			set.Add(snapshots[i]).Err = s.err.Error()
		default:
			set.Add(snapshots[i]).Err = s.gap
		}
	}
	if t.unasked > 0 {
		set.AddMissing(phrase.Count(t.unasked, "other node"), errTooManyNodes).PastOnly = true
	}
	if t.Target.Kind != workload.KindNode && (t.Target.Kind != workload.KindPod || t.everywhere()) {
		if set.PresentOnly = t.replays; t.replays || t.everywhere() {
			t.addUnwatched(ctx, set, t.installed, t.request.Window, t.fixed != nil)
		}
	}
	set.Reveal()
	return set
}

var errUnreached = errors.New("the trace ended before its agent was reached")

// snapshot returns a stream's tallies. It asks the agent for what a trace does not
// show: how the pods' neighbours fared, and which names they needed before.
func (t *tracing) snapshot(ctx context.Context, s *stream) *snapshot.Snapshot {
	snap := &snapshot.Snapshot{Node: s.node, Live: true, Total: s.tallies}
	if since := t.request.Window.Since; t.replays && !since.IsZero() && s.since.Sub(since) > snapshot.WindowSlack {
		snap.Remembers = s.since
	}
	covered := t.request.Window.Clip(s.since, time.Now())
	s.tallies.Cover(s.since, slices.MaxFunc([]time.Time{s.since, covered.Until}, time.Time.Compare))
	if s.tallies.Capture.Add(s.earlier); s.status != nil {
		s.tallies.Capture.Add(s.status.Capture)
		snap.WatchDown = s.status.WatchDown
	}
	s.tallies.Rate()

	request := t.request
	request.Op = wire.Summarize
	filtered := !request.Filter.IsZero()
	switch {
	case filtered:
		request.Scope.Target = t.Target
	case len(s.tallies.Workloads) == 0:
		return snap
	default:
		for _, w := range s.tallies.Workloads {
			request.Scope.Workloads = append(request.Scope.Workloads, w.Ref)
		}
	}
	agent, err := t.agentOn(ctx, s.node)
	if err == nil {
		err = converse(ctx, t.dial, agent, request, closingTime, func(event *wire.Event) bool {
			if known := event.Snapshot; known != nil && filtered {
				known.Node, snap = s.node, known // the stream had only some of the lookups
			} else if known != nil {
				snap.Ledger, snap.Scoped, snap.Mismatches = known.Ledger, known.Scoped, known.Mismatches
				snap.Outside, snap.Running = known.Outside, known.Running
				s.tallies.Orphans, s.tallies.Unwatched = known.Total.Orphans, known.Total.Unwatched
			}
			return false
		})
	}
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("its losses could not be judged: %w", err)
	}
	return snap
}
