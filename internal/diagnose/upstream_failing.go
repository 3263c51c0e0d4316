package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// upstreamFailing judges the losses on the upstream leg. It also finds upstream-rate-limit, and an upstream's aaaa-mismatch.
func upstreamFailing(h *hops) (found []*cause) {
	var general []*silence
	zonal := map[string][]*silence{}
	for _, v := range h.views {
		for upstream, t := range groupBy(v.forwarded, serverOf) {
			rest := t
			for zone, own := range groupBy(t, zoneOf) {
				for _, e := range own.outages() {
					if zone != "" && isZonal(e, t) {
						zonal[zone] = append(zonal[zone], &silence{episode: e, view: v, server: upstream})
						rest = rest.acquit(func(p *snapshot.Path) bool { return slices.Contains(e.paths, p) })
					}
				}
			}
			for _, e := range rest.spells(rest, flakyShare) {
				answered, _ := rest.within(e.Losses)
				general = append(general, &silence{episode: e.endedBy(rest.outages()), view: v, server: upstream, answered: uint64(answered)})
			}
		}
	}

	for _, fault := range faultsBy(withoutRelays(general), byServer) {
		found = append(found, h.failingUpstream(fault))
	}
	// An upstream that loses much of everything loses a run of one zone's queries now and then.
	badLuck := func(s *silence) bool {
		return slices.ContainsFunc(general, func(o *silence) bool { return o.server == s.server && o.touches(s.Losses) && o.Lost > 4*s.Lost })
	}
	for _, zone := range slices.Sorted(maps.Keys(zonal)) {
		for _, fault := range faultsBy(slices.DeleteFunc(withoutRelays(zonal[zone]), badLuck), byServer) {
			found = append(found, h.failingZone(zone, fault))
		}
	}
	return found
}

// isZonal reports whether an upstream answered for other zones while it failed one.
func isZonal(e *episode, upstream traffic) bool {
	// A zone's answers are kept apart only once a loss is known, and a timeout takes seconds to be.
	const longEnough = 10 * time.Second
	proven := (e.Failed+e.Refused)*2 > e.Lost || e.Losses.Duration() > longEnough
	return proven && len(upstream.answeredIn(e.Losses)) > 0
}

// withoutRelays drops the sightings of an upstream that only passes on the trouble of its own, as cluster DNS does to a node cache.
func withoutRelays(sightings []*silence) []*silence {
	return slices.DeleteFunc(slices.Clone(sightings), func(s *silence) bool {
		return slices.ContainsFunc(sightings, func(o *silence) bool {
			return o.server != s.server && o.touches(s.Losses) && slices.Contains(o.paths.addresses(forwarderOf), s.server)
		})
	})
}

// forwardedBy returns a test for the queries that some servers had to forward.
func forwardedBy(forwarders []netip.Addr) func(*snapshot.Path) bool {
	return func(p *snapshot.Path) bool { return p.External && slices.Contains(forwarders, p.Server) }
}

// clientsFailed reports whether the servers that saw a fault left their own clients without answers meanwhile.
func clientsFailed(fault []*silence) bool {
	var failures uint64
	for _, s := range fault {
		for _, p := range slices.Concat(s.view.served, s.view.clients).where(forwardedBy(s.paths.addresses(forwarderOf))) {
			if troubleOf(p).Overlaps(s.Losses.Widen(time.Second)) {
				// A server refuses by itself too, at a cap or by a rule.
				if failures += p.Failed + p.Lost; s.Refused*2 <= s.Lost {
					failures -= p.Refused
				}
			}
		}
	}
	return failures >= minLostQueries
}

