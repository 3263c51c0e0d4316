package hops

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

func upstreamRateLimit(f *fault) *label {
	if !f.external || !f.rows.mostly(showing(ledger.Silence)) || f.Slice.By(dimZone, dimType) {
		return nil
	}
	rate, limited := f.levelsOff()
	if !limited {
		return nil
	}
	addrs, upstream := f.upstreams()
	l := about(addrs, finding.Finding{
		ID: "upstream-rate-limit", Hop: finding.AtUpstream,
		Summary: fmt.Sprintf("%s %s at %.0f queries a second", upstream, verb(addrs, "stop"), rate),
		Evidence: fmt.Sprintf("%s It answers about %.0f queries a second from %s, and drops the rest: consistent with a rate limit.",
			f.upstreamEvidence(), rate, phrase.List(f.nodes())),
		Fix: "Forward less, by slowing that load or lowering its ndots. Or cache on each node, spread the replicas over more nodes, " +
			"or have the limit raised.",
		Risk: "More replicas on the same node share its allowance. Shorter timeouts add retries, which count against it.",
	})
	if f.victims.mostly(func(r row) bool { return !r.late() }) || f.victims.where(func(r row) bool { return r.Effect == ledger.Failed }).count() >= minHurt {
		l.Severity = finding.Critical
	}
	if ref, share := f.heaviest(row.outside); share > 0 {
		l.Evidence += fmt.Sprintf(" %s sent %s of the queries for outside names that were seen.", ref, phrase.Percent(share, 1))
	}
	return l
}

// levelsOff returns the answers a second at which an upstream does, for the node that loses most.
//
// Random loss under a steady load levels off too. But then the answers scatter, and a node that asks less loses its share as well.
func (f *fault) levelsOff() (rate float64, limited bool) {
	const minSeconds, minRate, tolerance = 4, 5, 0.2
	worst := f.rows.where(among(ranked(f.rows, row.nodeName)[:1], row.nodeName), among(ranked(f.rows, row.server)[:1], row.server))
	if worst == nil {
		return 0, false
	}
	// The first and the last second are only partly in the fault, and a limit lets a burst through at first.
	span, upstream := worst.span().Widen(-time.Second), among(ranked(worst, row.server), row.server)
	var answers []float64
	first, last := worst.span().First.Second(), worst.span().Last.Second()
	for _, r := range f.seconds.where(upstream, among(ranked(worst, row.nodeName), row.nodeName)) {
		if r.First.Second() > first && r.Last.Second() < last {
			answers = append(answers, float64(r.Count))
		}
	}
	if len(answers) < minSeconds {
		return 0, false
	}
	slices.Sort(answers)
	rate = answers[len(answers)/2]
	var onLevel, scatter float64
	for _, n := range answers {
		if math.Abs(n-rate) <= max(1, tolerance*rate) {
			onLevel, scatter = onLevel+1, scatter+(n-rate)*(n-rate)
		}
	}
	lost := worst.in(span) / span.Duration().Seconds()
	tooEven := scatter*8 < onLevel*rate*lost/(rate+lost) // a binomial's variance
	others := f.forwarded.good.where(upstream, not(among(f.nodes(), row.nodeName)))
	spared := f.Slice.By(dimNode, dimForwarder) && others.in(span) < rate*span.Duration().Seconds()*float64(len(ranked(others, row.nodeName)))
	return rate, rate >= minRate && onLevel*4 >= float64(len(answers))*3 && (tooEven || spared && onLevel == float64(len(answers)) && lost > tolerance*rate)
}

// heaviest returns the workload that asked most during a fault, and its share of the steps that pass a test.
func (f *fault) heaviest(test func(row) bool) (ref workload.Ref, share float64) {
	load, total := map[workload.Ref]float64{}, 0.0
	for _, r := range slices.Concat(f.senders, f.clients.bad).where(test) {
		n := r.In(f.Span)
		if total += n; r.named() {
			if load[r.Sender.Workload] += n; load[r.Sender.Workload] > load[ref] {
				ref = r.Sender.Workload
			}
		}
	}
	return ref, load[ref] / max(1, total)
}
