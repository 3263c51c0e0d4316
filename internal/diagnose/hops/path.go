package hops

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// This file has the labels for queries that do not reach their server.

// dnsBlocked: some pods get nothing from an address that serves their neighbours.
func dnsBlocked(f *fault) *label {
	if f.leg != f.clients || f.During.Rate() < 0.5 || !f.rows.mostly(row.lost) && !f.rows.mostly(refused) || f.rows.mostly(having(ledger.Recovered)) || !f.hasServedNeighbours() {
		return nil
	}
	// A socket can be pinned to a dead replica.
	servers := chiefAddrs(f.rows, row.server)
	if !f.rows.mostly(f.untranslated) && f.answered(f.clients.good).where(among(servers, row.server)).during(since(f.Span.First)) == nil {
		return nil
	}
	// A policy against some names spares the others. But a blocked pod's walks end at their first step, so it loses only cluster names.
	if f.Slice.By(dimOutside) && (f.rows.mostly(row.outside) || !f.rows.mostly(row.lost)) {
		return nil
	}
	who, places := f.whom()
	asked := f.briefly(chiefAddrs(f.rows, row.asked))
	pods := phrase.List(chiefNames(f.rows, func(r row) string { return describe(r.client()) }))
	l := &label{places: places, Finding: finding.Finding{
		ID: "dns-blocked", Hop: finding.OnPath, Severity: finding.Critical, OfWorkloads: true,
		Summary: who + " cannot reach " + asked,
		Evidence: fmt.Sprintf("%s from %s to %s %s, and that address served other clients: consistent with a NetworkPolicy or firewall rule.",
			phrase.Upper(f.events()), pods, asked, phrase.Either(slices.ContainsFunc(f.rows, row.icmp), "were rejected with ICMP, or went unanswered", "went unanswered")),
		Fix:  "Allow UDP and TCP to the resolver that the pod uses, on its port after Service translation. A node cache needs an ipBlock.",
		Next: "look for a new NetworkPolicy, and allow UDP and TCP to that address",
		Risk: "Port 53 to any address opens egress that may be closed on purpose. UDP alone fails when answers grow.",
	}}
	if f.rows.mostly(refused) {
		if f.senders.where(among(ranked(f.rows, row.client), row.client)).in(f.Span.Widen(-time.Second)) > 0 && !f.Slice.By(dimServer) {
			return nil // only some of their names are refused
		}
		if !f.bySender() && f.Slice.By(dimNode) {
			who = "the pods on " + phrase.List(f.nodes())
		}
		l.Hop, l.Summary, l.Next = finding.AtServer, asked+" refuses "+who, ""
		l.Evidence = fmt.Sprintf("%s from %s to %s were refused, and that address served other clients: consistent with an access rule on the server.", phrase.Upper(f.events()), pods, asked)
		l.Fix = "Allow the pod's address in the Corefile's acl, or its names in the policy of a DNS proxy."
		l.Risk = "The pod may be shut out on purpose."
	}
	return l
}

// answered adds to some good rows those that got through and came back, though late or with an error from further on.
func (f *fault) answered(good rows) rows {
	return slices.Concat(good, f.leg.bad.where(func(r row) bool { return r.late() || r.errs() && !refused(r) }))
}

// hasServedNeighbours reports whether a fault is its pods' and not their node's. A server refuses by address, so for that any node's pods are witnesses.
func (f *fault) hasServedNeighbours() bool {
	own, neighbours := f.answered(f.senders).where(among(f.nodes(), row.nodeName), among(chief(f.rows, row.asked), row.asked)).split(among(ranked(f.rows, row.client), row.client))
	if f.bySender() && len(f.nodes()) > 1 || f.rows.mostly(refused) && f.sparesNodes() {
		return true
	}
	if f.bySender() || f.lonePod() {
		// When a server is back, some pod has to be the first that it answers. That one is no witness against the others.
		unserved := since(f.Span.First)
		if again := own.during(unserved); again != nil {
			unserved.Last = again.span().First.Add(-time.Second)
		}
		return neighbours.in(f.Span) >= 1 || unserved.First < unserved.Last && neighbours.during(unserved) != nil
	}
	return false
}

