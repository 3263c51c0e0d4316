package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
)

// This file tells the end of a workload's trouble from a lull in it.

// endIfOver heals a finding once every pod that suffered from it has recovered.
// The harm turns the workload's traffic into that whose losses are the finding's.
//
// A note stays as it is: a verdict recalls the faults that are over, and it was none.
func (s *subject) endIfOver(f Finding, harm func(traffic) traffic) Finding {
	if f.Severity == Info {
		return f
	}
	// An earlier fault says nothing about this one's lulls.
	sinceItBegan := func(p *snapshot.Path) bool { return max(p.Answers.Last, p.Losses.Last) >= f.seen.First }
	var victims traffic
	for _, v := range s.hops.views {
		for _, own := range groupBy(v.pathsOf(s.Ref).where(sinceItBegan), clientOf) {
			if t := harm(own); t.total().Lost > 0 {
				if victims = append(victims, t...); !t.recovered(f.seen.Last) {
					return f
				}
			}
		}
	}
	// A fault that strikes each pod once shows its lulls only in all of them together.
	if len(victims) > 0 && victims.recovered(f.seen.Last) {
		f.heal(" It has stopped since.")
	}
	return f
}

// recovered reports whether answers have come too often for luck since the last loss
// and some later time, and for twice as long as they ever did between two losses.
func (t traffic) recovered(since snapshot.Instant) bool {
	sum := t.total()
	since = max(since, sum.Losses.Last)
	during, _ := t.within(sum.Losses.Widen(time.Second))
	after, _ := t.within(snapshot.Span{First: since, Last: forever})
	return sum.Answers.Last.Sub(since) >= max(steady, 2*t.longestLull()) && beyondLuck(after, during/(during+float64(sum.Lost)))
}

// beyondLuck reports whether so many answers without a loss rule out a fault that lets only some share through.
func beyondLuck(answered, share float64) bool {
	const luck, least = 0.01, 4
	return answered >= least && math.Pow(share, answered/2) < luck // A and AAAA share their fate
}

// longestLull returns the longest time between two losses.
func (t traffic) longestLull() (longest time.Duration) {
	lossy := t.where(func(p *snapshot.Path) bool { return p.Lost > 0 })
	slices.SortFunc(lossy, func(a, b *snapshot.Path) int { return cmp.Compare(a.Losses.First, b.Losses.First) })
	latest := lossy[0].Losses.Last
	for _, p := range lossy[1:] {
		longest, latest = max(longest, p.Losses.First.Sub(latest)), max(latest, p.Losses.Last)
	}
	return longest
}
