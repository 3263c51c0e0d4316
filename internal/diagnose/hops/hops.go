// Package hops accounts for the lookups that errors, loss and delay have hurt.
//
//	ledgers ─▶ locate ─▶ faults ─▶ label ─▶ findings
//
// Faults are located on the upstream leg first. Each takes the clients' trouble that went through the same server, for the same
// zone, at the same time. The rest is located on the client leg, one kind of symptom at a time. A label then looks at one fault,
// at the next leg and at the cluster's objects, and names it. It sees no other finding. Its harm alone decides whether it is an alarm.
//
// Nodes are joined by time. Where their clocks are over six seconds apart, a fault may be placed one hop too near the client.
package hops

import (
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/cluster"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// labels name a fault. The first that knows it wins, and the last knows any.
var labels = []func(*fault) *label{
	forwardingLoop, upstreamWithoutAAAA, upstreamRateLimit, cutOffFromUpstream, upstreamSlow, upstreamFailing,
	repliesUndelivered, truncatedWithoutTCP, pairLoss, unseenUpstream, dnsBlocked, rolloutLoss, noDNSEndpoints,
	serverOverloaded, serverFailing, pathLoss, serverSilent, unexplained,
}

// Judge returns the findings about the way that queries take. It counts by workload the hurt lookups that it leaves to the rules about names.
func (a *Account) Judge() (findings []finding.Finding, byName map[workload.Ref]uint64) {
	clients, forwarded := slices.Clone(a.clients.bad), slices.Clone(a.forwarded.bad)
	// A node cache is a client of cluster DNS, and so comes between that and the pods.
	caches, outer := forwarded.split(a.asksClusterDNS)
	upstreams, _ := a.locate(outer, a.forwarded)
	for _, f := range upstreams {
		f.external = true
		var relays rows
		relays, caches = f.claim(f.rows, caches)
		f.victims, clients = f.claim(slices.Concat(f.rows, relays), clients)
	}
	inner, _ := a.locate(caches, a.forwarded)
	for _, f := range inner {
		f.victims, clients = f.claim(f.rows, clients)
	}
	near, rest := a.partByNameserver(a.locate(clients, a.clients))
	// Harm of several kinds can add up to more than the budget, though each is under it.
	mixed, rest := a.locateAmong(rest.where(row.harms), a.clients)

	byName = map[workload.Ref]uint64{}
	var named []*fault
	for _, f := range slices.Concat(upstreams, inner, near, mixed) {
		f.revealReplica()
		if f.moveOutwards(); f.name() {
			named = append(named, f)
		} else {
			rest = append(rest, f.victims...)
		}
	}
	for _, r := range rest {
		if r.Has(ledger.ByName) && r.hurts() {
			byName[r.Sender.Workload] += r.Count
		}
	}
	for _, f := range merge(named) {
		if found, matters := f.conclude(); matters {
			findings, a.judged = append(findings, found), append(a.judged, judged{f, found})
		}
	}
	return append(findings, a.unreadyServices(findings)...), byName
}

// partByNameserver locates anew, for each nameserver, a fault of servers that share no client. A starved node makes
// all its servers slow at once, but one has no victims among the clients of another.
func (a *Account) partByNameserver(faults []*fault, rest rows) (parted []*fault, _ rows) {
	type use struct {
		workload.Ref
		nameserver netip.Addr
	}
	for _, f := range faults {
		nameservers := ranked(f.rows, row.asked)
		pairs := ranked(f.rows, func(r row) use { return use{r.workload(), r.Asked} })
		disjoint := len(nameservers) > 1 && len(pairs) == len(ranked(f.rows, row.workload))
		if !disjoint || !f.name() || f.Hop != finding.AtServer {
			parted = append(parted, f)
			continue
		}
		for i := range nameservers {
			found, left := a.locateAmong(f.rows.where(among(nameservers[i:i+1], row.asked)), a.clients)
			parted, rest = append(parted, found...), append(rest, left...)
		}
	}
	return parted, rest
}

// New opens the account of a set.
func New(set *snapshot.Set, c *cluster.Cluster) *Account {
	a := newAccount(set, c)
	a.clients.tables = []*locate.Table{
		a.table(a.clients.good, dimOutside, dimServer, dimCrosses, dimNode, dimAsked),
		a.table(slices.Concat(a.zones, a.clients.good.where(row.inside)), dimOutside, dimZone, dimNode),
		a.table(a.senders, dimNamespace, dimWorkload, dimPod, dimOutside, dimNode, dimAsked),
	}
	a.forwarded.tables = []*locate.Table{a.table(a.forwarded.good, dimServer, dimType, dimNode, dimForwarder, dimOutside, dimZone)}
	return a
}

// A kind is the symptoms that one fault gives, and that are therefore located together.
type kind struct {
	symptom ledger.Symptom
	rcode   uint8
	// stuck is set for queries that did not leave their node.
	stuck bool
}

func kindOf(r row) kind {
	switch {
	case r.lost():
		return kind{symptom: ledger.Silence, stuck: r.stuck()}
	case r.Symptom == ledger.Unconnected && r.Leg == ledger.ClientLeg:
		return kind{symptom: ledger.Truncated}
	}
	return kind{symptom: r.Symptom, rcode: r.Rcode}
}

// locate returns the faults among some troubles of one leg, and the troubles that are in none.
func (a *Account) locate(bad rows, on *leg) (faults []*fault, rest rows) {
	for _, k := range ranked(bad, kindOf) {
		found, left := a.locateAmong(bad.where(func(r row) bool { return kindOf(r) == k }), on)
		faults, rest = append(faults, found...), append(rest, left...)
	}
	return faults, rest
}

func (a *Account) locateAmong(bad rows, on *leg) (faults []*fault, rest rows) {
	taken := make([]bool, len(bad))
	for _, found := range locate.Faults(a.trials(bad), on.tables...) {
		f := &fault{Fault: found, Account: a, leg: on}
		for _, i := range found.Rows {
			f.rows, taken[i] = append(f.rows, bad[i]), true
		}
		if on == a.clients {
			f.victims = f.rows
		}
		faults = append(faults, f)
	}
	for i, r := range bad {
		if !taken[i] {
			rest = append(rest, r)
		}
	}
	return faults, rest
}