// pairLoss: of two queries from a new socket, the second dies on the node. Random loss would take the first as often.
func pairLoss(f *fault) *label {
	if !f.rows.nearlyAll(having(ledger.SecondOfPair)) || !f.rows.mostly(showing(ledger.Silence)) || f.Slice.By(dimServer) || !f.rows.mostly(having(ledger.Recovered)) {
		return nil
	}
	nodes := phrase.List(f.nodes())
	return &label{places: f.nodes(), Finding: finding.Finding{
		ID: "pair-loss", Hop: finding.OnPath, Severity: finding.Warning, OfWorkloads: true,
		Summary: "lookups on " + nodes + " lose the second query of a pair",
		Evidence: fmt.Sprintf("In %s on %s, A and AAAA left one socket together, and only the first was answered: consistent with the connection-tracking race.",
			phrase.Count(f.rows.count(), "lookup"), nodes),
		Fix:  "See whether insert_failed grows in conntrack -S on " + nodes + ". If so, use a current kernel or a node cache, or on glibc the option single-request-reopen.",
		Risk: "That option does nothing on musl. Very short timeouts add retries during overload.",
	}}
}

// sparesNodes reports whether the addresses that a fault's queries went to served other nodes meanwhile, beyond chance.
func (f *fault) sparesNodes() bool {
	if !f.Slice.By(dimNode, dimCrosses, dimForwarder) && !f.bySender() {
		return false
	}
	type route struct {
		node *node
		to   netip.Addr
	}
	to := row.server
	if f.rows.mostly(f.untranslated) {
		to = row.asked
	}
	routeOf := func(r row) route { return route{r.node, to(r)} }
	// Each node's cache has the same address.
	shared := func(r row) bool {
		return f.homeOf(r) != r.node || len(f.homes[r.Server]) == 1 && !r.Server.IsLinkLocalUnicast()
	}
	spared := f.leg.good.where(among(chief(f.rows, to), to), not(among(chief(f.rows, routeOf), routeOf)), shared)
	return spared.in(f.Span)*f.During.Rate() >= locate.MinBad
}

// pathLoss takes the losses and delays for which the servers have an alibi.
func pathLoss(f *fault) *label {
	if !f.rows.mostly(row.lost) && !f.rows.mostly(row.late) {
		return nil
	}
	nodes := phrase.List(f.nodes())
	l := &label{places: f.nodes(), Finding: finding.Finding{
		ID: "path-loss", Hop: finding.OnPath,
		Risk: "Replacing or moving the replicas cures nothing. Flushing the whole connection table breaks open connections.",
	}}
	good, own := f.atServers()
	spares := f.sparesNodes()
	switch asked := f.briefly(chiefAddrs(f.rows, row.asked)); {
	case f.rows.mostly(func(r row) bool { return f.untranslated(r) && r.Has(ledger.Passed) }):
		l.Summary = fmt.Sprintf("queries to %s leave %s untranslated", asked, nodes)
		l.Evidence = fmt.Sprintf("%s left %s still addressed to the Service %s, and so reached no replica: consistent with missing Service rules.", phrase.Upper(f.events()), nodes, asked)
		l.Fix = "Check kube-proxy on " + nodes + ", or what replaces it: its log, and that its rules have " + asked + "."
		l.Next = "check kube-proxy on " + nodes + ", and that its rules have " + asked
	case f.rows.mostly(func(r row) bool { return r.lost() && r.stuck() && (f.untranslated(r) || spares) }):
		l.Summary = fmt.Sprintf("queries die on %s%s", nodes, f.share())
		l.Evidence = fmt.Sprintf("%s from pods on %s entered that node and went no further.", phrase.Upper(f.events()), nodes)
		if l.Fix, l.Next = f.adviseOnNode(nodes); f.lonePod() && f.share() == "" {
			l.Summary = "the only pod that asks on " + nodes + " gets nothing through"
		}
	case spares, good.in(f.Span) >= minHurt && !f.matches(own) && !f.rows.mostly(f.untranslated):
		f.describeCrossing(l, good != nil)
	default:
		return nil
	}
	if who, places := f.whom(); f.bySender() && places != nil && f.hasServedNeighbours() {
		l.places, l.Summary = places, fmt.Sprintf("queries of %s are %s on the way%s", who, phrase.Either(f.rows.mostly(row.late), "delayed", "lost"), f.share())
		l.Evidence += " They were from " + who + ", and other pods there were spared."
		l.Fix, l.Next = "Look at what those pods alone have: a NetworkPolicy, a bandwidth limit, a sidecar, or a fault on their own interfaces.", ""
	}
	if f.rows.mostly(row.late) {
		l.ID = "slow-lookups"
	}
	return l
}

