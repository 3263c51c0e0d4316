// Package roster knows which nodes the hub should have heard from, and which it has.
//
// The API server says when each workload had a pod on each node, and each delta says which time its agent vouches for.
// A gap is where the first has no second. It is of the workloads that had pods there, and of no others.
//
// It cannot know of a node that both came and went while the hub was away.
package roster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A Roster is not safe for concurrent use.
type Roster struct {
	nodes map[string]*node
	// refs makes equal ones one pointer, since there is one for each pod.
	refs map[workload.Ref]*workload.Ref
	// changed holds the nodes whose record has, since it was saved.
	changed map[string]bool
	// Begins is the earliest time that any agent has vouched for, and Lax the latest of one that was not fit for tenants.
	Begins, Lax timespan.Instant
	// away is the time before the hub started in which it had no news of pods.
	away timespan.Span
}

type node struct {
	progress
	record
	// stored is what Runs were at the last commit.
	stored []run
	// These are as in its latest delta.
	recalls               timespan.Instant
	watchDown, onlyRemote bool
	noLabels              string
}

// A progress changes with each delta.
type progress struct {
	Heard timespan.Span
	// Labelled is the latest stretch in which its agents told containers apart.
	Labelled timespan.Span `json:",omitzero"`
	// Runs are its latest agents, of which two can be alive at once.
	Runs []run
}

type run struct {
	ID     string
	Number uint64
}

// A record changes with the node's pods.
type record struct {
	// Stays are by a hash of the pod's name while that runs, and then of its workload.
	Stays map[uint64]stay
	Gaps  []gap
}

// A stay is the time for which a pod ran on a node.
type stay struct {
	Workload *workload.Ref
	// Last is [timespan.Forever] while it runs.
	timespan.Span
	// Own is the pod's own workload, if the other is [workload.Host].
	Own  *workload.Ref `json:",omitempty"`
	Mesh bool          `json:",omitempty"`
}

// counted returns the workload under which a node's agent counts the pod's lookups.
func (n *node) counted(s *stay) *workload.Ref {
	if s.Own != nil && n.labelled() {
		return s.Own
	}
	return s.Workload
}

func (n *node) labelled() bool { return !n.Labelled.IsZero() }

func (s *stay) running() bool { return s.Last == timespan.Forever }

// saved is the value that has every node's progress.
type saved struct {
	Begins, Lax timespan.Instant
	Nodes       map[string]progress
}

const savedKey, recordPrefix = "roster", "node/"

// Open goes on from what an archive holds. It reports whether all of that could be read.
func Open(a *archive.Archive, now time.Time) (_ *Roster, whole bool) {
	r := &Roster{nodes: map[string]*node{}, refs: map[workload.Ref]*workload.Ref{}, changed: map[string]bool{}}
	var s saved
	whole = a.Get(savedKey, &s)
	r.Begins, r.Lax = s.Begins, s.Lax
	for name, p := range s.Nodes {
		n := r.node(name)
		n.progress, n.stored = p, slices.Clone(p.Runs)
		r.away = timespan.Span{First: max(r.away.First, p.Heard.Last), Last: timespan.InstantOf(now)}
	}
	for _, key := range a.Keys() {
		var kept record
		name, isRecord := strings.CutPrefix(key, recordPrefix)
		if !isRecord {
			continue
		} else if !a.Get(key, &kept) || !kept.valid() {
			whole = false
			continue
		}
		n := r.node(name)
		for id, s := range kept.Stays {
			if s.Workload = r.ref(*s.Workload); s.Own != nil {
				s.Own = r.ref(*s.Own)
			}
			n.Stays[id] = s
		}
		n.Gaps = kept.Gaps
		for _, g := range n.Gaps {
			for i, ref := range g.Workloads {
				g.Workloads[i] = r.ref(*ref)
			}
		}
	}
	return r, whole
}

func (c *record) valid() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(c.Stays)), func(s stay) bool { return s.Workload == nil }) &&
		!slices.ContainsFunc(c.Gaps, func(g gap) bool { return slices.Contains(g.Workloads, nil) })
}

