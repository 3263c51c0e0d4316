package snapshot

import (
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A Watch is what the snapshots say about how well one workload was watched.
type Watch struct {
	// Nodes counts those on which it has pods or made lookups, and Uncaptured those that run its pods and have no capture.
	Nodes, Uncaptured int
	// Pods counts those that run now, and UnattributedPods those of them whose first lookups went to (unknown).
	Pods, UnattributedPods int
	// Observed is for how long all of its pods were watched. An earlier pod may have
	// run on any node, so that is no longer than the shortest memory of any agent.
	Observed time.Duration
	// Until is when the first of its nodes ceased to be watched, on that node's clock.
	Until time.Time

	// These are about its nodes.
	Dropped, Unlabelled       uint64
	Unwatched                 time.Duration
	EvictedLookups, WatchDown bool
	// Listed is set if its nodes have said which pods they run, so that Pods can be believed.
	Listed bool
	// Displaced is set if some of its lookups went to (other), and Mesh if a pod has a proxy.
	Displaced, Mesh bool

	// Gaps are the positions, among the [Hub]'s, of those in which it had pods.
	Gaps []int
	// longest is the longest that any of its pods was watched. shortest is the
	// shortest watch on a node where a pod had been running before, or zero.
	longest, shortest time.Duration
}

// Watch returns that of a workload.
func (s *Set) Watch(ref workload.Ref) (w Watch) {
	if known := s.coverage[ref]; known != nil {
		w = *known
	}
	if w.Observed = max(0, w.longest); w.shortest > 0 {
		w.Observed = w.shortest
	}
	if s.shortestMemory != nil {
		w.Observed = min(w.Observed, *s.shortestMemory)
	}
	w.Displaced = w.Displaced || s.Total.Displaced.Has(ref)
	return w
}

// Watched returns the workloads that have pods or made lookups, in order.
func (s *Set) Watched() []workload.Ref {
	return slices.SortedFunc(maps.Keys(s.coverage), workload.Ref.Compare)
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
			w = &Watch{}
			s.coverage[ref] = w
		}
		if w.Nodes++; w.Nodes == 1 || total.End.Before(w.Until) {
			w.Until = total.End
		}
		w.Listed = (w.Listed || w.Nodes == 1) && snapshot.Listed
		w.Pods, w.Mesh = w.Pods+p.Pods, w.Mesh || p.Mesh
		if p.Since.After(total.Start) {
			w.longest = max(w.longest, total.End.Sub(p.Since))
		} else if watched := total.End.Sub(total.Start); w.shortest == 0 || watched < w.shortest {
			w.shortest = watched
		}
		w.Dropped, w.Unlabelled = w.Dropped+total.Capture.Dropped, w.Unlabelled+total.Capture.Unlabelled
		w.Unwatched = max(w.Unwatched, total.Unwatched)
		w.EvictedLookups = w.EvictedLookups || total.Capture.EvictedLookups > 0
		w.Displaced = w.Displaced || total.Displaced.Has(ref)
		w.WatchDown = w.WatchDown || snapshot.WatchDown
		if !p.Unattributed.IsZero() && !p.Unattributed.Before(total.Start) {
			w.UnattributedPods++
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
		w.Uncaptured = max(0, len(own[ref])-w.Nodes)
	}
}