func (h *hops) failingUpstream(fault []*silence) *cause {
	upstream, sum := fault[0].server, tallyOf(fault)
	forwarders, zones := sum.paths.addresses(forwarderOf), groupBy(sum.paths, zoneOf)
	f := Finding{
		ID: "upstream-failing", Hop: AtUpstream, Severity: Warning,
		Summary:  "the upstream " + upstream.String() + " fails",
		Evidence: fmt.Sprintf("The upstream %s %s from %s.", h.cluster.describe(upstream), fateOf(&sum.Flow), h.describeAll(forwarders)),
		Fix:      fmt.Sprintf("Repair %s or the path to it from %s.", upstream, phrase.List(nodeNames(fault))),
		Risk:     "Restarting the replicas cures nothing, and empties their caches. A public resolver in its place does not know private zones.",
	}
	// One domain's servers can fail with a healthy upstream. A second zone, or a health check, rules that out.
	_, unzoned := zones[""]
	if clientsFailed(fault) && (unzoned || len(zones) > 1) {
		f.Severity = Critical
	}
	delete(zones, "")
	if zone := snapshot.Known(slices.Max(append(slices.Collect(maps.Keys(zones)), ""))); len(zones) == 1 && zone != "" {
		f.Evidence += " Those for clients were all under " + zone + "."
	}

	if others := h.otherUpstreams(fault, forwarders); len(others) > 0 {
		f.Evidence += fmt.Sprintf(" %s answered meanwhile.", h.describeAll(others))
		f.Fix = strings.TrimSuffix(f.Fix, ".") + ", or take it out of the forward plugin's list."
	}
	if h.cluster.isStale(upstream) {
		f.Evidence += " That address is near those of Services, but none has it now."
		f.Fix = fmt.Sprintf("Replace %s in the Corefile with the present address of that zone's server, or remove the zone.", upstream)
	}
	if sum.Unconnected*2 > sum.Lost {
		f.Fix = fmt.Sprintf("Open TCP port 53 from %s to %s, or drop force_tcp for that zone.", phrase.List(nodeNames(fault)), upstream)
	}
	acquittal := " The servers that forward to it are not at fault."
	if failsOnlyAAAA(&sum.Flow) {
		f = h.upstreamWithoutAAAA(upstream, &sum.Flow)
	} else if rate, limited := rateLimit(h, fault); limited {
		f = h.limitedUpstream(fault, rate)
	} else if spared := h.sparedForwarders(fault, forwarders); len(spared) > 0 && sum.Unconnected == 0 {
		f.Summary = fmt.Sprintf("the upstream %s fails only for %s", upstream, listAddrs(forwarders))
		f.Fix = fmt.Sprintf("Check the way from %s to %s: policies, firewalls, address translation, and the upstream's access rules.", listAddrs(forwarders), upstream)
		f.Risk = "Replacing the upstream cures nothing. A replica that is moved may only escape the fault."
		acquittal = fmt.Sprintf(" It answered all from %s meanwhile.", h.describeAll(spared))
	}
	f.Evidence += acquittal
	return &cause{Finding: f.about(upstream).conclude(fault), explains: forwardedBy(forwarders)}
}

func (h *hops) failingZone(zone string, fault []*silence) *cause {
	upstream, sum := fault[0].server, tallyOf(fault)
	forwarders, shown := sum.paths.addresses(forwarderOf), cmp.Or(snapshot.Known(zone), "one zone")
	f := Finding{
		ID: "upstream-failing", Hop: AtUpstream, Severity: Warning, Subject: upstream.String() + " " + shown,
		Summary: fmt.Sprintf("%s fails at the upstream %s", shown, upstream),
		Evidence: fmt.Sprintf("The upstream %s %s from %s, all for %s. It answered for other names meanwhile: consistent with a fault in that zone's own servers.",
			h.cluster.describe(upstream), fateOf(&sum.Flow), h.describeAll(forwarders), shown),
		Fix:  fmt.Sprintf("Repair the servers for %s, or the upstream's way to them.", shown),
		Risk: "Replacing the upstream or the replicas changes nothing if the zone is broken for everyone.",
	}
	return &cause{Finding: f.about(upstream).conclude(fault), explains: forwardedBy(forwarders), zone: shown}
}

