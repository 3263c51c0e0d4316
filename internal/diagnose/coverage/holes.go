package coverage

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// Holes returns the reasons why any lookup at all may be missing. One that is a workload's own names the first that has it.
func Holes(s *snapshot.Set) (holes []string) {
	for _, node := range s.Nodes {
		if node.Err != "" {
			holes = append(holes, node.Name+": "+node.Err)
		}
		if node.OnlyRemote {
			holes = append(holes, node.Name+": only other nodes' queries were seen")
		}
	}
	if s.Uncaptured > 0 {
		holes = append(holes, fmt.Sprintf("pods run on %d nodes, and the captures are of %d", len(s.Nodes)+s.Uncaptured, len(s.Nodes)))
	}
	if s.Hub != nil && s.Hub.Chosen {
		holes = append(holes, Gaps(s)...)
	}
	holes = append(holes, Shared(s)...)
	seen := map[string]bool{}
	for _, ref := range s.Watched() {
		// What a server forwards was a client's lookup first.
		if w := s.Total.Workload(ref); w != nil && w.Lookups == 0 && w.Forwarded > 0 {
			continue
		}
		for _, hole := range ownCoverage(s, ref).Holes {
			if kind := numbers.ReplaceAllString(hole, ""); !seen[kind] {
				seen[kind], holes = true, append(holes, ref.String()+": "+hole)
			}
		}
	}
	if s.Total.Workload(workload.Other) != nil {
		holes = append(holes, "some workloads were counted as "+workload.Other.Name+" for want of room")
	}
	return holes
}

var numbers = regexp.MustCompile(`\d+`)

// Shared returns those that any workload's lookups may have fallen into, on the nodes that answered.
func Shared(s *snapshot.Set) (holes []string) {
	if forgotten := Forgotten(s); forgotten != "" {
		holes = append(holes, forgotten)
	}
	var stopped []string
	var stops time.Time
	for _, node := range s.Nodes {
		if !node.Stops.IsZero() {
			if stopped = append(stopped, node.Name); stops.IsZero() || node.Stops.Before(stops) {
				stops = node.Stops
			}
		}
		if node.Unplaced > 0 {
			holes = append(holes, phrase.Count(node.Unplaced, "packet")+" came through an interface that was gone or renamed before it could be named")
		}
	}
	if stopped != nil {
		holes = append(holes, "the history of "+phrase.List(stopped)+" ends at "+stops.Local().Format(time.DateTime))
	}
	if s.Hub != nil {
		if i := slices.IndexFunc(s.Hub.Gaps, func(g snapshot.Gap) bool { return g.Cause != snapshot.Unheard }); i >= 0 {
			holes = append(holes, describe(s, &s.Hub.Gaps[i]))
		}
	}
	if n := s.Total.Orphans; n > 0 {
		holes = append(holes, fmt.Sprintf("%s went to %s, since it is not known which pod had the address then", phrase.Count(n, "lookup"), workload.Unknown))
	}
	return holes
}

// Forgotten says which nodes have nothing on the beginning of the period that was asked for, or returns "".
func Forgotten(s *snapshot.Set) string {
	if s.Hub != nil && !s.Hub.Remembers.IsZero() {
		return "the hub's history begins only at " + s.Hub.Remembers.Local().Format(time.DateTime)
	}
	return beginLate(s, func(n *snapshot.Node) time.Time { return n.Remembers })
}

// beginLate names the nodes for which begins gives a time, and the latest of those.
func beginLate(s *snapshot.Set, begins func(*snapshot.Node) time.Time) string {
	var names []string
	var latest time.Time
	for _, node := range s.Nodes {
		if at := begins(node); !at.IsZero() {
			if names = append(names, node.Name); at.After(latest) {
				latest = at
			}
		}
	}
	if names == nil {
		return ""
	}
	return "the history of " + phrase.List(names) + " begins only at " + latest.Local().Format(time.DateTime)
}

// BlindSpots returns the holes, and what else keeps a report from saying that nothing was missed.
func BlindSpots(s *snapshot.Set) []string {
	// A rollout of the agents takes about this long to pass a few nodes.
	const together = time.Minute
	spots := Holes(s)
	if s.Hub != nil && !s.Hub.Chosen {
		spots = append(spots, Gaps(s)...)
	}
	late := beginLate(s, func(n *snapshot.Node) (begins time.Time) {
		if n.Live && s.Hub == nil && n.Remembers.IsZero() && n.Start.Sub(s.Total.Start) > together {
			return n.Start
		}
		return begins
	})
	if late != "" {
		spots = append(spots, late)
	}
	failed := func(n *snapshot.Node) bool { return n.Labels.Failure != "" }
	if i := slices.IndexFunc(s.Nodes, failed); i >= 0 {
		spots = append(spots, "containers cannot be told apart on "+phrase.List(nodesWith(s, failed))+": "+s.Nodes[i].Labels.Failure)
	}
	if w := s.Total.Workload(workload.Unknown); w != nil && w.Lookups > w.Partial && s.Total.Orphans == 0 {
		spots = append(spots, phrase.Count(w.Lookups-w.Partial, "lookup")+" came from clients that are no known pod")
	}
	return spots
}

// NameHoles returns the reasons why a name that was looked up, or an alias of one, may be missing.
func NameHoles(s *snapshot.Set) []string {
	holes := Holes(s)
	if slices.ContainsFunc(s.Total.Workloads, func(w *tally.Workload) bool {
		return slices.ContainsFunc(w.Names, func(n *tally.Name) bool {
			return len(n.Aliases) >= tally.MaxAliases || len(n.Mixed) >= tally.MaxEndings
		})
	}) {
		holes = append(holes, "a name had more aliases than are kept")
	}
	if len(s.Clients()) == 0 {
		holes = append(holes, "no lookups were seen at all")
	}
	return holes
}
