package hops

import (
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// This file has what pictures take from the ledgers.

// A Focus is one node's clients, or one server or upstream, or both. The zero value is everything.
type Focus struct {
	Node   string
	Server netip.Addr
}

func (f Focus) has(r row) bool {
	return (f.Node == "" || r.node.name == f.Node) &&
		(!f.Server.IsValid() || r.Server == f.Server || r.Asked == f.Server || r.Leg == ledger.UpstreamLeg && r.Sender != nil && r.forwarder() == f.Server)
}

// Ends are those of a link: a node and a server, or a server and an upstream.
type Ends struct {
	Node             string
	Server, Upstream netip.Addr
}

func endsOf(r row) Ends {
	if r.Leg == ledger.UpstreamLeg && r.Sender != nil {
		return Ends{Server: r.forwarder(), Upstream: r.Server}
	}
	return Ends{Node: r.node.name, Server: r.Server}
}

// Fares is what became of some steps of lookups or, on the way to an upstream, of some queries.
type Fares struct {
	// Lost got no response, and Errors one such as SERVFAIL or REFUSED. Wait is the time that the Answered took.
	Answered, Errors, Lost uint64
	Wait                   time.Duration
}

// Add adds the counts of o.
func (f *Fares) Add(o Fares) {
	*f = Fares{f.Answered + o.Answered, f.Errors + o.Errors, f.Lost + o.Lost, f.Wait + o.Wait}
}

// Total returns their number.
func (f Fares) Total() uint64 { return f.Answered + f.Errors + f.Lost }

// A Link is the traffic between two ends.
type Link struct {
	Ends
	Fares
	// Untranslated is set if the server is a Service, and none of these reached a replica.
	Untranslated bool
	// Fault is the worst above info that was located there, if any.
	Fault *finding.Finding
}

// Links returns those within a focus.
func (a *Account) Links(focus Focus) (links []Link) {
	index := map[Ends]int{}
	at := func(r row) *Link {
		if _, known := index[endsOf(r)]; !known {
			index[endsOf(r)], links = len(links), append(links, Link{Ends: endsOf(r), Untranslated: true})
		}
		return &links[index[endsOf(r)]]
	}
	for _, rs := range []rows{a.clients.good, a.clients.bad, a.forwarded.good, a.forwarded.bad} {
		for _, r := range rs {
			if !focus.has(r) || !r.Server.IsValid() {
				continue
			}
			l := at(r)
			switch l.Untranslated = l.Untranslated && a.untranslated(r); {
			case r.Symptom == ledger.None || r.late():
				l.Answered, l.Wait = l.Answered+r.Count, l.Wait+r.Wait
			case r.errs():
				l.Errors += r.Count
			default:
				l.Lost += r.Count
			}
		}
	}
	for i := range a.judged {
		j := &a.judged[i]
		for _, ends := range chief(j.rows, endsOf) {
			if at, shown := index[ends]; shown && j.finding.Severity != finding.Info && (links[at].Fault == nil || finding.Compare(j.finding, *links[at].Fault) < 0) {
				links[at].Fault = &j.finding
			}
		}
	}
	return links
}

// Touches reports whether a finding was located within a focus, or has hurt lookups there.
func (a *Account) Touches(focus Focus, f *finding.Finding) bool {
	return slices.ContainsFunc(a.judged, func(j judged) bool {
		return j.ID == f.ID && j.finding.Seen == f.Seen && (slices.ContainsFunc(j.rows, focus.has) || slices.ContainsFunc(j.victims, focus.has))
	})
}

// A Flow is some of a workload's steps, at a steady rate. The workload is zero where the ledgers do not say.
type Flow struct {
	Workload workload.Ref
	timespan.Span
	// Of the Steps, so many were those of lookups that Failed or were Delayed.
	Steps, Failed, Delayed uint64
}

// Flows returns those within a focus. An upstream has its queries, and the lookups that its faults have hurt.
func (a *Account) Flows(focus Focus) (flows []Flow) {
	good, bad := a.senders.where(focus.has, row.named), a.clients.bad.where(focus.has, row.named)
	if focus.Server.IsValid() {
		good = a.clients.good.where(focus.has)
	}
	if focus.Server.IsValid() && good == nil && bad == nil {
		good = slices.Concat(a.forwarded.good, a.forwarded.bad).where(focus.has)
		for _, j := range a.judged {
			if j.external && slices.ContainsFunc(j.rows, focus.has) {
				bad = append(bad, j.victims.where(row.named)...)
			}
		}
	}
	for _, r := range slices.Concat(good, bad) {
		f := Flow{Span: r.Span, Steps: r.Count}
		if r.Leg == ledger.ClientLeg && r.Sender != nil {
			f.Workload = r.Sender.Workload
		}
		switch r.Effect {
		case ledger.Failed:
			f.Failed = r.Count
		case ledger.Delayed:
			f.Delayed = r.Count
		default:
		}
		flows = append(flows, f)
	}
	return flows
}
