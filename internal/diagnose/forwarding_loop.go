package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// forwardingLoop finds servers that forward to a Service of which they are a replica.
func forwardingLoop(h *hops) (found []*cause) {
	type membership struct{ service, replica netip.Addr }
	members := map[membership]bool{}
	for _, v := range h.views {
		for _, p := range slices.Concat(v.clients, v.forwarded) {
			members[membership{p.Asked, p.Server}] = true
		}
	}
	circles := func(p *snapshot.Path) bool {
		// A proxy on the node is known by the address that it stands in for.
		return p.Forwarder != p.Asked && (members[membership{p.Asked, p.Forwarder}] || h.cluster.isEndpoint(p.Asked, p.Forwarder))
	}

	var sightings []*silence
	for _, v := range h.views {
		for service, t := range groupBy(v.forwarded.where(circles), askedOf) {
			// A replica's own lookups are answered. A question that circles never is.
			for _, e := range t.spells(t, 2) {
				sightings = append(sightings, &silence{episode: e, view: v, server: service})
			}
		}
	}
	for _, fault := range faultsBy(sightings, byServer) {
		service, sum := fault[0].server, tallyOf(fault)
		f := Finding{
			ID: "forwarding-loop", Hop: AtServer, Severity: Critical,
			Summary: "cluster DNS forwards to itself, at " + service.String(),
			Evidence: fmt.Sprintf("Cluster DNS forwards to its own address, %s. %s from %s went round until they were refused or timed out.",
				h.cluster.describe(service), phrase.Count(sum.Lost, "query"), h.describeAll(sum.paths.addresses(forwarderOf))),
			Fix: "Point the forward plugin at a resolver outside the cluster. If it reads /etc/resolv.conf, give the DNS pods " +
				"dnsPolicy: Default, and kubelet a resolvConf that names a real upstream.",
			Risk: "More memory or a higher max_concurrent only makes the storm larger, and removing the loop plugin hides it.",
		}
		found = append(found, &cause{
			Finding:  f.about(service).conclude(fault),
			explains: func(p *snapshot.Path) bool { return p.External && members[membership{service, p.Server}] },
		})
	}
	return found
}
