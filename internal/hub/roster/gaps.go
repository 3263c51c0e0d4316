package roster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

const (
	// slack is by how much two deltas may fail to meet, as when a clock was corrected between them.
	slack = 100 * time.Millisecond
	// maxSkew is more than an agent's clock can be ahead before that corrects it.
	maxSkew = 3 * time.Second
	// newsDelay is ample for the API server to tell of a pod.
	newsDelay = time.Minute
	// bootTime is how long the host network may be at work before a node's first agent, and after its last. That is so on every node.
	bootTime = 5 * time.Minute
	// maxGaps bounds those of a node. Beyond it, two are made one, with the time between them.
	maxGaps = 24
)

// A gap is a [snapshot.Gap]. Its workloads are nil until all news of its time has come.
type gap struct {
	timespan.Span
	Cause     snapshot.Cause
	Workloads []*workload.Ref
	Count     uint64 `json:",omitempty"`
	// OfAll is set if the hub was away too, so that a pod may have come and gone unknown.
	OfAll bool `json:",omitempty"`
}

// noteLosses makes gaps of what an agent knows that it has missed.
func (r *Roster) noteLosses(name string, b *snapshot.Bucket, present timespan.Instant) {
	for cause, count := range [...]uint64{
		snapshot.Dropped: b.Tallies.Capture.Dropped, snapshot.Evicted: b.Tallies.Capture.EvictedLookups, snapshot.WatchDown: uint64(max(0, b.Tallies.Unwatched)),
		snapshot.Unlabelled: b.Tallies.Capture.Unlabelled,
	} {
		if count > 0 {
			r.addGap(name, gap{Span: timespan.Span{First: min(b.First, present), Last: min(b.Last-1, present)}, Cause: snapshot.Cause(cause), Count: count})
		}
	}
}

func (r *Roster) addGap(name string, g gap) {
	n := r.nodes[name]
	for i := range n.Gaps {
		switch known := &n.Gaps[i]; {
		case known.Cause != g.Cause:
		case g.Workloads != nil && known.Overlaps(g.Span) && slices.Contains(known.Workloads, g.Workloads[0]):
			return
		case g.Workloads == nil && known.Workloads == nil && g.Cause != snapshot.Unheard && known.Widen(time.Second).Overlaps(g.Span):
			known.Span, known.Count, r.changed[name] = known.Union(g.Span), known.Count+g.Count, true
			return
		}
	}
	if n.Gaps, r.changed[name] = append(n.Gaps, g), true; len(n.Gaps) > maxGaps {
		n.joinNearest()
	}
}

func (n *node) joinNearest() {
	slices.SortFunc(n.Gaps, func(a, b gap) int { return cmp.Or(cmp.Compare(a.Cause, b.Cause), timespan.Compare(a.Span, b.Span)) })
	best, least := 0, timespan.Forever
	for i := 1; i < len(n.Gaps); i++ {
		if between := n.Gaps[i].First - n.Gaps[i-1].Last; n.Gaps[i].Cause == n.Gaps[i-1].Cause && between < least {
			best, least = i, between
		}
	}
	a, b := n.settled(n.Gaps[best-1]), n.settled(n.Gaps[best])
	a.Span, a.Count, a.OfAll = a.Union(b.Span), a.Count+b.Count, a.OfAll || b.OfAll
	a.Workloads = append(a.Workloads, slices.DeleteFunc(slices.Clone(b.Workloads), func(ref *workload.Ref) bool { return slices.Contains(a.Workloads, ref) })...)
	n.Gaps[best-1] = a
	n.Gaps = slices.Delete(n.Gaps, best, best+1)
}

// settled gives a gap the workloads that ran meanwhile, and narrows it to when they did.
func (n *node) settled(g gap) gap {
	if g.Workloads != nil {
		return g
	}
	var ran timespan.Span
	g.Workloads = []*workload.Ref{}
	for _, s := range n.Stays {
		during := s.Clip(g.Span)
		if during.Duration() < slack || *s.Workload == workload.Host && during != g.Span && during.Duration() < bootTime {
			continue
		}
		ran = ran.Union(during)
		for _, ref := range []*workload.Ref{s.Workload, n.counted(&s)} {
			if !slices.Contains(g.Workloads, ref) {
				g.Workloads = append(g.Workloads, ref)
			}
		}
	}
	if !ran.IsZero() && !g.OfAll {
		g.Span = ran
	}
	return g
}

