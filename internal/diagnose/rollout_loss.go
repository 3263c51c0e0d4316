package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

const (
	// handover is how long a node may send to a replica that has stopped: a few seconds for kube-proxy, and a client's retries from the same port.
	handover = 20 * time.Second
	// resolverTimeout is the default of resolv.conf(5).
	resolverTimeout = 5 * time.Second
)

// rolloutLoss finds replicas that stopped answering a moment before the nodes stopped sending to them.
func rolloutLoss(h *hops) (found []*cause) {
	var sightings []*silence
	for _, v := range h.views {
		for replica, t := range groupBy(v.clients.where(func(p *snapshot.Path) bool { return p.Server != p.Asked }), serverOf) {
			if e := t.lastLosses(); e != nil && h.hasLeft(v, replica, t.total(), e) {
				sightings = append(sightings, &silence{episode: e, view: v, server: replica, asked: t[0].Asked})
			}
		}
	}
	for _, fault := range faultsBy(sightings, func(s *silence) netip.Addr { return s.asked }) {
		service, sum := fault[0].asked, tallyOf(fault)
		replicas := sum.paths.addresses(serverOf)
		f := Finding{
			ID: "rollout-loss", Hop: AtServer, Severity: Warning, Subject: service.String(), momentary: true,
			Summary: "queries were lost as a replica left",
			Evidence: fmt.Sprintf("%s to %s went unanswered just after its last answer, until the nodes stopped sending there: consistent with a replica that exits before it has left the Service.",
				phrase.Count(sum.Lost, "query"), h.describeAll(replicas)),
			Fix:  "Add lameduck 5s to the health plugin in the Corefile, so that a replica goes on answering while it is taken out.",
			Risk: "Replacing a replica is what causes this. The change itself takes a reload or one more rollout.",
		}
		if sum.Lookups < minLostLookups-1 {
			f.Severity = Info
		}
		found = append(found, &cause{
			Finding: f.about(replicas[0]).conclude(fault),
			// A query for a pod that has gone from this node is not seen translated.
			explains: func(p *snapshot.Path) bool { return p.Server == service || slices.Contains(replicas, p.Server) },
		})
	}
	return found
}

// hasLeft reports whether the losses after a replica's last answer are those of its leaving.
func (h *hops) hasLeft(v *view, replica netip.Addr, all snapshot.Flow, e *episode) bool {
	service := e.paths[0].Asked
	_, known := h.cluster.readyEndpoints(service)
	stillAsked := all.Unseen > 0
	if v.Live {
		// The objects say at once that it has left. Without them, that takes time to show.
		stillAsked = !known && (stillAsked || v.End.Sub(e.Losses.Last.Time()) < handover+2*resolverTimeout)
	}
	if all.Answered == 0 || e.Losses.Duration() > handover || stillAsked || h.cluster.isEndpoint(service, replica) {
		return false
	}
	// That it gets no more queries has to show in others getting them.
	since := e.Losses.Last
	if known {
		since = max(e.Losses.First, since.Add(-resolverTimeout))
	}
	answered, _ := v.clients.where(func(p *snapshot.Path) bool { return p.Asked == service }).within(snapshot.Span{First: since, Last: forever})
	return answered >= minLostQueries
}
