package snapshot

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A Set is the snapshots of some nodes, put together. It is what a report is made from.
type Set struct {
	// These are the snapshots' summaries of the same names, merged. Recent is never nil.
	Total, Recent, Outside *tally.Summary
	// Latest is nil unless one of them has it.
	Latest *tally.Summary `json:"-"`
	Nodes  []*Node
	// Pools are the ledgers that a hub has added up, of nodes in a large cluster that did not stand out.
	Pools  []*Node
	Detail Detail
	// Hub is set if that is where it came from.
	Hub *Hub
	// PresentOnly is set if it is what today's agents remember. They cannot vouch for a node that has left.
	PresentOnly bool
	// Scoped is as in [Snapshot]. Past is set if the period was chosen to end earlier, so that the cluster's objects may be of a later state.
	Scoped, Past bool
	// Uncaptured counts the nodes that run the pods in question, and of which there is no capture.
	Uncaptured int

	coverage map[workload.Ref]*Watch
	// shortestMemory is the least time that any agent covers. It is nil without agents.
	shortestMemory *time.Duration
}

// A Node is what a set keeps of one snapshot besides its tallies, or why there is none.
type Node struct {
	Name string
	// Start and End are the period that it covers, on its own clock.
	Start, End time.Time
	// These are as in [Snapshot].
	Remembers, Stops time.Time
	Unplaced         uint64
	// Err says why the node is missing, in whole or in part. PastOnly is set if it had no pod
	// in question at the end of the period, so that the state of DNS then can be judged without it.
	Err      string
	PastOnly bool

	Live, WatchDown, OnlyRemote bool
	// Labels are on if they were for the whole period.
	Labels  Labels `json:",omitzero"`
	Capture tally.Capture
	// TwoWay is set if its period is a window on files that hold both queries and responses, though the window may not.
	TwoWay     bool
	Ledger     ledger.Ledger
	Mismatches []AnswerMismatch
}

// NewSet returns the set of some snapshots.
func NewSet(snapshots ...*Snapshot) *Set {
	s := &Set{Total: tally.New(tally.SetLimits), Outside: tally.New(tally.SetLimits), coverage: map[workload.Ref]*Watch{}}
	s.Recent = s.Total
	for _, snapshot := range snapshots {
		s.Add(snapshot)
	}
	return s
}

func (s *Set) addTallies(snapshot *Snapshot) {
	if snapshot.Recent != nil && s.Recent == s.Total {
		s.Recent = s.Total.Clone(tally.SetLimits)
	}
	s.Total.Merge(snapshot.Total)
	switch {
	case snapshot.Recent != nil:
		s.Recent.Merge(snapshot.Recent)
	case s.Recent != s.Total:
		s.Recent.Merge(snapshot.Total)
	}
	if snapshot.Latest != nil {
		if s.Latest == nil {
			s.Latest = tally.New(tally.SetLimits)
		}
		s.Latest.Merge(snapshot.Latest)
	}
	if snapshot.Outside != nil {
		s.Outside.Merge(snapshot.Outside)
	}
	if snapshot.Detail != nil {
		s.Detail.merge(snapshot.Detail)
	}
}

// Add takes a snapshot, and returns its node.
func (s *Set) Add(snapshot *Snapshot) *Node {
	s.addTallies(snapshot)
	s.cover(snapshot)

	node := &Node{
		Name: snapshot.Node, Start: snapshot.Total.Start, End: snapshot.Total.End,
		Remembers: snapshot.Remembers, Stops: snapshot.Stops, Unplaced: snapshot.Unplaced,
		Live: snapshot.Live, WatchDown: snapshot.WatchDown, OnlyRemote: snapshot.OnlyRemote, Labels: snapshot.Labels,
		Capture: snapshot.Total.Capture, Ledger: snapshot.Ledger, Mismatches: snapshot.Mismatches,
	}
	s.Nodes, s.Scoped = append(s.Nodes, node), s.Scoped || snapshot.Scoped
	return node
}

// AddMissing lists a node that gave no snapshot, and returns it.
func (s *Set) AddMissing(name string, err error) *Node {
	node := &Node{Name: name, Err: err.Error()}
	s.Nodes = append(s.Nodes, node)
	return node
}

// Places returns all that have a ledger: the nodes and the pools.
func (s *Set) Places() []*Node { return slices.Concat(s.Nodes, s.Pools) }

// Incomplete reports whether a node is missing.
func (s *Set) Incomplete() bool {
	return slices.ContainsFunc(s.Nodes, func(n *Node) bool { return n.Err != "" })
}

// Renamed returns a copy of the set in which rename, given pointers, has changed what it would.
func (s *Set) Renamed(rename func(any)) (*Set, error) {
	renamed := &Set{coverage: map[workload.Ref]*Watch{}, shortestMemory: s.shortestMemory}
	text, err := json.Marshal(s)
	if err == nil {
		err = json.Unmarshal(text, renamed)
	}
	if err != nil {
		return nil, err
	}
	rename(renamed)
	for _, tallies := range []**tally.Summary{&renamed.Total, &renamed.Recent, &renamed.Outside} {
		*tallies = (*tallies).Clone(tally.SetLimits) // for its indexes
		(*tallies).Displaced = nil
	}
	if s.Recent == s.Total {
		renamed.Recent = renamed.Total
	}
	for ref, w := range s.coverage {
		own := *w
		own.Displaced = own.Displaced || s.Total.Displaced.Has(ref)
		rename(&ref)
		renamed.coverage[ref] = &own
	}
	return renamed, nil
}

// Clients returns the workloads that made lookups. The others only forwarded queries.
func (s *Set) Clients() []*tally.Workload {
	return slices.DeleteFunc(slices.Clone(s.Total.Workloads), func(w *tally.Workload) bool { return w.Lookups == 0 })
}
