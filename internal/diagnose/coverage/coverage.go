// Package coverage says what may have been missed. Whatever claims an absence, such as "safe", "nobody" or "nothing missed", asks it first.
package coverage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Coverage says how well a workload was watched.
type Coverage struct {
	snapshot.Watch
	// Holes are the reasons why some of its lookups may be missing.
	Holes []string
	// Interrupted describes the gap at whose end Observed begins, if there is one.
	Interrupted string
}

// Of returns that of a workload.
func Of(s *snapshot.Set, ref workload.Ref) Coverage {
	c := ownCoverage(s, ref)
	switch {
	case s.Hub == nil && s.Incomplete():
		c.Holes = append(c.Holes, "some nodes did not answer")
	case len(c.Gaps) > 0:
		// Of a period that nobody chose, the part since the last gap can stand alone.
		latest := slices.MaxFunc(c.Gaps, func(a, b int) int { return cmp.Compare(s.Hub.Gaps[a].Last, s.Hub.Gaps[b].Last) })
		if c.Interrupted = describe(s, &s.Hub.Gaps[latest]); s.Hub.Chosen || c.Observed <= 0 {
			c.Holes = append(c.Holes, "it had pods where "+c.Interrupted)
		}
	}
	c.Holes = append(c.Holes, Shared(s)...)
	return c
}

// ownCoverage leaves out the holes that all workloads have.
func ownCoverage(s *snapshot.Set, ref workload.Ref) Coverage {
	w, tallies := s.Watch(ref), s.Total.Workload(ref)
	if tallies == nil {
		tallies = &tally.Workload{}
	}
	c := Coverage{Watch: w, Holes: ViewLimits(tallies)}
	hole := func(there bool, format string, args ...any) {
		if there {
			c.Holes = append(c.Holes, fmt.Sprintf(format, args...))
		}
	}
	hole(w.Mesh && !tallies.Mesh, meshHole)
	hole(len(tallies.Names) == 0 && tallies.Lookups > 0, "the hub keeps no names by node")
	hole(tallies.Evicted > 0, "%s had to be evicted", phrase.Count(tallies.Evicted, "name"))
	outside := s.Outside.Workload(ref)
	hole(tallies.Evicted == 0 && outside != nil && outside.Evicted > 0, "outside this period, names that need the search list had to be evicted")
	hole(w.Displaced, "some of its lookups were counted as %s for want of room", workload.Other)
	hole(w.Dropped > 0, "the capture dropped %s", phrase.Count(w.Dropped, "packet"))
	hole(w.Unlabelled > 0, "the ring of labels overflowed, and %s lost theirs", phrase.Count(w.Unlabelled, "packet"))
	if tallies.HostNetwork {
		lacking := nodesWith(s, func(n *snapshot.Node) bool { return !n.Labels.On && !n.Start.IsZero() })
		hole(lacking != nil, "it uses the host network, and on %s that counted as %s for some of the time", phrase.List(lacking), workload.Host.Name)
	}
	hole(w.Dropped == 0 && w.EvictedLookups && tallies.Outcomes[analyze.Unknown] > 0, "lookups had to be evicted")
	hole(w.UnattributedPods > 0, "a pod's first lookups were counted as %s, before its address was known", workload.Unknown)
	hole(w.WatchDown, "an agent cannot watch its node's pods")
	hole(!w.WatchDown && w.Unwatched > 0, "an agent could not watch its node's pods for %s", phrase.Duration(w.Unwatched))
	hole(w.Uncaptured > 0, "it has pods on %s without a capture", phrase.Count(w.Uncaptured, "node"))
	hole(tallies.Forwarded > 0, "its pods serve DNS, and %s were taken for forwarded", phrase.Count(tallies.Forwarded, "query"))
	return c
}

func nodesWith(s *snapshot.Set, has func(*snapshot.Node) bool) (names []string) {
	for _, node := range s.Nodes {
		if has(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

const meshHole = "its pods have a mesh proxy, which may answer inside the pod"

// ViewLimits returns the reasons why the steps of a workload's lookups are not all on the wire that was captured.
func ViewLimits(w *tally.Workload) (reasons []string) {
	if w.Partial > 0 {
		reasons = append(reasons, phrase.Count(w.Partial, "lookup")+" came from another node, and were seen only where they reached this node's server")
	}
	if i := slices.IndexFunc(w.Names, func(n *tally.Name) bool { return n.Signs[tally.Completed] > 0 && !n.Partial }); i >= 0 {
		reasons = append(reasons, "the first step for "+w.Names[i].Name+" was answered with an alias for a later one, consistent with autopath or a proxy")
	}
	if w.Mesh {
		reasons = append(reasons, meshHole)
	}
	return reasons
}
