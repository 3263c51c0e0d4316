package hops

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// This file has the labels for what lies behind cluster DNS.

const restartRisk = "Restarting the replicas cures nothing, and empties their caches."

// circles reports whether a server forwarded to a Service of which it is a replica. A proxy on the node is known by the address that it stands in for.
func (a *Account) circles(r row) bool {
	from := r.forwarder()
	return from != r.Asked && (slices.Contains(a.replicas[r.Asked], from) || a.cluster.IsEndpoint(r.Asked, from))
}

func forwardingLoop(f *fault) *label {
	if !f.external || !f.rows.mostly(f.circles) {
		return nil
	}
	service := chiefAddrs(f.rows.where(f.circles), row.asked)
	return about(service, finding.Finding{
		ID: "forwarding-loop", Hop: finding.AtServer,
		Summary: "cluster DNS forwards to itself, at " + service[0].String(),
		Evidence: fmt.Sprintf("Cluster DNS forwards to its own address, %s. %s from %s went round until they were refused or timed out.",
			f.describeAll(service), f.events(), f.describeAll(chiefAddrs(f.rows, row.forwarder))),
		Fix: "Point the forward plugin at a resolver outside the cluster. If it reads /etc/resolv.conf, give the DNS pods " +
			"dnsPolicy: Default, and kubelet a resolvConf that names a real upstream.",
		Risk: "More memory or a higher max_concurrent only makes the storm larger, and removing the loop plugin hides it.",
	})
}

// upstreams returns those of a fault, and words for them.
func (f *fault) upstreams() (addrs []netip.Addr, brief string) {
	addrs = chiefAddrs(f.rows, row.server)
	return addrs, phrase.Either(len(addrs) == 1, "the upstream ", "the upstreams ") + phrase.List(plain(addrs))
}

// verb agrees with some addresses.
func verb(addrs []netip.Addr, plural string) string {
	switch {
	case len(addrs) > 1:
		return plural
	case plural == "do":
		return "does"
	}
	return plural + "s"
}

// fate says what was done to a fault's queries, and by whom they were sent.
func (f *fault) fate() string {
	did := "did not answer "
	switch {
	case f.rows.mostly(showing(ledger.Unconnected)):
		return "did not accept " + phrase.Count(f.rows.count(), "TCP connection")
	case f.rows.mostly(row.late):
		return fmt.Sprintf("took %s on average for %s", phrase.Duration(f.rows.where(row.late).meanWait()), f.events())
	case f.rows.mostly(row.errs):
		did = "gave " + f.rcode() + " for "
	case slices.ContainsFunc(f.rows, row.icmp):
		did = "rejected, with ICMP or by silence, "
	}
	return did + f.events()
}

// rcode returns the name of a fault's commonest error.
func (f *fault) rcode() string {
	code := ranked(f.rows.where(row.errs), func(r row) uint8 { return r.Rcode })[0]
	return cmp.Or(dns.RcodeToString[int(code)], fmt.Sprint("error ", code))
}

func (f *fault) oneZone() bool {
	zones := chief(f.rows.where(not(having(ledger.Probe))), row.zone)
	return len(zones) == 1 && zones[0] != ""
}

// zoneNames lists the zones of a fault's queries.
func (f *fault) zoneNames() string {
	return cmp.Or(phrase.List(chiefNames(f.rows, func(r row) string { return snapshot.Known(r.Zone) })), "some zones")
}

func (f *fault) upstreamEvidence() string {
	addrs, _ := f.upstreams()
	return fmt.Sprintf("%s %s %s%s from %s.", phrase.Either(len(addrs) == 1, "The upstream", "The upstreams"), f.describeAll(addrs), f.fate(), f.share(), f.describeAll(chiefAddrs(f.rows, row.forwarder)))
}

