package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// noDNSEndpoints finds a Service's address at which queries are not even translated, and kube-proxy or the objects say why.
func noDNSEndpoints(h *hops) (found []*cause) {
	var sightings []*silence
	for _, v := range h.views {
		for addr, t := range groupBy(v.clients, askedOf) {
			// Connection tracking can keep a few flows going, to replicas that are no endpoints any more.
			for _, e := range t.spells(t, 2) {
				untranslated := e.paths.where(func(p *snapshot.Path) bool { return p.Server == addr }).total()
				if untranslated.Lost*2 > e.Lost && sparesNoClient(e, t) && !h.servedElsewhere(addr, e) {
					sightings = append(sightings, &silence{episode: e.endedBy(t.outages()), view: v, server: addr})
				}
			}
		}
	}

	for _, fault := range faultsBy(sightings, byServer) {
		addr, sum := fault[0].server, tallyOf(fault)
		f := Finding{
			ID: "no-dns-endpoints", Hop: AtServer, Severity: Critical,
			Summary: "the DNS Service " + addr.String() + " has no ready endpoint",
			Evidence: fmt.Sprintf("%s from %s to %s went to no replica.",
				phrase.Count(sum.Lost, "query"), phrase.List(nodeNames(fault)), h.cluster.describe(addr)),
			Fix:  "Check that the DNS pods are ready, and that the Service's selector matches them: kubectl -n kube-system get pods,endpointslices -l k8s-app=kube-dns.",
			Risk: "Replacing a replica or deleting connection-tracking entries changes nothing while the Service selects no ready pod.",
		}.about(addr).conclude(fault)

		// Objects are of one moment, which may be after the fault.
		ready, known := h.cluster.readyEndpoints(addr)
		// kube-proxy and IPVS say that the port is unreachable. Any other error is about a route.
		rejected := sum.Stuck*2 > sum.Lost && (sum.Barred > 0 || sum.Rejected > sum.Unreachable && h.isService(addr))
		switch {
		case known && ready == 0 && (rejected || !f.healed):
			f.Evidence += " The Service has no ready endpoint."
		case rejected && (!known || f.healed || len(f.Affected) != 1):
			f.Evidence += " The nodes rejected them with ICMP, as kube-proxy does for a Service with no ready endpoint."
		default:
			continue
		}
		found = append(found, &cause{Finding: f, explains: func(p *snapshot.Path) bool { return p.Asked == addr }})
	}
	return found
}

func sparesNoClient(e *episode, t traffic) bool {
	victims := groupBy(e.paths, clientOf)
	return !slices.ContainsFunc(t.answeredIn(e.core()), func(p *snapshot.Path) bool { return victims[p.Number] == nil })
}

// servedElsewhere reports whether any node had answers through a Service all through an episode.
func (h *hops) servedElsewhere(service netip.Addr, e *episode) bool {
	return slices.ContainsFunc(h.views, func(v *view) bool {
		answered, lost := v.clients.where(func(p *snapshot.Path) bool { return p.Asked == service && p.Server != service }).within(e.core())
		_, untranslated := v.clients.where(func(p *snapshot.Path) bool { return p.Server == service }).within(e.Losses.Widen(steady))
		return answered >= minLostLookups && lost+untranslated == 0
	})
}

// isService reports whether the objects or a translation show an address to be a Service's.
func (h *hops) isService(addr netip.Addr) bool {
	return h.cluster.byAddr[addr] != nil || slices.ContainsFunc(h.views, func(v *view) bool {
		return slices.ContainsFunc(v.clients, func(p *snapshot.Path) bool { return p.Asked == addr && p.Server != addr })
	})
}
