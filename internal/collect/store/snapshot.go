package store

import (
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Question asks for a snapshot.
type Question struct {
	Scope snapshot.Scope
	// Tenant, if it is confined, is in the scope's namespace.
	Tenant workload.Tenant
	// Window is for an agent. Without one, counts run from its start, and findings judge the [snapshot.RecentPeriod].
	Window snapshot.Window
	// Running lists the workloads that have pods on the node, within the scope or not.
	Running []workload.Presence
	// Detail and Latest ask for those parts of a snapshot.
	Detail, Latest bool
	// Last says that a recording's store will not be used again, so that its tallies need not be copied.
	Last bool
}

func (q *Question) has(c *workload.Client) bool {
	return q.Scope.Has(c.Workload) && q.Tenant.Sees(c.Workload, c.Started)
}

// A frozen is the store as it stood at one moment.
type frozen struct {
	total   *tally.Summary
	buckets []bucket[tallies]
	ledger  ledger.Ledger
	evicted tally.Capture

	hanging        []*analyze.Lookup
	hangingOmitted int
}

func (s *Store) read() frozen {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.post()
	s.totalShared = true
	return frozen{
		total: s.total, buckets: s.tallies.share(), ledger: s.book.Copy(), evicted: s.evicted(),
		hanging: slices.Collect(maps.Values(s.hanging)), hangingOmitted: s.hangingOmitted,
	}
}

// merge adds up the buckets that satisfy match, and more. It has room for the
// parts' names twice over, so that few are folded merely for being asked about.
func (r *frozen) merge(match func(*bucket[tallies]) bool, more ...*tally.Summary) *tally.Summary {
	limits := tally.AgentLimits
	limits.Names, limits.Workloads = 2*limits.Names, 2*limits.Workloads
	merged := tally.Merged(limits, more...)
	for i := range r.buckets {
		if match(&r.buckets[i]) {
			merged.Absorb(r.buckets[i].tallies.read())
		}
	}
	return merged
}

func (r *frozen) sinceStart() *tally.Summary {
	s := r.merge(func(b *bucket[tallies]) bool { return !b.sealed }, r.total)
	s.Capture.Add(r.evicted)
	return s
}

// Counts returns what was read and lost since the start.
func (s *Store) Counts() tally.Capture {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.post()
	counts := s.total.Capture
	for _, b := range s.tallies.buckets {
		if !b.sealed {
			counts.Add(b.tallies.capture())
		}
	}
	counts.Add(s.evicted())
	return counts
}

func (s *Store) evicted() (counts tally.Capture) {
	if counts.EvictedPaths = s.book.Folded; s.live {
		counts.EvictedHistory = s.history.evicted
	}
	return counts
}

// Snapshot answers a question. Nothing that names a workload outside its scope is in the answer.
func (s *Store) Snapshot(q Question, now time.Time) *snapshot.Snapshot {
	r := s.read()
	if q.Tenant.Confined() && r.confine(q.Tenant) && q.Window.IsZero() {
		q.Window.Since = q.Tenant.Since
	}
	snap := &snapshot.Snapshot{Node: s.node, Live: s.live}
	switch {
	case !s.live:
		if snap.Total = r.total; !q.Last {
			snap.Total = r.total.Clone(tally.ReportLimits)
		}
		snap.Total.Capture.Add(r.evicted)
	case q.Window.IsZero():
		snap.Total = r.sinceStart()
		snap.Total.Cover(s.start, now)
		r.addHanging(snap.Total, &q)
		if recent := (snapshot.Window{Since: now.Add(-snapshot.RecentPeriod), Until: now.Add(time.Minute)}); s.start.Before(recent.Since) {
			snap.Recent = s.window(&r, recent, now)
			r.addHanging(snap.Recent, &q)
		}
	default:
		snap.Total = s.window(&r, q.Window, now)
		r.addHanging(snap.Total, &q)
		if since := s.remembered(&r, now); since.Sub(q.Window.Since) > snapshot.WindowSlack && !q.Window.Since.IsZero() {
			snap.Remembers = since
		}
		snap.Outside = r.sinceStart().NeedingSearch()
	}

	if q.Latest && s.live && q.Window.Until.IsZero() {
		snap.Latest = s.window(&r, snapshot.Window{Since: now.Add(-snapshot.LatestPeriod)}, now)
		r.addHanging(snap.Latest, &q)
	}
	snap.OnlyRemote = s.OnlyRemote(q.Running)
	snap.Listed = len(q.Running) > 0 && q.Window.Until.IsZero()
	var running []workload.Ref
	for _, p := range q.Running {
		if q.Scope.Has(p.Workload) && q.Tenant.Sees(p.Workload, p.Since) {
			snap.Running, running = append(snap.Running, p), append(running, p.Workload)
		}
	}
	for _, part := range []*tally.Summary{snap.Total, snap.Recent, snap.Latest, snap.Outside} {
		if part != nil {
			part.Keep(q.Scope.Has, running...)
		}
	}
	if q.Detail {
		snap.Detail = s.detail(&r, q, now)
	}
	snap.Total.Rate()
	snap.Ledger, snap.Mismatches = q.conceal(markGone(s.ledgerOf(&r, snap.Total), q.Running)), s.mismatchesFor(q)
	snap.Scoped = !q.Scope.IsAll() || !s.live && s.neighbours
	if q.Tenant.Confined() {
		snap.Confine()
	}
	return snap
}

// Recent returns a snapshot of all workloads that has only the tallies that findings judge.
func (s *Store) Recent(now time.Time, running []workload.Presence) *snapshot.Snapshot {
	if !s.live {
		return s.Snapshot(Question{}, now)
	}
	r, recent := s.read(), snapshot.Window{Since: now.Add(-snapshot.RecentPeriod), Until: now.Add(time.Minute)}
	total := s.window(&r, recent, now)
	r.addHanging(total, &Question{})
	return &snapshot.Snapshot{
		Node: s.node, Live: true, Total: total, Running: running, Listed: len(running) > 0,
		Ledger: markGone(s.ledgerOf(&r, total), running), Mismatches: s.mismatchesFor(Question{}),
	}
}

func (s *Store) mismatchesFor(q Question) []snapshot.AnswerMismatch {
	s.mu.Lock()
	all := s.mismatches.all()
	s.mu.Unlock()
	return publishMismatches(all, q)
}

// window returns the tallies of the buckets that overlap a window, and states the period that those cover.
func (s *Store) window(r *frozen, w snapshot.Window, now time.Time) *tally.Summary {
	start, end := w.Since, w.Until
	if end.IsZero() {
		end = now
	}
	merged := r.merge(func(b *bucket[tallies]) bool {
		if !w.Overlaps(b.start, b.end) {
			return false
		}
		start, end = minTime(start, b.start), maxTime(end, b.end)
		return true
	})
	merged.End = minTime(end, now)
	merged.Start = minTime(maxTime(start, s.remembered(r, now)), merged.End)
	return merged
}

// remembered returns when an agent's memory begins.
func (s *Store) remembered(r *frozen, now time.Time) time.Time {
	since := now.Add(-snapshot.Retention)
	if len(r.buckets) > 0 {
		since = minTime(since, r.buckets[0].start)
	}
	return maxTime(since, s.start)
}

// OnlyRemote reports whether a node that has pods besides its DNS server has seen many queries, and none as theirs.
func (s *Store) OnlyRemote(running []workload.Presence) bool {
	const many = 100
	s.mu.Lock()
	heard := s.heardPods
	s.mu.Unlock()
	return !heard && len(running) > 1 && s.Counts().Remote >= many
}

func minTime(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func maxTime(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