func upstreamWithoutAAAA(f *fault) *label {
	if !f.external || !f.Slice.By(dimType) || !f.rows.mostly(having(ledger.AAAA)) || f.rows.mostly(row.late) {
		return nil
	}
	addrs, upstream := f.upstreams()
	return about(addrs, finding.Finding{
		ID: "aaaa-mismatch", Hop: finding.AtUpstream, Severity: finding.Warning,
		Summary:  fmt.Sprintf("%s %s AAAA queries", upstream, verb(addrs, "fail")),
		Evidence: f.upstreamEvidence() + " All of those were for AAAA, and A was answered. musl fails such a lookup, and others wait for it.",
		Fix:      "Make the upstream, or a firewall before it, answer AAAA. Until then, CoreDNS's template plugin can answer those with NODATA.",
		Risk:     "NODATA for all AAAA queries must be undone before IPv6 is enabled. NXDOMAIN for them breaks lookups too.",
	})
}

// cutOffFromUpstream: the upstream answers other servers, so the fault is on the way to it.
func cutOffFromUpstream(f *fault) *label {
	if !f.external || !f.Slice.By(dimNode, dimForwarder) || f.Slice.By(dimZone) || f.rows.mostly(row.errs) || f.rows.mostly(row.late) {
		return nil
	}
	addrs, upstream := f.upstreams()
	spared := f.forwarded.good.during(f.Span).where(among(addrs, row.server), not(among(chief(f.rows, row.client), row.client)))
	if len(spared) == 0 {
		return nil
	}
	nodes := phrase.List(f.nodes())
	return &label{places: f.nodes(), Finding: finding.Finding{
		ID: "path-loss", Hop: finding.OnPath,
		Summary:  fmt.Sprintf("queries from %s to %s are lost%s", nodes, upstream, f.share()),
		Evidence: fmt.Sprintf("%s It answered %s meanwhile.", f.upstreamEvidence(), f.describeAll(chiefAddrs(spared, row.forwarder))),
		Fix:      fmt.Sprintf("Check the way from %s to %s: the node's link, policies, firewalls, address translation, and the upstream's access rules.", nodes, phrase.List(plain(addrs))),
		Risk:     "Replacing the upstream cures nothing. A replica that is moved may only escape the fault.",
	}}
}

func upstreamSlow(f *fault) *label {
	if !f.external || !f.rows.mostly(row.late) {
		return nil
	}
	addrs, upstream := f.upstreams()
	mean := phrase.Duration(f.rows.meanWait())
	l := about(addrs, finding.Finding{
		ID: "upstream-slow", Hop: finding.AtUpstream,
		Summary:  fmt.Sprintf("%s %s %s%s", upstream, verb(addrs, "take"), mean, f.share()),
		Evidence: f.upstreamEvidence() + " The servers that forward to it are only waiting.",
		Fix:      fmt.Sprintf("Repair %s or the path to it, or forward to a nearer resolver. Until then, a longer cache, with prefetch, hides it for names that repeat.", phrase.List(plain(addrs))),
		Risk:     "More replicas or more CPU for them change nothing.",
	})
	if f.Slice.By(dimZone) {
		l.places, l.Summary = []string{f.zoneNames()}, fmt.Sprintf("%s takes %s at %s", f.zoneNames(), mean, upstream)
		l.Evidence += fmt.Sprintf(" All were for %s, and other names were prompt.", f.zoneNames())
		l.Fix = fmt.Sprintf("Repair the servers for %s. Until then, a longer cache, with prefetch, hides it for names that repeat.", f.zoneNames())
	}
	if impatient := f.victims.where(having(ledger.GaveUp), row.harms); impatient.count()*2 > f.victims.where(row.harms).count() {
		who, _ := (&fault{victims: impatient}).whom()
		l.Evidence += " Lookups of " + who + " fail, since their timeout ends before the answer comes."
		l.Next = fmt.Sprintf("raise the timeout of %s above %s, or speed that answer up", who, mean)
		l.Fix += " Raise the timeout in the dnsConfig of " + who + " above " + mean + "."
	}
	return l
}