// judged returns the time before which a pod can be in no gap that lacks its workloads.
func (n *node) judged() timespan.Instant {
	judged := n.Heard.Last.Add(-newsDelay)
	for _, g := range n.Gaps {
		if g.Workloads == nil {
			judged = min(judged, g.First)
		}
	}
	return judged
}

// Tidy forgets what has expired, and the pods whose time has been judged. News of pods has been coming since some time, or does not if that is zero.
func (r *Roster) Tidy(now time.Time, expired timespan.Instant, watching time.Time) {
	used := make(map[*workload.Ref]bool, len(r.refs))
	informed := !watching.IsZero() && now.Sub(watching) > newsDelay
	for name, n := range r.nodes {
		size := len(n.Gaps) + len(n.Stays)
		for i, g := range n.Gaps {
			if g.Workloads == nil && informed && now.Sub(g.Last.Time()) > newsDelay {
				n.Gaps[i], r.changed[name] = n.settled(g), true
			}
		}
		n.Gaps = slices.DeleteFunc(n.Gaps, func(g gap) bool { return g.Last < expired || g.Workloads != nil && len(g.Workloads) == 0 && !g.OfAll })
		over := max(n.judged(), expired)
		maps.DeleteFunc(n.Stays, func(_ uint64, s stay) bool { return s.Last < over })
		if left := len(n.Gaps) + len(n.Stays); left == 0 && n.Heard.Last <= expired {
			delete(r.nodes, name)
			r.changed[name] = true
		} else if left != size {
			r.changed[name] = true
		}
		for _, s := range n.Stays {
			used[s.Workload], used[s.Own] = true, true
		}
		for _, g := range n.Gaps {
			for _, ref := range g.Workloads {
				used[ref] = true
			}
		}
	}
	maps.DeleteFunc(r.refs, func(_ workload.Ref, ref *workload.Ref) bool { return !used[ref] })
}

// A Question asks how well a period was watched.
type Question struct {
	Period timespan.Span
	// Node, if set, is the only one. Has selects the workloads.
	Node string
	Has  func(workload.Ref) bool
	// Due is the time until which every agent should have been heard by now.
	Due, Now timespan.Instant
	// Started is when the agents had had time to, after the first did.
	Started timespan.Instant
}

// Cover returns the nodes of a period, in order, and its gaps.
func (r *Roster) Cover(q Question) (nodes []*snapshot.Node, gaps []snapshot.Gap) {
	for _, name := range slices.Sorted(maps.Keys(r.nodes)) {
		n, out := r.nodes[name], &snapshot.Node{Name: name, Live: true}
		if q.Node != "" && name != q.Node {
			continue
		}
		if heard := n.Heard.Clip(q.Period); !heard.IsZero() {
			out.Start, out.End = heard.First.Time(), heard.Last.Time()
			out.Labels.On = n.labelled() && n.Labelled.First <= heard.First
		}
		own, before := slices.Clip(n.Gaps), len(gaps)
		if n.Heard.Last < q.Due {
			if silence := n.settled(gap{Span: timespan.Span{First: max(n.Heard.Last, timespan.All.First), Last: q.Now}}); silence.First < q.Due {
				own = append(own, silence)
			}
		} else if q.Period.Last >= q.Due {
			out.WatchDown, out.OnlyRemote, out.Labels.Failure = n.watchDown, n.onlyRemote, n.noLabels
		}
		for _, g := range own {
			if !g.Overlaps(q.Period) {
				continue
			}
			g = n.settled(g)
			found := snapshot.Gap{Node: name, Span: g.Clip(q.Period), Cause: g.Cause, Count: g.Count}
			for _, ref := range g.Workloads {
				if q.Has(*ref) && !g.OfAll {
					found.Workloads = append(found.Workloads, *ref)
				}
			}
			if found.IsZero() || found.Workloads == nil && !g.OfAll || g.Cause == snapshot.Unheard && g.Last <= q.Started {
				continue
			}
			slices.SortFunc(found.Workloads, workload.Ref.Compare)
			if gaps = append(gaps, found); g.Cause == snapshot.Unheard && g.Last >= q.Period.Last && (g.Last == q.Now || found.Duration() > snapshot.WindowSlack) {
				out.Err = fmt.Sprintf("it ran pods, and the hub has heard no agent there for the last %s of the period", phrase.Duration(found.Duration()))
			}
		}
		if !out.Start.IsZero() || len(gaps) > before {
			nodes = append(nodes, out)
		}
	}
	return nodes, gaps
}
