package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A load is one node's queries to an upstream in one slice.
type load struct {
	span           snapshot.Span
	answered, lost float64
}

func (l load) rate() float64 { return l.answered / l.span.Duration().Seconds() }

// loads leaves out the slices in which some queries are still open.
func (s *silence) loads() (loads []load) {
	for _, slice := range s.view.Timeline {
		var sum snapshot.Flow
		for i := range slice.Paths {
			if p := &slice.Paths[i]; p.Leg == snapshot.UpstreamLeg && p.Server == s.server {
				sum.Add(&p.Flow)
			}
		}
		if sum.Answered > 0 && sum.Unseen == 0 {
			loads = append(loads, load{snapshot.Span{First: slice.Start, Last: slice.End}, float64(sum.Answered), float64(sum.Lost)})
		}
	}
	return loads
}

// rateLimit returns the answers a second at which an upstream levels off for one node, if that explains its losses.
//
// Random loss under a steady load levels off too. But then the answers scatter, and a lower rate loses its share as well.
func rateLimit(h *hops, fault []*silence) (rate float64, limited bool) {
	const minSlices, minRate, tolerance = 2, 5, 0.2
	worst := slices.MaxFunc(fault, func(a, b *silence) int { return cmp.Compare(a.Lost, b.Lost) })
	all := worst.loads()
	// The first and the last slice are only partly in the fault, and a limit lets a burst through at first.
	level := slices.DeleteFunc(slices.Clone(all), func(l load) bool {
		return l.lost == 0 || l.span.First <= worst.Losses.First || l.span.Last >= worst.Losses.Last
	})
	if len(level) < minSlices || worst.Failed*2 > worst.Lost {
		return 0, false
	}
	rate = slices.SortedFunc(slices.Values(level), func(a, b load) int { return cmp.Compare(a.rate(), b.rate()) })[len(level)/2].rate()

	var onLevel int
	var scatter, chance float64
	for _, l := range level {
		off := l.answered - rate*l.span.Duration().Seconds()
		if math.Abs(off) <= max(1, tolerance*l.answered) {
			onLevel++
			scatter, chance = scatter+off*off, chance+l.answered*l.lost/(l.answered+l.lost) // a binomial's variance
		}
	}
	exceeded := slices.ContainsFunc(all, func(l load) bool {
		return l.lost == 0 && l.rate() > (1+tolerance)*rate && l.span.Overlaps(worst.Losses.Widen(time.Minute)) && !l.span.Overlaps(worst.Losses.Widen(time.Second))
	})
	tooEven := onLevel > minSlices && scatter*4 < chance
	return rate, rate >= minRate && onLevel*4 >= len(level)*3 && !exceeded && (tooEven || sparedAtLowerRate(h, worst, rate))
}

// sparedAtLowerRate reports whether a node that asked the upstream less, during a fault, lost nothing.
func sparedAtLowerRate(h *hops, s *silence, rate float64) bool {
	return slices.ContainsFunc(h.views, func(v *view) bool {
		answered, lost := v.forwarded.where(func(p *snapshot.Path) bool { return p.Server == s.server }).within(s.Losses)
		return lost == 0 && answered < rate*s.Losses.Duration().Seconds() && s.spares(answered)
	})
}

func (h *hops) limitedUpstream(fault []*silence, rate float64) Finding {
	upstream, sum := fault[0].server, tallyOf(fault)
	forwarders := sum.paths.addresses(forwarderOf)
	f := Finding{
		ID: "upstream-rate-limit", Hop: AtUpstream, Severity: Warning,
		Summary: fmt.Sprintf("the upstream %s stops at %.0f queries a second", upstream, rate),
		Evidence: fmt.Sprintf("The upstream %s answers about %.0f queries a second from %s, and drops the rest: %s of %s from %s. That is consistent with a rate limit.",
			h.cluster.describe(upstream), rate, phrase.List(nodeNames(fault)), phrase.Number(sum.Lost), phrase.Number(sum.Lost+sum.Answered), h.describeAll(forwarders)),
		Fix: "Forward less, by slowing that load or lowering its ndots. Or cache on each node, spread the replicas over more nodes, " +
			"or have the limit raised.",
		Risk: "More replicas on the same node share its allowance. Shorter timeouts add retries, which count against it.",
	}
	if clientsFailed(fault) {
		f.Severity = Critical
	}

	asked, total := map[workload.Ref]float64{}, 0.0
	for _, v := range h.views {
		for _, p := range v.clients.where(forwardedBy(forwarders)) {
			answered, lost := traffic{p}.within(sum.Losses)
			if total += answered + lost; p.Client != nil {
				asked[p.Client.Workload] += answered + lost
			}
		}
	}
	if refs := slices.SortedFunc(maps.Keys(asked), workload.Ref.Compare); len(refs) > 0 {
		top := slices.MaxFunc(refs, func(a, b workload.Ref) int { return cmp.Compare(asked[a], asked[b]) })
		f.Evidence += fmt.Sprintf(" %s sent %s of the queries for outside names that were seen.", top, phrase.Percent(asked[top], total))
	}
	return f
}