// fateOf says what an address did to the queries that were forwarded to it.
func fateOf(sum *snapshot.Flow) string {
	queries := phrase.Count(sum.Lost, "forwarded query")
	if sum.Answered > 0 {
		queries = fmt.Sprintf("%s of %s forwarded queries", phrase.Number(sum.Lost), phrase.Number(sum.Lost+sum.Answered))
	}
	switch half := sum.Lost / 2; {
	case sum.Unconnected > half:
		return "did not accept " + phrase.Count(sum.Unconnected, "TCP connection")
	case sum.Failed > half:
		return "gave SERVFAIL for " + queries
	case sum.Refused > half:
		return "refused " + queries
	case sum.Rejected+sum.Barred > 0:
		return "rejected, with ICMP or by silence, " + queries
	}
	return "did not answer " + queries
}

// sparedForwarders returns the other servers that the upstream answered all through a fault, too often for that to be luck.
func (h *hops) sparedForwarders(fault []*silence, victims []netip.Addr) []netip.Addr {
	worst := slices.MaxFunc(fault, func(a, b *silence) int { return cmp.Compare(a.Lost, b.Lost) })
	var others traffic
	for _, v := range h.views {
		others = append(others, v.forwarded.where(func(p *snapshot.Path) bool { return p.Server == worst.server && !slices.Contains(victims, p.Forwarder) })...)
	}
	// A loss at any time rules them out: with clocks that differ, answers from before the same fault could pass for an alibi.
	if answered, _ := others.within(worst.core()); others.total().Lost > 0 || !worst.spares(answered) {
		return nil
	}
	return others.answeredIn(worst.core()).addresses(forwarderOf)
}

// otherUpstreams returns those that answered the same servers during a fault.
func (h *hops) otherUpstreams(fault []*silence, forwarders []netip.Addr) []netip.Addr {
	var answering traffic
	for _, s := range fault {
		answering = append(answering, s.view.forwarded.answeredIn(s.reach()).where(func(p *snapshot.Path) bool {
			return p.Server != s.server && p.External && slices.Contains(forwarders, p.Forwarder)
		})...)
	}
	return answering.addresses(serverOf)
}

// unseenUpstream blames what lies behind a server that loses outside names and answers its own, where its node's view is missing.
func unseenUpstream(h *hops) (found []*cause) {
	const enough = 4
	behind := h.takeSilences(func(s *silence) bool {
		inside := s.view.clients.where(func(p *snapshot.Path) bool { return p.Server == s.server && !p.External })
		answered, lost := inside.within(s.Losses)
		return !s.blocked && answered >= enough && lost == 0 && !slices.ContainsFunc(s.paths, func(p *snapshot.Path) bool { return !p.External })
	})
	for _, fault := range together(behind) {
		sum := tallyOf(fault)
		f := Finding{
			ID: "upstream-failing", Hop: AtUpstream, Severity: Critical, Subject: "behind " + fault[0].asked.String(), Server: fault[0].asked.String(),
			Summary: "outside names are lost behind " + fault[0].asked.String(),
			Evidence: fmt.Sprintf("%s lost %s for outside names, and answered all for the cluster's own: consistent with a fault in the upstream, which is not in view.",
				h.describeAll(sum.paths.addresses(serverOf)), phrase.Count(sum.Lost, "query")),
			Fix:  "Look at what the servers forward: dnsprobe report -A, or a capture on their nodes, names the upstream.",
			Risk: "Restarting the replicas cures nothing, and empties their caches.",
		}
		found = append(found, &cause{Finding: f.conclude(fault)})
	}
	return found
}

// failingUpstreamOf returns an upstream that has given errors for names under a suffix, if one was seen to.
func (h *hops) failingUpstreamOf(suffix string) netip.Addr {
	for _, v := range h.views {
		for _, p := range v.forwarded {
			if p.Failed+p.Refused > 0 && p.Zone != "" && snapshot.Known(p.Zone) == cmp.Or(tally.Domain(suffix), suffix) {
				return p.Server
			}
		}
	}
	return netip.Addr{}
}
