package summary

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const maxPaths, maxStreakPaths = 4096, 64

// A LossTracker follows which of one node's clients get answers from which
// servers. Telling a blocked pod from a dead server takes the order of events
// and the pod's neighbours, so it is done on the node, and only the [Silence] is merged.
type LossTracker struct {
	paths map[pathKey]*path
	// streaks holds each client's losses since it last had an answer from anywhere.
	streaks map[*workload.Client]*streak
	// sent counts queries, and retried those that the client repeated after a timeout.
	sent, retried uint64
	// Evicted counts the queries on paths that there was no room for.
	Evicted uint64
}

type pathKey struct {
	client *workload.Client
	server netip.Addr
}

// A path is the queries from one client to one server.
type path struct {
	pathKey
	asked      netip.Addr
	answered   uint64
	lastAnswer time.Time
	// run is the queries since the last answer.
	run loss
	// recovered is the queries that got no answer, when a retry did.
	recovered loss
}

type streak struct {
	loss
	paths []*path
}

// A loss is some queries that were not answered, or refused.
type loss struct {
	queries, lookups, refused uint64
	first, last               time.Time
}

func (l *loss) add(o loss) {
	l.queries, l.lookups, l.refused = l.queries+o.queries, l.lookups+o.lookups, l.refused+o.refused
	l.first, l.last = earlier(l.first, o.first), later(l.last, o.last)
}

// NewLossTracker returns an empty tracker.
func NewLossTracker() *LossTracker {
	return &LossTracker{paths: map[pathKey]*path{}, streaks: map[*workload.Client]*streak{}}
}

// Add follows the queries of a lookup.
func (t *LossTracker) Add(l *analyze.Lookup, client *workload.Client) {
	if l.Partial {
		return
	}
	var p *path
	for i := range l.Steps {
		step := &l.Steps[i]
		for j := range step.Queries {
			q := &step.Queries[j]
			if p == nil || p.server != q.Server {
				if p = t.path(pathKey{client, q.Server}); p == nil {
					continue
				}
			}
			t.sent++
			switch p.asked = q.Asked; q.Result {
			case analyze.Unseen:
			case analyze.Timeout, analyze.Refused:
				t.lose(p, l, step, q)
			default:
				p.answered++
				// Of several answers in a row on one path, the last says it all.
				if next := nextQuery(l, i, j); next == nil || next.Server != q.Server || next.Result <= analyze.Refused {
					t.answer(p, l.Start.Add(q.Offset))
				}
			}
		}
	}
}

// nextQuery returns the query after step i's query j, or nil.
func nextQuery(l *analyze.Lookup, i, j int) *analyze.Query {
	switch {
	case j+1 < len(l.Steps[i].Queries):
		return &l.Steps[i].Queries[j+1]
	case i+1 < len(l.Steps):
		return &l.Steps[i+1].Queries[0]
	}
	return nil
}

func (t *LossTracker) path(key pathKey) *path {
	p := t.paths[key]
	if p == nil {
		if len(t.paths) >= maxPaths {
			t.Evicted++
			return nil
		}
		p = &path{pathKey: key}
		t.paths[key] = p
	}
	return p
}

func (t *LossTracker) lose(p *path, l *analyze.Lookup, step *analyze.Step, q *analyze.Query) {
	const minTimeout = 400 * time.Millisecond
	at := l.Start.Add(q.Offset)
	one := loss{queries: 1, first: at, last: at}
	if q.Result == analyze.Refused {
		one.refused = 1
	} else if best(step, q.Type).Conclusive() {
		p.recovered.add(one)
	}
	if p.run.last.Before(l.Start) || p.run.last.After(l.Start.Add(l.Duration)) || q == &l.Steps[0].Queries[0] {
		one.lookups = 1
	}
	if slices.ContainsFunc(step.Queries, func(o analyze.Query) bool { return o.Type == q.Type && o.Offset-q.Offset >= minTimeout }) {
		t.retried++
	}
	// Lookups that time out end late, after others that began later.
	if !at.After(p.lastAnswer) {
		return
	}
	p.run.add(one)
	s := t.streaks[p.client]
	if s == nil {
		s = &streak{}
		t.streaks[p.client] = s
	}
	if s.add(one); len(s.paths) < maxStreakPaths && !slices.Contains(s.paths, p) {
		s.paths = append(s.paths, p)
	}
}

func (t *LossTracker) answer(p *path, at time.Time) {
	p.lastAnswer = later(p.lastAnswer, at)
	if p.run.queries > 0 && at.After(p.run.first) {
		p.run = loss{}
	}
	s := t.streaks[p.client]
	if s == nil {
		return
	}
	delete(t.streaks, p.client)
	// A client that got nothing from a Service and now does was cut off as a
	// whole. What it lost says nothing about any address behind that Service.
	if s.serious() && at.After(s.last) {
		for _, other := range s.paths {
			if other.asked == p.asked {
				other.run, other.lastAnswer = loss{}, later(other.lastAnswer, at)
			}
		}
	}
}

// Forget drops what happened before some time, or lies ahead of now because the clock was set back.
func (t *LossTracker) Forget(before, now time.Time) {
	stale := func(at time.Time) bool { return at.Before(before) || at.After(now.Add(time.Minute)) }
	maps.DeleteFunc(t.streaks, func(_ *workload.Client, s *streak) bool { return stale(s.last) })
	maps.DeleteFunc(t.paths, func(_ pathKey, p *path) bool {
		if stale(p.run.last) {
			p.run = loss{}
		}
		if stale(p.recovered.first) {
			p.recovered, p.answered = loss{}, min(p.answered, 1)
		}
		return p.run.queries == 0 && stale(p.lastAnswer)
	})
}
