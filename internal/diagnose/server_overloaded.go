package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// serverOverloaded finds the servers that refuse or delay by their own doing.
func serverOverloaded(h *hops) []*cause { return append(h.refusingServers(), h.lateServers()...) }

// refusingServers tells a cap on forwarded queries from a policy, which refuses the same names every time.
func (h *hops) refusingServers() (found []*cause) {
	var sightings []*silence
	for _, v := range h.views {
		outside := v.clients.where(func(p *snapshot.Path) bool { return p.External })
		refusals := outside.acquit(func(p *snapshot.Path) bool { return p.Refused*2 <= p.Lost })
		for service, t := range groupBy(refusals, askedOf) {
			for _, e := range t.spells(t, flakyShare) {
				answered, _ := t.within(e.Losses)
				if answered > 0 && e.Recovered >= minLostLookups || h.waitsForUpstream(e) {
					sightings = append(sightings, &silence{episode: e, view: v, server: service, answered: uint64(answered)})
				}
			}
		}
	}
	for _, fault := range faultsBy(sightings, byServer) {
		sum := tallyOf(fault)
		replicas := sum.paths.addresses(serverOf)
		f := Finding{
			ID: "server-overloaded", Hop: AtServer, Severity: Critical,
			Summary: "the DNS servers refuse queries for outside names",
			Evidence: fmt.Sprintf("%s refused %s of %s queries for outside names without asking upstream: consistent with the forward plugin's max_concurrent.",
				h.describeAll(replicas), phrase.Number(sum.Refused), phrase.Number(sum.Lost+sum.Answered)),
			Fix:  "Set max_concurrent above the rate of forwarded queries times the upstream's latency, or add replicas.",
			Risk: "Each open query takes about 2 kB, so a higher cap can meet the memory limit.",
		}
		if h.waitsForUpstream(fault[0].episode) {
			f.Evidence += " A slow upstream keeps those places taken."
			f.Fix = "Cure the slow upstream first. " + f.Fix
		}
		found = append(found, &cause{Finding: f.about(fault[0].server).conclude(fault), explains: forwardedBy(replicas)})
	}
	return found
}

func (h *hops) waitsForUpstream(e *episode) bool {
	return slices.ContainsFunc(h.causes, func(c *cause) bool {
		return c.ID == "upstream-slow" && c.seen.Overlaps(e.Losses) &&
			slices.ContainsFunc(e.paths, func(p *snapshot.Path) bool { return c.explains(&snapshot.Path{Route: p.Route}) })
	})
}

// lateServers judges on each server's own node, where neither the network nor an upstream is in the time.
func (h *hops) lateServers() (found []*cause) {
	const oneIn, longerThanABurst = 4, 5 * time.Second
	var sightings []*silence
	for _, v := range h.views {
		forwarders := v.forwarded.addresses(forwarderOf)
		// A server that is never seen to forward may do so over TLS.
		own := v.served.where(func(p *snapshot.Path) bool { return !p.External || slices.Contains(forwarders, p.Server) })
		for server, t := range groupBy(own.lateness(), serverOf) {
			for _, e := range t.spells(t, oneIn) {
				if e.Losses.Duration() >= longerThanABurst {
					sightings = append(sightings, &silence{episode: e, view: v, server: server})
				}
			}
		}
	}
	for _, fault := range together(sightings) {
		replicas := tallyOf(fault).paths.addresses(serverOf)
		var sum snapshot.Flow
		for _, s := range fault {
			sum.Add(new(s.view.served.where(func(p *snapshot.Path) bool {
				return p.Server == s.server && p.Answers.Union(p.Losses).Overlaps(s.Losses)
			}).total()))
		}
		f := Finding{
			ID: "server-overloaded", Hop: AtServer, Severity: Warning, Subject: joinAddrs(replicas),
			Summary: "replies are late in the server at " + listAddrs(replicas),
			Evidence: fmt.Sprintf("%s took %s on average for %s, measured on %s and without any wait for an upstream.", h.describeAll(replicas),
				phrase.Duration((sum.Wait-sum.UpstreamWait)/time.Duration(max(1, sum.Answered))), phrase.Count(sum.Answered, "query"), phrase.List(nodeNames(fault))),
			Fix:  "Remove the DNS pods' CPU limit and raise their request, or add replicas. container_cpu_cfs_throttled_periods_total shows whether a limit holds them back.",
			Risk: "Restarting a replica moves its load to the others, which may be near their limit too.",
		}
		if sum.Lost*flakyShare >= sum.Lost+sum.Answered {
			f.Severity = Critical
			f.Evidence += fmt.Sprintf(" Another %s got no answer.", phrase.Number(sum.Lost))
		}
		f.Evidence += " That is consistent with a lack of CPU."
		found = append(found, &cause{
			Finding:  f.about(replicas[0]).conclude(fault),
			explains: func(p *snapshot.Path) bool { return slices.Contains(replicas, p.Server) },
		})
	}
	return found
}
