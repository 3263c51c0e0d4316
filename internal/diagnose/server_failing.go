package diagnose

import (
	"fmt"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// serverFailing finds the servers that give SERVFAIL for the cluster's own names, which they should answer from memory.
//
// Such an error can come from an upstream too: through an ExternalName Service, or through autopath.
// So no upstream may be known to fail then, and the names have to be several, and not outside ones.
func serverFailing(h *hops) (found []*cause) {
	const oneIn = 2
	var sightings []*silence
	for _, v := range h.views {
		if v.clients.total().Failed < minLostQueries {
			continue // as at nearly every scrape, which is spared a copy of the timeline
		}
		inside := v.clients.where(func(p *snapshot.Path) bool { return !p.External })
		for server, t := range groupBy(inside.failures(), serverOf) {
			for _, e := range t.spells(t, oneIn) {
				if !h.upstreamFailsIn(e.Losses) {
					answered, _ := t.within(e.Losses)
					sightings = append(sightings, &silence{episode: e.endedBy(t.outages()), view: v, server: server, answered: uint64(answered)})
				}
			}
		}
	}
	for _, fault := range together(sightings) {
		sum := tallyOf(fault)
		names, replicas := failedInside(h.tallies, sum.Losses.Widen(steady)), sum.paths.addresses(serverOf)
		if len(names) < noticeable {
			continue
		}
		f := Finding{
			ID: "server-failing", Hop: AtServer, Severity: Critical, Subject: joinAddrs(replicas),
			Summary: "cluster names get SERVFAIL from " + listAddrs(replicas),
			Evidence: fmt.Sprintf("%s gave SERVFAIL for %s of %s queries for the cluster's own names, and lookups of %s failed. "+
				"No upstream was seen to fail: consistent with a server that has not loaded the Services, or a fault in its Corefile.",
				h.describeAll(replicas), phrase.Number(sum.Lost), phrase.Number(sum.Lost+sum.Answered), phrase.List(names)),
			Fix:  "Check the DNS pods' logs for errors from the API server, and the Corefile's kubernetes plugin.",
			Risk: "A replica that is restarted while the API server is out of its reach answers no cluster name at all.",
		}
		found = append(found, &cause{
			Finding: f.about(replicas[0]).conclude(fault),
			explains: func(p *snapshot.Path) bool {
				return !p.External && p.Failed > p.Lost && slices.Contains(replicas, p.Server)
			},
		})
	}
	return found
}

// upstreamFailsIn goes by the causes so far, which are all about forwarding.
func (h *hops) upstreamFailsIn(span snapshot.Span) bool {
	return slices.ContainsFunc(h.causes, func(c *cause) bool {
		return (c.ID != "upstream-slow" || c.Severity == Critical) && c.during().Overlaps(span)
	})
}

// failedInside returns the names that do not look like outside ones, and whose lookups met errors at some time in a span.
func failedInside(tallies *tally.Summary, span snapshot.Span) (names []string) {
	for _, w := range tallies.Workloads {
		for _, n := range w.Names {
			if n.Outcome == analyze.Failed && !n.Folded && !n.Partial && n.Dangling == "" && !tally.IsComplete(n.Name) && spanOf(n).Overlaps(span) {
				names = append(names, n.Name)
			}
		}
	}
	return sortedSet(names)
}