func (f *fault) adviseOnNode(nodes string) (fix, next string) {
	switch {
	case f.rows.mostly(showing(ledger.Unreachable)):
		return "Check that node's routes and links to the replicas, and then kube-proxy's rules and the firewall.", ""
	case f.lonePod():
		return "Look for a NetworkPolicy or firewall rule that blocks the pod. It is the only client on " + nodes + ", so check that node's connection table and kube-proxy too.", ""
	case f.share() == "":
		return "Check for a new NetworkPolicy or firewall rule, and then kube-proxy on " + nodes + ", and that the Service has ready endpoints.", "check for a new NetworkPolicy or firewall rule, and then kube-proxy"
	}
	return "On " + nodes + ", look for a full connection table (conntrack -S, and nf_conntrack_count beside its maximum), then at kube-proxy and the firewall.", ""
}

// describeCrossing names the one node that all of a fault's queries touch, or else both ends.
func (f *fault) describeCrossing(l *label, inView bool) {
	from, to := f.nodes(), chiefNames(f.rows, f.serverNode)
	ends := slices.Compact(slices.Sorted(slices.Values(slices.Concat(from, to))))
	common := slices.DeleteFunc(slices.Clone(ends), func(name string) bool {
		return !f.rows.nearlyAll(func(r row) bool { return r.node.name == name || f.serverNode(r) == name })
	})
	// Of two nodes, the one whose link is bad also loses what it forwards, and the one that rejects sees the queries come in.
	if witnesses := slices.Concat(f.forwarded.bad.where(row.lost), f.served.bad.where(row.lost, having(ledger.Remote))).during(f.Span); len(common) > 1 && witnesses.count() >= locate.MinBad {
		if own := chiefNames(witnesses, row.nodeName); len(own) == 1 && slices.Contains(common, own[0]) {
			common = own
		}
	}
	fate := phrase.Either(f.rows.mostly(row.late), "delayed", phrase.Either(f.rows.mostly(row.icmp), "rejected", "lost"))
	place := phrase.Either(len(ends) == 2 && !slices.Contains(ends, "other nodes"), "between "+phrase.List(ends), "between the nodes")
	if l.places = ends; len(common) == 1 {
		l.places, place = common, "on the way to and from "+common[0]
	}
	l.Summary = fmt.Sprintf("queries are %s %s%s", fate, place, f.share())
	l.Evidence = fmt.Sprintf("%s from %s to %s were %s. %s", phrase.Upper(f.events()), phrase.List(from), f.describeAll(chiefAddrs(f.rows, row.server)), fate,
		phrase.Either(inView, "The replicas answer what reaches them.", "The same replicas answered other nodes meanwhile."))
	l.Next = "check the network " + phrase.Either(len(common) == 1, "link and firewall of "+phrase.List(common), place)
	l.Fix = phrase.Upper(l.Next) + ": errors and drops on the interfaces, routes, the overlay's UDP port in firewalls and security groups, and checksum offload on the tunnel device."
}
