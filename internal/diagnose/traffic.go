package diagnose

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/record"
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
	forever = record.Instant(math.MaxInt64)
)

// traffic is a selection of a timeline's paths, in the order of its slices.
type traffic []*record.Path

// trafficOf returns the paths of a node whose silence proves something.
func trafficOf(node *record.Node) (t traffic) {
	// A response is dropped some time after its query, and the drop is noticed later still.
	const dropSlack = 10 * time.Second
	if !node.Live && node.Capture.Dropped > 0 {
		return nil // a file does not say when
	}
	var blind []record.Span
	for _, slice := range node.Timeline {
		if slice.Dropping {
			blind = append(blind, record.Span{First: slice.Start, Last: slice.End}.Widen(dropSlack))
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
	if all := t.total(); !node.Live && all.Answered+all.Refused == 0 && all.Retried*3 < all.Lost+all.Unseen {
		return nil
	}
	return t
}

func (t traffic) where(match func(*record.Path) bool) traffic {
	return slices.DeleteFunc(slices.Clone(t), func(p *record.Path) bool { return !match(p) })
}

func groupBy[K comparable](t traffic, key func(*record.Path) K) map[K]traffic {
	groups := map[K]traffic{}
	for _, p := range t {
		groups[key(p)] = append(groups[key(p)], p)
	}
	return groups
}

func clientOf(p *record.Path) int        { return p.Number }
func serverOf(p *record.Path) netip.Addr { return p.Server }
func askedOf(p *record.Path) netip.Addr  { return p.Asked }

func (t traffic) total() (sum record.Flow) {
	for _, p := range t {
		sum.Add(&p.Flow)
	}
	return sum
}

// answeredIn returns the paths that had an answer in a span.
func (t traffic) answeredIn(span record.Span) traffic {
	return t.where(func(p *record.Path) bool { return p.Answers.Overlaps(span) })
}

// within estimates the queries in a span that were answered, and those that were lost.
func (t traffic) within(span record.Span) (answered, lost float64) {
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

// An episode is a time in which queries were lost. Of its flow, only the losses are counted.
type episode struct {
	record.Flow
	paths traffic
	// until is when answers came again, or forever.
	until record.Instant
}

func (e *episode) serious() bool { return e.Lost >= minLostQueries && e.Lookups >= minLostLookups }

// reach returns the span from its first loss to when answers came again.
func (e *episode) reach() record.Span { return record.Span{First: e.Losses.First, Last: e.until} }

// add takes those of a path's losses that fall within a span.
func (e *episode) add(p *record.Path, within record.Span) {
	share := p.Losses.ShareIn(within)
	part := func(n uint64) uint64 { return uint64(math.Round(float64(n) * share)) }
	if part(p.Lost) > 0 {
		e.paths = append(e.paths, p)
		e.Add(&record.Flow{
			Lost: part(p.Lost), Refused: part(p.Refused), Lookups: part(p.Lookups), Retried: part(p.Retried), Recovered: part(p.Recovered), Port: p.Port,
			Losses: record.Span{First: max(p.Losses.First, within.First), Last: min(p.Losses.Last, within.Last)},
		})
	}
}

// outages returns the serious episodes in which nothing at all was answered, oldest first.
func (t traffic) outages() (found []*episode) {
	answers := t.where(func(p *record.Path) bool { return p.Answered > 0 })
	slices.SortFunc(answers, func(a, b *record.Path) int { return cmp.Compare(a.Answers.First, b.Answers.First) })
	gaps := []record.Span{{First: 1, Last: forever}}
	for _, p := range answers {
		if open := &gaps[len(gaps)-1]; p.Answers.First > open.First {
			open.Last = p.Answers.First - 1
			gaps = append(gaps, record.Span{First: p.Answers.Last + 1, Last: forever})
		} else {
			open.First = max(open.First, p.Answers.Last+1)
		}
	}

	episodes := make([]episode, len(gaps))
	for _, p := range t {
		i, _ := slices.BinarySearchFunc(gaps, p.Losses.First, func(gap record.Span, at record.Instant) int { return cmp.Compare(gap.Last, at) })
		for ; p.Lost > 0 && i < len(gaps) && gaps[i].First <= p.Losses.Last; i++ {
			episodes[i].add(p, gaps[i])
		}
	}
	for i := range episodes {
		if e := &episodes[i]; e.serious() {
			e.until, found = gaps[i].Last, append(found, e)
		}
	}
	return found
}

// bursts returns the serious episodes of loss, whatever was answered meanwhile, oldest
// first. One has ended once the witnesses have had answers for some time without a loss.
func (t traffic) bursts(witnesses traffic) (found []*episode) {
	losses := t.where(func(p *record.Path) bool { return p.Lost > 0 })
	slices.SortFunc(losses, func(a, b *record.Path) int { return cmp.Compare(a.Losses.First, b.Losses.First) })
	var e *episode
	for _, p := range losses {
		if e != nil && p.Losses.First.Sub(e.Losses.Last) > steady && witnesses.steadyIn(record.Span{First: e.Losses.Last, Last: p.Losses.First}) {
			e.until, e = e.Losses.Last, nil
		}
		if e == nil {
			e = &episode{until: forever}
			found = append(found, e)
		}
		e.add(p, p.Losses)
	}
	if e != nil && witnesses.steadyIn(record.Span{First: e.Losses.Last, Last: forever}) {
		e.until = e.Losses.Last
	}
	return slices.DeleteFunc(found, func(e *episode) bool { return !e.serious() })
}

// steadyIn reports whether, in a span that has no losses, answers came for too long and too often for that to be luck.
func (t traffic) steadyIn(span record.Span) bool {
	const enough = 2 * flakyShare
	answered, _ := t.within(span)
	return answered >= enough && len(t.answeredIn(record.Span{First: span.First.Add(steady), Last: span.Last})) > 0
}

// presentLoss returns the share of its latest queries that each server lost: those since
// its last answer if that is an outage, and otherwise those of its last minute on each node.
func presentLoss(set *record.Set) map[netip.Addr]float64 {
	answered, lost := map[netip.Addr]float64{}, map[netip.Addr]float64{}
	for _, node := range set.Nodes {
		for server, t := range groupBy(trafficOf(node), serverOf) {
			all := t.total()
			span := record.Span{First: max(all.Answers.Last, all.Losses.Last).Add(-time.Minute), Last: forever}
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
	for server, n := range lost {
		if n > 0 {
			lost[server] = n / (n + answered[server])
		}
	}
	return lost
}
