package hops

import (
	"fmt"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// This file has the labels for responses that do not reach the application, and the one for any other fault.

func repliesUndelivered(f *fault) *label {
	l := &label{Finding: finding.Finding{ID: "replies-undelivered", Hop: finding.OnPath, OfWorkloads: true}}
	lookups, nodes := phrase.Count(f.rows.count(), "lookup"), phrase.List(f.nodes())
	switch {
	case f.rows.mostly(showing(ledger.Misaddressed)):
		l.places, l.Severity, l.Summary = []string{"source"}, finding.Critical, "pods on "+nodes+" reject replies from the wrong address"
		l.Evidence = fmt.Sprintf("In %s, queries went to %s but the replies reached the pod from %s, so it rejected them. "+
			"That is consistent with a bridge that passes replies on without translating them back.", lookups, f.rows[0].Asked, f.describeAll(chiefAddrs(f.rows, row.server)))
		l.Fix = "On " + nodes + ", load br_netfilter and set net.bridge.bridge-nf-call-iptables=1, and ip6tables for IPv6."
		l.Risk = "masquerade-all also hides it, but takes the client's address from every Service and policy."
	case f.rows.mostly(showing(ledger.Unassembled)):
		l.places, l.Severity, l.Summary = []string{"fragments"}, finding.Warning, "large answers lose their fragments"
		l.Evidence = fmt.Sprintf("In %s%s, the answer came in IP fragments and the client asked again after its timeout: consistent with later fragments being dropped.", lookups, f.of(l))
		l.Fix = "Cap the EDNS size at 1232, with the bufsize plugin or in the client, so that large answers go over TCP."
		l.Risk = "A larger buffer makes it worse. TCP has to be open to cluster DNS first."
	case f.rows.mostly(showing(ledger.DroppedOnNode)):
		l.places, l.Summary = []string{"stranded"}, "replies reach "+nodes+", but not its pods"
		l.Evidence = fmt.Sprintf("In %s, replies came into %s and went no further, and the client's retries show that it missed them.", lookups, nodes)
		l.Fix = "On " + nodes + ", look for an ingress rule or policy that drops replies, and at rp_filter. conntrack -S shows whether they count as invalid."
		l.Risk = "The servers answer, so restarting them cures nothing."
	default:
		return nil
	}
	return l
}

// of lists the names that a fault has hurt, after a noun, and gives a label the first.
func (f *fault) of(l *label) string {
	names := f.hurtNames()
	if names == nil {
		return ""
	}
	l.Name = names[0]
	return " of " + phrase.List(names)
}

func truncatedWithoutTCP(f *fault) *label {
	truncated, unconnected := f.rows.where(showing(ledger.Truncated)), f.rows.where(showing(ledger.Unconnected))
	if f.leg != f.clients || (truncated.count()+unconnected.count())*2 <= f.rows.count() {
		return nil
	}
	l := &label{places: []string{"TCP"}, Finding: finding.Finding{
		ID: "truncated-without-tcp", Hop: finding.OnPath, Severity: finding.Warning, OfWorkloads: true,
		Summary: "large answers are truncated, and none comes over TCP",
		Fix:     "Open TCP in the DNS Service and in policies, and use a resolver that falls back to it, or EDNS at about 1,232 bytes.",
		Risk:    "UDP sizes above the path MTU lose whole responses. Clearing the truncation flag hides endpoints.",
	}}
	if truncated == nil {
		l.ID, l.Summary = "dns-blocked", "TCP connections to "+f.briefly(chiefAddrs(f.rows, row.asked))+" do not open"
		l.Evidence = fmt.Sprintf("%s from %s did not open, so their queries were never sent.", phrase.Count(f.rows.count(), "TCP connection"), phrase.List(f.nodes()))
		l.Fix = "Open TCP in the DNS Service and in policies."
		return l
	}
	why := phrase.Either(unconnected != nil, "the client tried, and its connections did not open", "consistent with a resolver that cannot fall back (musl before 1.2.4), or with TCP being blocked")
	l.Evidence = fmt.Sprintf("In %s%s the response was truncated, and no answer followed over TCP: %s. The client has some of the records, or none.",
		phrase.Count(truncated.count(), "lookup"), f.of(l), why)
	return l
}

// unexplained says where a fault is and how it shows. It leaves one that ends searches or aliases to the rules about names.
func unexplained(f *fault) *label {
	if f.byName() {
		return nil
	}
	where, place := f.where(), ""
	for _, dim := range slices.Backward(dimNames[:]) {
		if where[dim] != "" {
			place = phrase.Either(dim == "names", " for "+where[dim]+" names", fmt.Sprintf(" for the %s %s", dim, where[dim]))
		}
	}
	l := &label{places: []string{place}, Finding: finding.Finding{
		ID: "lookups-failing", Hop: finding.Unplaced, Severity: finding.Warning, OfWorkloads: true,
		Summary: "queries fail" + place + f.share(),
		Fix:     "See at which step and server they end, with dnsprobe trace --failed. dnsprobe report -A adds what the servers' nodes saw.",
		Risk:    "Shorter timeouts or more attempts add load to a server that is already in trouble.",
	}}
	servers := chiefAddrs(f.rows, row.server)
	l.Evidence = fmt.Sprintf("%s %s%s. The packets do not show why.", f.describeAll(servers), f.fate(), f.of(l))
	if f.rows.mostly(row.errs) {
		l.Summary = "queries get " + f.rcode() + place + f.share()
	}
	if !f.victims.mostly(func(r row) bool { return r.Effect == ledger.Failed }) && !f.rows.mostly(row.errs) {
		l.ID, l.Summary = "slow-lookups", "queries are slow"+place+f.share()
		l.Fix = "See which step and server take the time, with dnsprobe trace. dnsprobe report -A adds what the servers' nodes saw."
		l.Risk = "A shorter timeout turns slow lookups into failed ones."
	}
	if f.rows.mostly(row.errs) || f.Slice.By(dimServer, dimAsked) { // whatever is behind it, the response is that server's
		l.Hop, l.Servers = finding.AtServer, plain(servers)
	}
	return l
}
