// Package tally turns lookups into bounded tallies, which can be sent as JSON
// and merged across nodes and periods.
//
// Counts by workload are exact. Names are kept up to a budget, beyond which the
// rarest are folded into their domain. Nothing here is safe for concurrent use.
package tally

import (
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Limits bound a summary.
type Limits struct {
	Workloads, Names, Servers int
	// NamesEach, unless it is zero, bounds those that merging leaves to one workload.
	NamesEach int
}

var (
	// AgentLimits suit an agent, which keeps several summaries in little memory.
	AgentLimits = Limits{Workloads: 512, Names: 2048, Servers: 64}
	// ReportLimits suit what a command sees of one node, in a file or a trace.
	ReportLimits = Limits{Workloads: 1 << 16, Names: 1 << 14, Servers: 1024}
	// SetLimits suit all nodes together. A name takes about 400 bytes.
	SetLimits = Limits{Workloads: 1 << 16, Names: 1 << 17, Servers: 1024}
	// HistoryLimits suit a hub, which holds many sums at once. One flood must not fill each with names that came once.
	HistoryLimits = Limits{Workloads: SetLimits.Workloads, Names: SetLimits.Names, Servers: SetLimits.Servers, NamesEach: 2 * AgentLimits.Names}
)

// A Summary is the tallies of some lookups.
type Summary struct {
	Start, End time.Time
	Capture    Capture
	Forwarded  Results
	Workloads  []*Workload
	// Servers are those that clients asked, and Upstreams those that servers did.
	Servers   Servers
	Upstreams Servers `json:",omitempty"`
	// Loads are by second. EvictedLoads counts those that gave way to others with higher peaks.
	Loads        []*Load `json:",omitempty"`
	EvictedLoads uint64  `json:",omitempty"`
	// Displaced holds the workloads of which some lookups were counted as (other).
	Displaced Displaced `json:",omitempty"`
	// Orphans counts the lookups that went to (unknown) because news of their pod may be lacking.
	Orphans uint64 `json:",omitempty"`
	// Unwatched is for how long pods could not be watched.
	Unwatched time.Duration `json:",omitempty"`

	limits    Limits
	workloads map[workload.Ref]*Workload
	// latest is the workload last used, which under a flood spares hashing its name.
	latest *Workload
	names  int
	folder Folder
}

// Results counts queries by their result.
type Results [analyze.Answer + 1]uint64

// Total returns the number of queries.
func (r *Results) Total() (n uint64) {
	for _, count := range r {
		n += count
	}
	return n
}

// Responses returns the number of queries that got one.
func (r *Results) Responses() uint64 { return r.Total() - r[analyze.Timeout] - r[analyze.Unseen] }

func addAll[T uint64 | uint32 | int64](to, from []T) {
	for i := range to {
		to[i] += from[i]
	}
}

// New returns an empty summary.
func New(limits Limits) *Summary {
	return &Summary{limits: limits, workloads: map[workload.Ref]*Workload{}}
}

// Add counts a lookup, and returns the tallies of the workload that it went to.
func (s *Summary) Add(l *analyze.Lookup, client *workload.Client) *Workload {
	w := s.workload(client.Workload)
	names, evicted := len(w.Names), w.Evicted
	w.add(l, client)
	row := w.rowFor(l, &s.folder)
	if row.add(l, client, &w.Seen); client.Container != "" {
		c := Container{Name: client.Container, Counts: countsOf(l)}
		if Hurt(l) {
			c.Troubled = 1
		}
		w.Containers.add(c)
		row.Containers.add(c)
	}
	s.names, s.Capture.EvictedNames = s.names+len(w.Names)-names, s.Capture.EvictedNames+w.Evicted-evicted

	var server *Server
	for i := range l.Steps {
		for j := range l.Steps[i].Queries {
			q := &l.Steps[i].Queries[j]
			if server == nil || server.Addr != q.Server {
				server = s.Servers.get(q.Server, s.limits.Servers)
				server.Last = l.Start
			}
			server.add(q.Result, q.Rcode, q.Latency)
		}
	}
	s.prune()
	return w
}

// Merge adds the tallies of another summary, which it does not change or keep.
func (s *Summary) Merge(o *Summary) {
	s.Cover(o.Start, o.End)
	s.Capture.Add(o.Capture)
	addAll(s.Forwarded[:], o.Forwarded[:])
	for _, w := range o.Workloads {
		own := s.workload(w.Ref)
		s.names += own.merge(w)
		s.trim(own)
		s.prune()
	}
	s.Servers.merge(o.Servers, s.limits.Servers)
	s.Upstreams.merge(o.Upstreams, s.limits.Servers)
	for _, l := range o.Loads {
		s.load(l.LoadKey).merge(l)
	}
	s.EvictedLoads += o.EvictedLoads
	s.Displaced.merge(o.Displaced)
	s.Orphans, s.Unwatched = s.Orphans+o.Orphans, s.Unwatched+o.Unwatched
}

// Merged returns a new summary with the tallies of some others.
func Merged(limits Limits, parts ...*Summary) *Summary {
	s := New(limits)
	for _, part := range parts {
		s.Absorb(part)
	}
	return s
}

// Absorb is [Summary.Merge] for a later period, to whose workloads those that are idle give way.
func (s *Summary) Absorb(later *Summary) {
	if limit := s.limits.Workloads; len(s.Workloads)+len(later.Workloads) > limit && len(s.Workloads) > limit*7/8 {
		s.MakeRoom()
	}
	s.Merge(later)
}

// Clone returns a copy with other limits.
func (s *Summary) Clone(limits Limits) *Summary { return Merged(limits, s) }

// Limits returns the summary's.
func (s *Summary) Limits() Limits { return s.limits }

// NeedingSearch returns a summary of only the names that satisfy [Workload.NeedsSearch].
// Its workloads count as evicted the names of that kind that were folded.
func (s *Summary) NeedingSearch() *Summary {
	suffixed := New(s.limits)
	for _, w := range s.Workloads {
		for _, n := range w.Names {
			switch {
			case n.Partial || !w.NeedsSearch(n):
			case n.Folded:
				suffixed.workload(w.Ref).Evicted++
			default:
				suffixed.workload(w.Ref).name(n.Name, n.Outcome, false).merge(n)
			}
		}
		if kept := suffixed.workloads[w.Ref]; kept != nil {
			kept.Since = w.Since
		}
	}
	return suffixed
}

// AddForwarded counts a query that a server sent upstream.
func (s *Summary) AddForwarded(q *analyze.ForwardedQuery, server *workload.Client) {
	s.Forwarded[q.Result]++
	upstream := s.Upstreams.get(q.Server, s.limits.Servers)
	upstream.add(q.Result, q.Rcode, q.Latency)
	upstream.Last = q.Sent
	if server.Pod != "" {
		w := s.workload(server.Workload)
		w.Forwarded++
		w.Last = later(w.Last, q.Sent)
	}
}

// Cover widens the period.
func (s *Summary) Cover(start, end time.Time) {
	s.Start, s.End = earlier(s.Start, start), later(s.End, end)
}

// Keep drops the workloads that do not satisfy keep. Counts of the node and its servers stay whole.
// It forgets who was displaced, but for those that are kept and some more.
func (s *Summary) Keep(keep func(workload.Ref) bool, more ...workload.Ref) {
	s.drop(keep)
	if s.Displaced != nil {
		s.Displaced = s.Displaced.narrow(slices.AppendSeq(slices.Clip(more), maps.Keys(s.workloads)))
	}
}

// Only returns a view of the workloads that satisfy keep. Like a summary that was decoded, it can only be merged into another.
func (s *Summary) Only(keep func(*Workload) bool) *Summary {
	view := *s
	view.Workloads = slices.DeleteFunc(slices.Clone(s.Workloads), func(w *Workload) bool { return !keep(w) })
	return &view
}

// Nameless returns such a view, in which each workload has only its counts and latencies.
func (s *Summary) Nameless() *Summary {
	view := *s
	view.Workloads = make([]*Workload, len(s.Workloads))
	for i, w := range s.Workloads {
		view.Workloads[i] = &Workload{
			Ref: w.Ref, Counts: w.Counts, Outcomes: w.Outcomes, Failed: w.Failed, Delayed: w.Delayed, Partial: w.Partial, Latencies: w.Latencies,
		}
	}
	return &view
}

// Rows returns the number of workloads and names, in a summary that has its indexes.
func (s *Summary) Rows() int { return len(s.Workloads) + s.names }

func (s *Summary) drop(keep func(workload.Ref) bool) {
	s.latest = nil
	s.Workloads = slices.DeleteFunc(s.Workloads, func(w *Workload) bool {
		if keep(w.Ref) {
			return false
		}
		delete(s.workloads, w.Ref)
		s.names -= len(w.Names)
		return true
	})
}

// MakeRoom moves the workloads and servers that have been idle longest into the
// overflow rows, until a quarter of each limit is free. A long-lived summary
// would otherwise fill up with Jobs and replicas that are long gone.
func (s *Summary) MakeRoom() {
	if excess := len(s.Workloads) - s.limits.Workloads*3/4; excess > 0 {
		idle := slices.SortedFunc(slices.Values(s.Workloads), func(a, b *Workload) int { return a.Last.Compare(b.Last) })[:excess]
		isIdle := map[workload.Ref]bool{}
		for _, w := range idle {
			isIdle[w.Ref] = true
		}
		s.drop(func(ref workload.Ref) bool { return !isIdle[ref] })
		for _, w := range idle {
			s.names += s.workload(workload.Other).merge(w)
			s.Displaced.add(w.Ref)
			s.Capture.EvictedWorkloads++
		}
		s.prune()
	}
	s.Servers.makeRoom(s.limits.Servers)
	s.Upstreams.makeRoom(s.limits.Servers)
}

// Rate sets each workload's waste per second of the period, so that nodes
// which were observed for different times can be merged and still ranked.
func (s *Summary) Rate() {
	for _, w := range s.Workloads {
		w.WasteRate = float64(w.Wasted) / max(s.End.Sub(s.Start).Seconds(), 1)
	}
}

// Workload returns a workload's tallies, or nil.
func (s *Summary) Workload(ref workload.Ref) *Workload { return s.workloads[ref] }

// Valid reports whether a summary that was decoded is fit to be merged.
func (s *Summary) Valid() bool {
	return s != nil && !slices.Contains(s.Servers, nil) && !slices.Contains(s.Upstreams, nil) && !slices.Contains(s.Loads, nil) &&
		!slices.ContainsFunc(s.Workloads, func(w *Workload) bool { return w == nil || slices.Contains(w.Names, nil) })
}

func (s *Summary) workload(ref workload.Ref) *Workload {
	if s.latest != nil && s.latest.Ref == ref {
		return s.latest
	}
	w := s.workloads[ref]
	if w == nil {
		if len(s.Workloads) >= s.limits.Workloads && ref != workload.Other {
			s.Displaced.add(ref)
			s.Capture.EvictedWorkloads++
			return s.workload(workload.Other)
		}
		w = &Workload{Ref: ref}
		s.workloads[ref], s.Workloads = w, append(s.Workloads, w)
	}
	s.latest = w
	return w
}

// earlier and later ignore a zero time.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
