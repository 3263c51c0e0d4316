package snapshot

import (
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

const (
	// RecentPeriod is how long a finding stays active without a new sighting.
	RecentPeriod = 10 * time.Minute
	// LatestPeriod is what stands for the present in a live view.
	LatestPeriod = 30 * time.Second
	// Retention is how far back an agent remembers.
	Retention = 24 * time.Hour
	// WindowSlack is by how much a window may reach past what was seen. It is the width of an agent's finest bucket.
	WindowSlack = 10 * time.Second
)

// A Snapshot is what one node saw of some workloads over a period, and what it did not see.
type Snapshot struct {
	Node string
	// Live is set if it is from an agent, which sees both directions of all traffic, and not from a file.
	Live bool `json:",omitempty"`

	// Total is the tallies of the period, which it states.
	Total *tally.Summary
	// Recent is what findings judge, if that is less than Total.
	Recent *tally.Summary `json:",omitempty"`
	// Latest is the tallies of the [LatestPeriod], if they were asked for and the period ends now.
	Latest *tally.Summary `json:",omitempty"`
	// Outside holds the names that resolved through a suffix at any time, if Total covers only a window.
	Outside *tally.Summary `json:",omitempty"`

	// Remembers is when the agent's memory or the file begins, if the window that was asked for begins earlier.
	// Stops is when the file ends, if that window ends later.
	Remembers, Stops time.Time `json:",omitzero"`
	// Unplaced counts the packets that may or may not have been on the one interface that was to be watched.
	Unplaced uint64 `json:",omitempty"`

	// Ledger has the other workloads' entries too, without their names. Scoped is set if there can be any.
	Ledger     ledger.Ledger    `json:",omitempty"`
	Scoped     bool             `json:",omitempty"`
	Mismatches []AnswerMismatch `json:",omitempty"`
	// Detail is there only if it was asked for.
	Detail *Detail `json:",omitempty"`

	// Running lists the workloads that have pods on the node now.
	Running []workload.Presence `json:",omitempty"`
	// Listed is set if Running is known, even if it is empty.
	Listed bool `json:",omitempty"`
	// WatchDown is set if the agent cannot watch its node's pods now.
	WatchDown bool `json:",omitempty"`
	// OnlyRemote is set if every query seemed to come from another node, although this one has pods.
	OnlyRemote bool   `json:",omitempty"`
	Labels     Labels `json:",omitzero"`
}

// Labels says whether an agent labels each query with its container.
type Labels struct {
	On bool `json:",omitempty"`
	// Failure is why it does not, although it should.
	Failure string `json:",omitempty"`
}

// Valid reports whether a snapshot that was decoded is fit to be judged.
func (s *Snapshot) Valid() bool {
	return s.Total.Valid() && (s.Recent == nil || s.Recent.Valid()) && (s.Latest == nil || s.Latest.Valid()) && (s.Outside == nil || s.Outside.Valid()) &&
		(s.Detail == nil || s.Detail.valid()) && s.Ledger.Valid()
}

// Abridge leaves out what adds little to a hundred other nodes' snapshots, and takes most of the bytes:
// the last digits of its times, and the finer points of a ledger that has no server in it.
func (s *Snapshot) Abridge() {
	for _, tallies := range []*tally.Summary{s.Total, s.Recent, s.Latest, s.Outside} {
		if tallies != nil {
			tallies.Coarsen()
		}
	}
	if !s.Ledger.Serves() {
		s.Ledger, _ = s.Ledger.Fit(ledger.BriefLimits)
	}
}

// IfInvolved returns the snapshot if its node has a server, or has had a pod in its scope.
// Otherwise it returns one that only says how well the node was watched.
func (s *Snapshot) IfInvolved() *Snapshot {
	if s.Ledger.Serves() || len(s.Total.Workloads)+len(s.Running) > 0 || s.Outside != nil && len(s.Outside.Workloads) > 0 {
		return s
	}
	total := &tally.Summary{Start: s.Total.Start, End: s.Total.End, Orphans: s.Total.Orphans}
	return &Snapshot{Node: s.Node, Live: s.Live, Remembers: s.Remembers, Total: total, Labels: s.Labels}
}

// A Scope is the workloads that a question is about. The zero value is all of them.
type Scope struct {
	// Target narrows it to a namespace and, if it has a name, to the workload of that name.
	Target workload.Target
	// Workloads, if there are any, are in the scope beside a named target, and in place of an unnamed one.
	Workloads []workload.Ref `json:",omitempty"`
}

// IsAll reports whether every workload is in the scope.
func (s *Scope) IsAll() bool {
	return s.Target.Namespace == "" && s.Target.Name == "" && len(s.Workloads) == 0
}

// Has reports whether a workload is in the scope.
func (s *Scope) Has(ref workload.Ref) bool {
	switch {
	case s.Target.Namespace != "" && s.Target.Namespace != ref.Namespace:
		return false
	case s.Target.Name == "" && len(s.Workloads) == 0:
		return true
	}
	return s.Target.Names(ref) || slices.Contains(s.Workloads, ref)
}
