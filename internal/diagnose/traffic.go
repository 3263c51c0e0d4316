package diagnose

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
)

const (
	// A lookup or two can run into names that a server ignores.
	minLostQueries = 8
	minLostLookups = 3
	// A server that answers at times must lose one query in flakyShare.
	flakyShare = 8
	// steady is how long answers must come without a loss for a time of losses to have ended.
	steady = 15 * time.Second
	// forever ends a span that has no end.
	forever = snapshot.Instant(math.MaxInt64)
)

// traffic is a selection of a timeline's paths, in the order of its slices.
type traffic []*snapshot.Path

// trafficOf returns the paths of a node whose silence proves something.
func trafficOf(node *snapshot.Node) (t traffic) {
	// A response is dropped some time after its query, and the drop is noticed later still.
	const dropSlack = 10 * time.Second
	if !node.Live && node.Capture.Dropped > 0 {
		return nil // a file does not say when
	}
	var blind []snapshot.Span
	for _, slice := range node.Timeline {
		if slice.Dropping {
			blind = append(blind, snapshot.Span{First: slice.Start, Last: slice.End}.Widen(dropSlack))
		}
	}
	for _, slice := range node.Timeline {
		for i := range slice.Paths {
			if p := &slice.Paths[i]; p.Server.IsValid() && !slices.ContainsFunc(blind, p.Losses.Overlaps) {
				t = append(t, p)
			}
		}
	}
	// A file may hold one direction only. Then the clients have to vouch for a silence: in a real one, they keep asking again.
	all, own := t.total(), t.where(func(p *snapshot.Path) bool { return p.Leg == snapshot.ClientLeg }).total()
	heard := node.Live || node.TwoWay || all.Answered+all.Refused+all.Rejected+all.Barred > 0
	if !heard && (own.Lost == 0 || own.Retried*3 < own.Lost+own.Unseen) {
		return nil
	}
	return t
}

func (t traffic) where(match func(*snapshot.Path) bool) traffic {
	return slices.DeleteFunc(slices.Clone(t), func(p *snapshot.Path) bool { return !match(p) })
}

func groupBy[K comparable](t traffic, key func(*snapshot.Path) K) map[K]traffic {
	groups := map[K]traffic{}
	for _, p := range t {
		groups[key(p)] = append(groups[key(p)], p)
	}
	return groups
}

func clientOf(p *snapshot.Path) int           { return p.Number }
func serverOf(p *snapshot.Path) netip.Addr    { return p.Server }
func askedOf(p *snapshot.Path) netip.Addr     { return p.Asked }
func forwarderOf(p *snapshot.Path) netip.Addr { return p.Forwarder }
func zoneOf(p *snapshot.Path) string          { return p.Zone }

// addresses returns one kind of the paths' addresses, in order and without repeats.
func (t traffic) addresses(of func(*snapshot.Path) netip.Addr) []netip.Addr {
	return slices.SortedFunc(maps.Keys(groupBy(t, of)), netip.Addr.Compare)
}

// acquit returns the traffic without the trouble of the paths that satisfy match. Their answers stay.
func (t traffic) acquit(match func(*snapshot.Path) bool) traffic {
	rest := slices.Clone(t)
	for i, p := range rest {
		if p.Troubled() && match(p) {
			rest[i] = new(*p)
			rest[i].Flow = snapshot.Flow{Answered: p.Answered, Passed: p.Passed, Wait: p.Wait, UpstreamWait: p.UpstreamWait, Answers: p.Answers}
		}
	}
	return rest
}

// lateness returns the traffic as if its slow answers had been lost, and nothing else, so that delay can be judged like loss.
func (t traffic) lateness() traffic {
	late := make(traffic, len(t))
	for i, p := range t {
		late[i] = &snapshot.Path{Route: p.Route, Flow: asLost(p, p.Slow, p.Delays)}
	}
	return late
}