// Save gives an archive what has changed. The result is to be called once that has committed.
func (r *Roster) Save(a *archive.Archive) (stored func()) {
	s := saved{r.Begins, r.Lax, make(map[string]progress, len(r.nodes))}
	for name, n := range r.nodes {
		s.Nodes[name] = progress{n.Heard, n.Labelled, slices.Clone(n.Runs)}
	}
	a.Set(savedKey, s)
	for name := range r.changed {
		if n := r.nodes[name]; n == nil {
			a.Set(recordPrefix+name, nil)
		} else {
			a.Set(recordPrefix+name, n.record)
		}
	}
	clear(r.changed)
	return func() {
		for name, p := range s.Nodes {
			if n := r.nodes[name]; n != nil {
				n.stored = p.Runs
			}
		}
	}
}

func (r *Roster) node(name string) *node {
	if r.nodes[name] == nil {
		r.nodes[name] = &node{record: record{Stays: map[uint64]stay{}}}
	}
	return r.nodes[name]
}

func (r *Roster) ref(ref workload.Ref) *workload.Ref {
	if r.refs[ref] == nil {
		r.refs[ref] = new(ref)
	}
	return r.refs[ref]
}

func numberOf(runs []run, id string) uint64 {
	if i := slices.IndexFunc(runs, func(r run) bool { return r.ID == id }); i >= 0 {
		return runs[i].Number
	}
	return 0
}

// Progress returns the numbers of the latest deltas of a run that have been received and stored.
func (r *Roster) Progress(name, id string) (received, stored uint64) {
	if n := r.nodes[name]; n != nil {
		return numberOf(n.Runs, id), numberOf(n.stored, id)
	}
	return 0, 0
}

// Receive notes a delta, and reports whether it is new.
func (r *Roster) Receive(name, id string, number uint64, d *snapshot.Delta, now time.Time) (isNew bool) {
	const maxRuns, maxFailure = 3, 300
	n := r.node(name)
	if number <= numberOf(n.Runs, id) {
		return false
	}
	n.Runs = append(slices.DeleteFunc(n.Runs, func(r run) bool { return r.ID == id }), run{id, number})
	n.Runs = n.Runs[max(0, len(n.Runs)-maxRuns):]

	present := timespan.InstantOf(now)
	for i := range d.Buckets {
		b := &d.Buckets[i]
		if r.noteLosses(name, b, present); !d.Strict {
			r.Lax = max(r.Lax, min(b.Last, present))
		}
	}
	watched := timespan.Span{First: min(d.Watched.First, present.Add(maxSkew)), Last: min(d.Watched.Last, present.Add(maxSkew))}
	if watched.IsZero() {
		return true
	}
	if watched.First.Sub(n.Heard.Last) > slack {
		g := gap{Span: timespan.Span{First: max(n.Heard.Last, timespan.All.First), Last: watched.First}, Cause: snapshot.Unheard}
		g.OfAll = n.Heard.Last > 0 && g.Clip(r.away).Duration() > newsDelay
		r.addGap(name, g)
	}
	for _, p := range d.Unattributed {
		if at := timespan.InstantOf(p.Unattributed); at > 0 && at <= present {
			r.addGap(name, gap{Span: timespan.Span{First: at, Last: at}, Cause: snapshot.Unattributed, Workloads: []*workload.Ref{r.ref(p.Workload)}})
		}
	}
	if n.Heard = n.Heard.Union(watched); r.Begins == 0 || watched.First < r.Begins {
		r.Begins = watched.First
	}
	if n.Labelled = n.Labelled.Union(watched); !d.Labels.On {
		n.Labelled = timespan.Span{}
	}
	n.recalls, n.watchDown, n.onlyRemote, n.noLabels = d.Recalls, d.WatchDown, d.OnlyRemote, phrase.Shorten(d.Labels.Failure, maxFailure)
	return true
}

// Recalls returns from when a node's agent can replay its lookups. That is never, if it has not been heard since some time.
func (r *Roster) Recalls(name string, heard timespan.Instant) timespan.Instant {
	if n := r.nodes[name]; n != nil && n.Heard.Last >= heard {
		return n.recalls
	}
	return timespan.Forever
}

