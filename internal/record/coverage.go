package record

import (
	"fmt"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Coverage says how well a workload was watched. Whatever claims that nothing
// was missed, such as "safe" or "no findings", has to ask it first.
type Coverage struct {
	// Nodes counts those on which it has pods or made lookups, and Pods those that run now, where that is known.
	Nodes, Pods int
	// Observed is for how long all of its pods were watched. An earlier pod may have
	// run on any node, so that is no longer than the shortest memory of any agent.
	Observed time.Duration
	// Until is when the first of its nodes ceased to be watched, on that node's clock.
	Until time.Time
	// Holes are the reasons why some of its lookups may be missing.
	Holes []string
}

// watching is what the snapshots so far say about one workload's coverage.
type watching struct {
	nodes, pods int
	// longest is the longest that any of its pods was watched. shortest is the
	// shortest watch on a node where a pod had been running before, or zero.
	longest, shortest time.Duration
	until             time.Time

	dropped                    uint64
	unwatched                  time.Duration
	evictedLookups             bool
	displaced, watchDown, mesh bool
	unattributedPods           int
	// uncaptured counts the nodes that run its pods, and on which it was not seen.
	uncaptured int
}

func (s *Set) cover(snapshot *Snapshot) {
	total := snapshot.Total
	if watched := total.End.Sub(total.Start); snapshot.Live && (s.shortestMemory == nil || watched < *s.shortestMemory) {
		s.shortestMemory = &watched
	}
	present := map[workload.Ref]workload.Presence{}
	for _, p := range snapshot.Running {
		present[p.Workload] = p
	}
	for _, w := range total.Workloads {
		p := present[w.Ref]
		if p.Workload = w.Ref; p.Since.IsZero() || !w.Since.IsZero() && w.Since.Before(p.Since) {
			p.Since = w.Since
		}
		present[w.Ref] = p
	}

	for ref, p := range present {
		w := s.coverage[ref]
		if w == nil {
			w = &watching{}
			s.coverage[ref] = w
		}
		if w.nodes++; w.nodes == 1 || total.End.Before(w.until) {
			w.until = total.End
		}
		w.pods, w.mesh = w.pods+p.Pods, w.mesh || p.Mesh
		if p.Since.After(total.Start) {
			w.longest = max(w.longest, total.End.Sub(p.Since))
		} else if watched := total.End.Sub(total.Start); w.shortest == 0 || watched < w.shortest {
			w.shortest = watched
		}
		w.dropped += total.Capture.Dropped
		w.unwatched = max(w.unwatched, total.Unwatched)
		w.evictedLookups = w.evictedLookups || total.Capture.EvictedLookups > 0
		w.displaced = w.displaced || total.Displaced.Has(ref)
		w.watchDown = w.watchDown || snapshot.WatchDown
		if !p.Unattributed.IsZero() && !p.Unattributed.Before(total.Start) {
			w.unattributedPods++
		}
	}
}

// Expect compares a set that was captured, file by file or on one machine, with the pods that it should have seen.
func (s *Set) Expect(pods []*workload.Pod) {
	all, own := map[string]bool{}, map[workload.Ref]map[string]bool{}
	for _, pod := range pods {
		if pod.Node == "" || pod.Started.After(s.Total.End) || !pod.Finished.IsZero() && pod.Finished.Before(s.Total.Start) {
			continue
		}
		if own[pod.Workload] == nil {
			own[pod.Workload] = map[string]bool{}
		}
		all[pod.Node], own[pod.Workload][pod.Node] = true, true
	}
	if s.Uncaptured = max(0, len(all)-len(s.Nodes)); s.Uncaptured == 0 {
		return
	}
	for ref, w := range s.coverage {
		w.uncaptured = max(0, len(own[ref])-w.nodes)
	}
}

// Coverage returns that of a workload.
func (s *Set) Coverage(ref workload.Ref) Coverage {
	c := s.ownCoverage(ref)
	if s.Incomplete() {
		c.Holes = append(c.Holes, "some nodes did not answer")
	}
	c.Holes = append(c.Holes, s.SharedHoles()...)
	return c
}

// ownCoverage leaves out the holes that all workloads have.
func (s *Set) ownCoverage(ref workload.Ref) Coverage {
	w, tallies := s.coverage[ref], s.Total.Workload(ref)
	if w == nil {
		w = &watching{}
	}
	if tallies == nil {
		tallies = &summary.Workload{}
	}
	c := Coverage{Nodes: w.nodes, Pods: w.pods, Observed: max(0, w.longest), Until: w.until, Holes: ViewLimits(tallies)}
	if w.shortest > 0 {
		c.Observed = w.shortest
	}
	if s.shortestMemory != nil {
		c.Observed = min(c.Observed, *s.shortestMemory)
	}
	hole := func(there bool, format string, args ...any) {
		if there {
			c.Holes = append(c.Holes, fmt.Sprintf(format, args...))
		}
	}
	hole(w.mesh && !tallies.Mesh, meshHole)
	hole(tallies.Evicted > 0, "%s had to be evicted", phrase.Count(tallies.Evicted, "name"))
	outside := s.Outside.Workload(ref)
	hole(tallies.Evicted == 0 && outside != nil && outside.Evicted > 0, "outside this period, names that need the search list had to be evicted")
	hole(w.displaced || s.Total.Displaced.Has(ref), "some of its lookups were counted as %s for want of room", workload.Other)
	hole(w.dropped > 0, "the capture dropped %s", phrase.Count(w.dropped, "packet"))
	hole(w.dropped == 0 && w.evictedLookups && tallies.Outcomes[analyze.Unknown] > 0, "lookups had to be evicted")
	hole(w.unattributedPods > 0, "a pod's first lookups were counted as %s, before its address was known", workload.Unknown)
	hole(w.watchDown, "an agent cannot watch its node's pods")
	hole(!w.watchDown && w.unwatched > 0, "an agent could not watch its node's pods for %s", phrase.Duration(w.unwatched))
	hole(w.uncaptured > 0, "it has pods on %s without a capture", phrase.Count(w.uncaptured, "node"))
	hole(tallies.Forwarded > 0, "its pods serve DNS, and %s were taken for forwarded", phrase.Count(tallies.Forwarded, "query"))
	return c
}

const meshHole = "its pods have a mesh proxy, which may answer inside the pod"

// ViewLimits returns the reasons why the steps of a workload's lookups are not all on the wire that was captured.
func ViewLimits(w *summary.Workload) (reasons []string) {
	if w.Partial > 0 {
		reasons = append(reasons, phrase.Count(w.Partial, "lookup")+" came from another node, and were seen only where they reached this node's server")
	}
	if i := slices.IndexFunc(w.Names, func(n *summary.Name) bool { return n.Signs[summary.Completed] > 0 && !n.Partial }); i >= 0 {
		reasons = append(reasons, "the first step for "+w.Names[i].Name+" was answered with an alias for a later one, consistent with autopath or a proxy")
	}
	if w.Mesh {
		reasons = append(reasons, meshHole)
	}
	return reasons
}
