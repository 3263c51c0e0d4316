package snapshot

import (
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A History is a hub's answer: the snapshots of all nodes, put together, and what the hub knows to be missing from them.
type History struct {
	// These are as in [Snapshot].
	Total, Recent, Latest, Outside *tally.Summary
	Remembers                      time.Time
	Scoped                         bool
	Detail                         *Detail
	// Nodes and Pools are as in [Set].
	Nodes, Pools []*Node
	Gaps         []Gap
	// Chosen is set if the period was asked for, and is not just the hub's usual one.
	Chosen bool
	// Running has each workload that has pods now, unless the period is Past.
	Running []Placement
	// Objects are the cluster's at the end of a past period. For one that ends now, they are only the DNS pods that have gone since it began.
	Objects *workload.Objects
	Past    bool
	// Trouble says what keeps the hub from storing its history, if anything does.
	Trouble string
}

// A Placement is a workload's pods on all nodes.
type Placement struct {
	workload.Presence
	Nodes int
}

// A Gap is a time in which some workloads' lookups may have been missed.
type Gap struct {
	// Node is empty for [Damaged].
	Node string
	timespan.Span
	Cause Cause
	// Workloads are those that had pods there. With none, any may be affected.
	Workloads []workload.Ref
	// Count is of packets for [Dropped] and [Unlabelled], and of nanoseconds for [WatchDown].
	Count uint64 `json:",omitempty"`
}

// A Cause is that of a gap.
type Cause uint8

// The causes. They are stored, so a new one goes at the end.
const (
	// Unheard: the node had no agent, or what that saw has not come.
	Unheard Cause = iota
	// Dropped and Evicted: its agent lost packets, or open lookups.
	Dropped
	Evicted
	// WatchDown: its agent could not watch pods. Unattributed: a pod asked before its address was known.
	WatchDown
	Unattributed
	// Damaged: the hub could not store that time, or cannot read it.
	Damaged
	// Pooled: the node that was asked about was counted together with others.
	Pooled
	// Unlabelled: its agent lost the labels of some packets.
	Unlabelled
)

// Valid reports whether a history that was decoded is fit to be judged.
func (h *History) Valid() bool {
	snap := Snapshot{Total: h.Total, Recent: h.Recent, Latest: h.Latest, Outside: h.Outside, Detail: h.Detail}
	return snap.Valid() && !slices.ContainsFunc(slices.Concat(h.Nodes, h.Pools), func(n *Node) bool { return n == nil || !n.Ledger.Valid() })
}

// Confine is as for a [Snapshot].
func (h *History) Confine() {
	hidden := hiddenNames{}
	places := slices.Concat(h.Nodes, h.Pools)
	for _, node := range places {
		hidden.note(node.Mismatches, node.Ledger)
	}
	hidden.confine(h.Total)
	for _, node := range places {
		node.Mismatches = withoutConcealed(node.Mismatches)
	}
}

// Set returns the history as one.
func (h *History) Set() *Set {
	s := NewSet()
	s.addTallies(&Snapshot{Total: h.Total, Recent: h.Recent, Latest: h.Latest, Outside: h.Outside, Detail: h.Detail})
	s.Nodes, s.Pools, s.Scoped = h.Nodes, h.Pools, h.Scoped
	s.Hub = &Hub{Remembers: h.Remembers, Chosen: h.Chosen, Past: h.Past, Objects: h.Objects}
	h.cover(s)
	s.Reveal()
	return s
}

func (h *History) cover(s *Set) {
	period := timespan.Of(h.Total.Start, h.Total.End)
	watch := func(ref workload.Ref, since time.Time) *Watch {
		w := s.coverage[ref]
		if w == nil {
			w = &Watch{Until: h.Total.End, Listed: !h.Past}
			s.coverage[ref] = w
		}
		w.longest = max(w.longest, period.Last.Sub(max(period.First, timespan.InstantOf(since))))
		return w
	}
	for _, w := range h.Total.Workloads {
		watch(w.Ref, w.Since).Nodes = 1
	}
	for _, p := range h.Running {
		w := watch(p.Workload, p.Since)
		w.Nodes, w.Pods, w.Mesh = p.Nodes, p.Pods, p.Mesh
	}
	for _, gap := range h.Gaps {
		if gap.Cause == Unheard || gap.Cause == Damaged || gap.Cause == Pooled {
			s.Hub.Gaps = append(s.Hub.Gaps, gap)
		}
		if gap.Cause == Unheard && gap.Workloads == nil {
			gap.Workloads = slices.Collect(maps.Keys(s.coverage))
		}
		for _, ref := range gap.Workloads {
			switch w := watch(ref, h.Total.End); gap.Cause {
			case Dropped:
				w.Dropped += gap.Count
			case Unlabelled:
				w.Unlabelled += gap.Count
			case Evicted:
				w.EvictedLookups = true
			case WatchDown:
				w.Unwatched = max(w.Unwatched, time.Duration(gap.Count))
			case Unattributed:
				w.UnattributedPods++
			default:
				w.Gaps = append(w.Gaps, len(s.Hub.Gaps)-1)
				w.longest = min(w.longest, period.Last.Sub(gap.Last))
			}
		}
	}
}

// A Hub is what a set that came from one has besides.
type Hub struct {
	// These are as in [History]. Of its gaps, only those that a [Watch] has no field for are here.
	Remembers    time.Time
	Chosen, Past bool
	Gaps         []Gap
	Objects      *workload.Objects `json:"-"`
}