// Heard counts the nodes that have been since some time, and those that run pods and have not.
func (r *Roster) Heard(since timespan.Instant) (heard, unheard int) {
	for _, n := range r.nodes {
		if n.Heard.Last >= since {
			heard++
			continue
		}
		for _, s := range n.Stays {
			if s.running() && s.First < since {
				unheard++
				break
			}
		}
	}
	return heard, unheard
}

func podID(namespace, pod string) uint64 { return xxhash.Sum64String(namespace + "/" + pod) }

// A Pod is one that has run.
type Pod struct {
	Node, Namespace, Name string
	Workload              workload.Ref
	// Ran ends at [timespan.Forever] while it runs.
	Ran               timespan.Span
	HostNetwork, Mesh bool
}

// SetPod takes news of one.
func (r *Roster) SetPod(p *Pod) {
	n, id := r.node(p.Node), podID(p.Namespace, p.Name)
	s, known := n.Stays[id]
	if known {
		p.Ran.First = min(p.Ran.First, s.First)
	}
	now := stay{Workload: r.ref(p.Workload), Span: p.Ran, Mesh: p.Mesh}
	if p.HostNetwork {
		now.Workload, now.Own = r.ref(workload.Host), now.Workload
	}
	switch {
	case now.running() && now != s:
		n.Stays[id], r.changed[p.Node] = now, true
	// One that had finished before the hub heard of it has been judged already, or is from before its history.
	case !now.running() && (known || p.Ran.Last > n.judged()):
		r.end(p.Node, id, now)
	}
}

func (r *Roster) end(name string, id uint64, s stay) {
	const maxStays = 4096 // on a node that is never heard
	n := r.nodes[name]
	delete(n.Stays, id)
	if id = podID("", cmp.Or(s.Own, s.Workload).String()); len(n.Stays) >= maxStays && n.Stays[id].Workload == nil {
		s.Workload, s.Own, id = r.ref(workload.Other), nil, 0
	}
	s.Span = s.Union(n.Stays[id].Span)
	n.Stays[id], r.changed[name] = s, true
}

// SetPods takes all that there are. Any other ended at some time until now.
func (r *Roster) SetPods(pods []*Pod, now time.Time) {
	type place struct {
		node string
		id   uint64
	}
	listed := make(map[place]bool, len(pods))
	for _, p := range pods {
		r.SetPod(p)
		listed[place{p.Node, podID(p.Namespace, p.Name)}] = true
	}
	for name, n := range r.nodes {
		for id, s := range n.Stays {
			if s.running() && !listed[place{name, id}] {
				s.Last = timespan.InstantOf(now)
				r.end(name, id, s)
			}
		}
	}
}

// Runs reports whether a pod does, on a node.
func (r *Roster) Runs(name, namespace, pod string) bool {
	n := r.nodes[name]
	return n != nil && n.Stays[podID(namespace, pod)].Workload != nil
}

// Running returns the workloads that have pods and satisfy keep, on one node or, for "", on any.
func (r *Roster) Running(only string, keep func(workload.Ref, time.Time) bool) (running []snapshot.Placement) {
	type found struct {
		snapshot.Placement
		latest *node
	}
	all := map[*workload.Ref]*found{}
	for name, n := range r.nodes {
		for _, s := range n.Stays {
			if s.Workload = n.counted(&s); !s.running() || only != "" && name != only || *s.Workload == workload.Host || !keep(*s.Workload, s.First.Time()) {
				continue
			}
			f := all[s.Workload]
			if f == nil {
				f = &found{}
				f.Workload, f.Since, all[s.Workload] = *s.Workload, s.First.Time(), f
			}
			if f.Pods, f.Mesh = f.Pods+1, f.Mesh || s.Mesh && !n.labelled(); f.latest != n {
				f.Nodes, f.latest = f.Nodes+1, n
			}
			if s.First.Time().Before(f.Since) {
				f.Since = s.First.Time()
			}
		}
	}
	for _, f := range all {
		running = append(running, f.Placement)
	}
	return running
}