// failures is like lateness, for the answers that were SERVFAIL.
func (t traffic) failures() traffic {
	failed := make(traffic, len(t))
	for i, p := range t {
		failed[i] = &snapshot.Path{Client: p.Client, Route: p.Route, Flow: asLost(p, p.Failed, p.Answers)}
	}
	return failed
}

// troubles is like lateness, for all that was lost, late or SERVFAIL.
func (t traffic) troubles() traffic {
	troubled := make(traffic, len(t))
	for i, p := range t {
		troubled[i] = &snapshot.Path{Route: p.Route, Flow: asLost(p, p.Slow+p.Failed, p.Answers)}
		troubled[i].Add(&snapshot.Flow{Lost: p.Lost, Losses: p.Losses})
	}
	return troubled
}

// undelivered returns the traffic without the losses that were not of responses.
func (t traffic) undelivered() traffic {
	return t.acquit(func(p *snapshot.Path) bool { return p.Undelivered == 0 })
}

// losses returns the traffic as it is.
func (t traffic) losses() traffic { return t }

// asLost returns a path's answers as if so many of them, sent in some span, had been lost.
func asLost(p *snapshot.Path, n uint64, sent snapshot.Span) snapshot.Flow {
	f := snapshot.Flow{Answered: p.Answered - min(n, p.Answered), Lost: n, Lookups: n}
	if f.Lost > 0 {
		f.Losses = sent
	}
	if f.Answered > 0 {
		f.Answers = p.Answers
	}
	return f
}

func (t traffic) total() (sum snapshot.Flow) {
	for _, p := range t {
		sum.Add(&p.Flow)
	}
	return sum
}

// answeredIn returns the paths that had an answer in a span.
func (t traffic) answeredIn(span snapshot.Span) traffic {
	return t.where(func(p *snapshot.Path) bool { return p.Answers.Overlaps(span) })
}

// within estimates the queries in a span that were answered, and those that were lost.
func (t traffic) within(span snapshot.Span) (answered, lost float64) {
	for _, p := range t {
		answered += float64(p.Answered) * p.Answers.ShareIn(span)
		lost += float64(p.Lost) * p.Losses.ShareIn(span)
	}
	return answered, lost
}

// clients counts the clients. Pools of different times are taken to hold the same ones.
func (t traffic) clients() int {
	numbered, pooled := map[int]bool{}, 0
	for _, p := range t {
		if p.Number == 0 {
			pooled = max(pooled, p.Pooled, 1)
		} else {
			numbered[p.Number] = true
		}
	}
	return len(numbered) + pooled
}

// presentLoss returns the share of its latest queries that each server lost: those since
// its last answer if that is an outage, and otherwise those of its last minute on each node.
func presentLoss(set *snapshot.Set, leg snapshot.Leg) map[netip.Addr]float64 {
	answered, lost := map[netip.Addr]float64{}, map[netip.Addr]float64{}
	for _, node := range set.Nodes {
		for server, t := range groupBy(trafficOf(node).where(func(p *snapshot.Path) bool { return p.Leg == leg }), serverOf) {
			all := t.total()
			span := snapshot.Span{First: max(all.Answers.Last, all.Losses.Last).Add(-snapshot.LatestPeriod), Last: forever}
			if outages := t.outages(); len(outages) > 0 {
				if last := outages[len(outages)-1]; last.until == forever {
					span.First = last.Losses.First
				} else {
					span.First = max(span.First, last.until)
				}
			}
			a, l := t.within(span)
			answered[server], lost[server] = answered[server]+a, lost[server]+l
		}
	}
	for _, p := range set.Rest.Latest {
		if p.Leg == leg && p.Server.IsValid() {
			answered[p.Server], lost[p.Server] = answered[p.Server]+float64(p.Answered), lost[p.Server]+float64(p.Lost)
		}
	}
	for server, n := range lost {
		if n > 0 {
			lost[server] = n / (n + answered[server])
		}
	}
	return lost
}
