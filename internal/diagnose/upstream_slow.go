package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// upstreamSlow finds the upstreams that are late with most of their answers. A healthy one is with some, for names that it has to look up.
func upstreamSlow(h *hops) (found []*cause) {
	const longerThanABurst = 2 * time.Second
	var sightings []*silence
	for _, v := range h.views {
		for upstream, t := range groupBy(v.forwarded.lateness(), serverOf) {
			for _, e := range t.spells(t, 2) {
				if e.Losses.Duration() >= longerThanABurst {
					sightings = append(sightings, &silence{episode: e, view: v, server: upstream})
				}
			}
		}
	}

	for _, fault := range faultsBy(withoutRelays(sightings), byServer) {
		upstream, forwarders := fault[0].server, tallyOf(fault).paths.addresses(forwarderOf)
		var own, served snapshot.Flow
		for _, s := range fault {
			own.Add(new(s.view.forwarded.answeredIn(s.Losses).where(func(p *snapshot.Path) bool { return p.Server == upstream }).total()))
			served.Add(new(s.view.served.answeredIn(s.Losses).where(func(p *snapshot.Path) bool { return slices.Contains(forwarders, p.Server) }).total()))
		}
		mean := own.Wait / time.Duration(max(1, own.Answered))
		f := Finding{
			ID: "upstream-slow", Hop: AtUpstream, Severity: Warning,
			Summary: fmt.Sprintf("the upstream %s takes %s", upstream, phrase.Duration(mean)),
			Evidence: fmt.Sprintf("The upstream %s took %s on average for %s from %s.", h.cluster.describe(upstream),
				phrase.Duration(mean), phrase.Count(own.Answered, "forwarded query"), h.describeAll(forwarders)),
			Fix:  fmt.Sprintf("Repair %s or the path to it, or forward to a nearer resolver. Until then, a longer cache, with prefetch, hides it for names that repeat.", upstream),
			Risk: "More replicas or more CPU for them change nothing: they are only waiting.",
		}
		if served.Wait > 0 {
			f.Evidence += fmt.Sprintf(" That is %s of all the time that those servers took.", phrase.Percent(min(own.Wait, served.UpstreamWait), served.Wait))
		}
		if clientsFailed(fault) {
			f.Severity = Critical
		}
		waited := forwardedBy(forwarders)
		found = append(found, &cause{
			Finding: f.about(upstream).conclude(fault),
			// Refusals are the server's own doing.
			explains: func(p *snapshot.Path) bool { return waited(p) && p.Refused == 0 },
		})
	}
	return found
}
