package record

import (
	"fmt"
	"maps"
	"regexp"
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
	// Observed is for how long all of its pods were watched.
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

	dropped, unattributed      uint64
	evictedLookups             bool
	displaced, watchDown, mesh bool
	unattributedPods           int
}

func (s *Set) cover(snapshot *Snapshot) {
	total := snapshot.Total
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
		w.unattributed += total.Orphans
		w.evictedLookups = w.evictedLookups || total.Capture.EvictedLookups > 0
		w.displaced = w.displaced || total.Displaced.Has(ref)
		w.watchDown = w.watchDown || snapshot.WatchDown
		if !p.Unattributed.IsZero() && !p.Unattributed.Before(total.Start) {
			w.unattributedPods++
		}
	}
}

// Coverage returns that of a workload.
func (s *Set) Coverage(ref workload.Ref) Coverage {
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
	hole(w.unattributed > 0, "%s on its nodes went to %s while pods could not be watched", phrase.Count(w.unattributed, "lookup"), workload.Unknown)
	hole(w.watchDown, "an agent cannot watch its node's pods")
	hole(tallies.Forwarded > 0, "its pods serve DNS, and %s were taken for forwarded", phrase.Count(tallies.Forwarded, "query"))
	hole(s.Incomplete(), incompleteHole)
	return c
}

const (
	meshHole       = "its pods have a mesh proxy, which may answer inside the pod"
	incompleteHole = "some nodes did not answer"
)

// Holes returns the reasons why any lookup at all may be missing. Each names the first workload that it holds for.
func (s *Set) Holes() (holes []string) {
	for _, node := range s.Nodes {
		if node.Err != "" {
			holes = append(holes, node.Name+": "+node.Err)
		}
		if node.OnlyRemote {
			holes = append(holes, node.Name+": only other nodes' queries were seen")
		}
	}
	seen := map[string]bool{incompleteHole: true}
	for _, ref := range slices.SortedFunc(maps.Keys(s.coverage), workload.Ref.Compare) {
		// What a server forwards was a client's lookup first.
		if w := s.Total.Workload(ref); w != nil && w.Lookups == 0 && w.Forwarded > 0 {
			continue
		}
		for _, hole := range s.Coverage(ref).Holes {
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

// Forgotten says which agents do not remember the beginning of the period that was asked for, or returns "".
func (s *Set) Forgotten() string {
	var names []string
	var until time.Time
	for _, node := range s.Nodes {
		if !node.Remembers.IsZero() {
			if names = append(names, node.Name); node.Remembers.After(until) {
				until = node.Remembers
			}
		}
	}
	if names == nil {
		return ""
	}
	return "the history of " + phrase.List(names) + " begins only at " + until.Local().Format(time.DateTime)
}

// BlindSpots returns the holes, and what was asked for and is forgotten.
func (s *Set) BlindSpots() []string {
	if forgotten := s.Forgotten(); forgotten != "" {
		return append(s.Holes(), forgotten)
	}
	return s.Holes()
}

var numbers = regexp.MustCompile(`\d+`)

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