func upstreamFailing(f *fault) *label {
	if !f.external {
		return nil
	}
	addrs, upstream := f.upstreams()
	list, nodes := phrase.List(plain(addrs)), phrase.List(f.nodes())
	l := about(addrs, finding.Finding{
		ID: "upstream-failing", Hop: finding.AtUpstream,
		Summary:  fmt.Sprintf("%s %s", upstream, verb(addrs, "fail")),
		Evidence: f.upstreamEvidence(),
		Fix:      fmt.Sprintf("Repair %s or the path to it from %s.", list, nodes),
		Risk:     restartRisk + " A public resolver in its place does not know private zones.",
	})
	if f.rows.mostly(row.errs) {
		l.Summary = fmt.Sprintf("%s %s %s", upstream, verb(addrs, "answer"), f.rcode())
	} else if f.share() != "" {
		l.Summary = fmt.Sprintf("%s %s queries%s", upstream, verb(addrs, "lose"), f.share())
	}
	answering := f.forwarded.good.during(f.Span).where(row.outside, among(chief(f.rows, row.forwarder), row.forwarder))
	own, others := answering.split(among(addrs, row.server))
	// One domain's servers can fail with a healthy upstream, and one that is asked for nothing else cannot be told from its domain.
	// A second zone rules that out, and so does a health check that fails.
	if f.oneZone() || f.Slice.By(dimZone) {
		l.Evidence += " Those for clients were all under " + f.zoneNames() + "."
		if len(others) > 0 || !slices.ContainsFunc(f.rows, having(ledger.Probe)) {
			l.Severity = finding.Warning
		}
	}
	switch {
	case f.Slice.By(dimZone) && len(own) > 0:
		l.places, l.Subject = chiefNames(f.rows, row.zone), list+" "+f.zoneNames()
		l.Summary = fmt.Sprintf("%s fails at %s", f.zoneNames(), upstream)
		l.Evidence += " It answered for other names meanwhile: consistent with a fault in that zone's own servers."
		l.Fix = fmt.Sprintf("Repair the servers for %s, or the upstream's way to them.", f.zoneNames())
		l.Risk = "Replacing the upstream or the replicas changes nothing if the zone is broken for everyone."
		return l
	case f.rows.mostly(showing(ledger.Unconnected)):
		l.Fix = fmt.Sprintf("Open TCP port 53 from %s to %s, or drop force_tcp for that zone.", nodes, list)
	case f.cluster.IsStale(addrs[0]):
		l.Evidence += " That address is near those of Services, but none has it now."
		l.Fix = fmt.Sprintf("Replace %s in the Corefile with the present address of that zone's server, or remove the zone.", list)
	case len(others) > 0 && f.Slice.By(dimServer):
		l.Evidence += fmt.Sprintf(" %s answered meanwhile.", f.describeAll(chiefAddrs(others, row.server)))
		l.Fix = fmt.Sprintf("Repair %s, or take it out of the forward plugin's list.", list)
	}
	l.Evidence += " The servers that forward to it are not at fault."
	return l
}

// unseenUpstream blames what lies behind a server that fails outside names and answers others, where its forwarding is not in view.
func unseenUpstream(f *fault) *label {
	if !f.Slice.By(dimOutside, dimZone) || !f.rows.nearlyAll(row.outside) || f.rows.mostly(f.untranslatedAndStuck) || f.seesForwarding() || f.byName() {
		return nil
	}
	asked := chiefAddrs(f.rows, row.asked)
	zonal := f.Slice.By(dimZone) || f.oneZone()
	names, behind := phrase.Either(zonal, "names under "+f.zoneNames(), "outside names"), " behind "+f.briefly(asked)
	l := about(asked, finding.Finding{
		ID: "upstream-failing", Hop: finding.AtUpstream, Summary: names + " fail" + behind,
		Evidence: fmt.Sprintf("%s %s, all for %s, and answered others: consistent with a fault in the upstream, which is not in view.",
			f.describeAll(chiefAddrs(f.rows, row.server)), f.fate(), names),
		Fix:  "See what the servers forward: dnsprobe report -A names the upstream, unless they reach it over TLS. Their logs do too.",
		Risk: restartRisk,
	})
	if f.rows.mostly(row.late) {
		l.ID, l.Summary = "upstream-slow", names+" are slow"+behind
	}
	if l.places = []string{names + behind}; zonal {
		l.Severity = finding.Warning
	}
	return l
}

// seesForwarding reports whether the servers of a fault were ever seen to ask an upstream.
func (f *fault) seesForwarding() bool {
	servers := f.relays()
	sent := func(r row) bool { return servers[relay{node: r.node, server: r.forwarder()}] }
	return slices.ContainsFunc(f.forwarded.good, sent) || slices.ContainsFunc(f.forwarded.bad, sent)
}
