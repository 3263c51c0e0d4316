package hops

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// This file joins one leg to the next. A node cannot know what a server elsewhere did, so that is done by server, zone and time.

// slack allows for a query that waits in a server, for an error that it caches for five seconds, and for the nodes' clocks.
const slack = 6 * time.Second

// A relay is a server that forwards the names of a zone.
type relay struct {
	node   *node
	server netip.Addr
	zone   string
}

// causes holds forwarded queries that had trouble, by their start.
type causes map[relay]rows

func causesIn(forwarded rows) causes {
	all := causes{}
	for _, r := range forwarded {
		if key := (relay{r.node, r.forwarder(), r.Zone}); !r.Has(ledger.Probe) {
			all[key] = append(all[key], r)
		}
	}
	for _, rs := range all {
		slices.SortFunc(rs, func(a, b row) int { return cmp.Compare(a.First, b.First) })
	}
	return all
}

// causeOf returns a forwarded query whose trouble can account for that of a row from the leg before.
func (a *Account) causeOf(r row, all causes) (cause row, found bool) {
	// Runs that began before so many later ones are over, unless they are all at once.
	const lookBack = 64
	if r.Symptom != ledger.Silence && !r.late() && !r.errs() || r.lost() && r.stuck() {
		return cause, false
	}
	during := r.Widen(slack)
	for _, at := range a.serversOf(r) {
		for _, zone := range a.zonesOf(r, at, all) {
			rs := all[relay{at.node, at.server, zone}]
			end, _ := slices.BinarySearchFunc(rs, during.Last, func(c row, t timespan.Instant) int { return cmp.Compare(c.First, t) })
			for _, c := range slices.Backward(rs[max(0, end-lookBack):end]) {
				if c.Overlaps(during) && c.accountsFor(r) {
					return c, true
				}
			}
		}
	}
	return cause, false
}

// serversOf returns those that a row's queries went to, or may have if the node hides their translation.
func (a *Account) serversOf(r row) (servers []relay) {
	addrs := []netip.Addr{r.Server}
	if r.Server == r.Asked && a.homeOf(r) == nil && (r.node.hides[r.Asked] || !r.lost()) {
		if addrs = a.replicas[r.Asked]; addrs == nil {
			addrs = a.endpointsOf(a.cluster.ServiceAt(r.Asked))
		}
	}
	for _, addr := range addrs {
		if home := a.homeOf(row{r.node, &ledger.Key{Server: addr}, nil}); home != nil {
			servers = append(servers, relay{node: home, server: addr})
		}
	}
	return servers
}

// zonesOf returns those under which a server can have forwarded a row's queries. An alias or autopath takes a cluster name to any.
func (a *Account) zonesOf(r row, at relay, all causes) []string {
	if r.Outside && r.Zone != "" {
		return []string{r.Zone, ""}
	}
	zones := []string{""}
	if r.Outside || slices.ContainsFunc(a.relaysInside[at], func(s timespan.Span) bool { return s.Overlaps(r.Widen(slack)) }) {
		for key := range all {
			if key.node == at.node && key.server == at.server {
				zones = append(zones, key.zone)
			}
		}
	}
	slices.Sort(zones)
	return zones
}

// accountsFor reports whether a forwarded query's symptom can give that of the query which prompted it.
func (r row) accountsFor(prompt row) bool {
	wait := r.Wait / time.Duration(r.Count)
	switch {
	case r.Zone == "" && prompt.Zone == "" && r.Outside && !prompt.Outside:
		return false
	case prompt.errs():
		return r.Rcode == prompt.Rcode || prompt.Rcode == dns.RcodeServerFailure && (!r.late() || wait >= tally.HurtWait)
	case r.late() && prompt.late():
		return wait*2 >= prompt.Wait/time.Duration(prompt.Count)
	case r.late():
		return wait >= tally.HurtWait
	}
	return !r.errs()
}

// claim divides the trouble of the leg before into that which some forwarded queries account for, and the rest.
func (a *Account) claim(forwarded, before rows) (claimed, rest rows) {
	all := causesIn(forwarded)
	for _, r := range before {
		if _, caused := a.causeOf(r, all); caused {
			claimed = append(claimed, r)
		} else {
			rest = append(rest, r)
		}
	}
	// A server caches an error, but each wait takes a forwarded query of its own. Many more waits have another cause.
	if errors, waits := claimed.split(row.errs); waits.count() > 2*forwarded.count() {
		return errors, append(rest, waits...)
	}
	return claimed, rest
}

// moveOutwards takes a fault of the client leg to the upstream, if it had too few forwarded queries to be located there, and those account for it.
func (f *fault) moveOutwards() {
	if f.leg != f.clients {
		return
	}
	suspects := f.forwarded.bad.during(f.Span.Widen(slack)).where(not(f.asksClusterDNS))
	claimed, _ := f.claim(suspects, f.rows)
	if claimed.count()*2 <= f.rows.count() {
		return
	}
	all, seen := causesIn(suspects), map[row]bool{}
	f.leg, f.external, f.rows = f.forwarded, true, nil
	for _, r := range claimed {
		if cause, _ := f.causeOf(r, all); !seen[cause] {
			seen[cause], f.rows = true, append(f.rows, cause)
		}
	}
}

// revealReplica names the replica behind a fault's untranslated queries, if just one has given their nodes no answer meanwhile.
// A node hides where a query was going if it drops that before it shows again, or if BPF redirects it.
func (f *fault) revealReplica() {
	if !f.rows.mostly(f.untranslated) || f.rows.mostly(having(ledger.Passed)) {
		return
	}
	service := chief(f.rows, row.asked)[:1]
	good := f.answered(f.leg.good).where(among(service, row.asked), among(f.nodes(), row.nodeName))
	// At the fault's edges, the silent one may still have answered, or again.
	core := f.Span.Widen(-min(time.Second/2, f.Span.Duration()/4))
	answering := ranked(good.where(func(r row) bool { return r.In(core) >= 1 }), row.server)
	silent := slices.DeleteFunc(slices.Clone(f.replicas[service[0]]), func(addr netip.Addr) bool {
		return slices.Contains(answering, addr) || !f.wasInUse(addr)
	})
	if len(silent) != 1 || answering == nil {
		return
	}
	// That it got none of so many may be chance, unless another node lost queries there.
	const chance = 0.01
	witnessed := f.leg.bad.where(row.lost, among(silent, row.server)).in(f.Span.Widen(slack)) >= locate.MinBad
	if !witnessed && math.Pow(1-1/float64(len(answering)+1), good.in(f.Span)) > chance {
		return
	}
	f.rows = slices.Clone(f.rows)
	for i, r := range f.rows {
		key := *r.Key
		key.Server, f.rows[i].Key = silent[0], &key
	}
}

// wasInUse reports whether any node sent to a replica at about the time of a fault.
func (f *fault) wasInUse(replica netip.Addr) bool {
	sent := func(r row) bool { return r.Server == replica && r.Overlaps(f.Span.Widen(time.Minute)) }
	return slices.ContainsFunc(f.leg.good, sent) || slices.ContainsFunc(f.leg.bad, sent)
}

// relays returns the servers that a fault's queries were meant for.
func (f *fault) relays() map[relay]bool {
	servers := map[relay]bool{}
	for _, r := range f.rows {
		for _, at := range f.serversOf(r) {
			servers[at] = true
		}
	}
	return servers
}

// atServers returns what the servers' nodes saw of the like of a fault's queries meanwhile: the good ones, and the servers' own trouble.
func (f *fault) atServers() (good, own rows) {
	servers := f.relays()
	names := among(chief(f.rows, row.outside), row.outside)
	there := func(r row) bool {
		return servers[relay{node: r.node, server: r.Server}] && r.Overlaps(f.Span.Widen(time.Second))
	}
	// What a firewall stopped on the server's node never reached the server.
	reached := func(r row) bool {
		return !r.lost() || !r.stuck() && (r.Symptom == ledger.Silence || r.Symptom == ledger.Rejected)
	}
	return f.served.good.where(there), f.served.bad.where(there, names, reached, not(having(ledger.Relayed)))
}

// matches reports whether some trouble further on is as much as a fault's, near enough.
func (f *fault) matches(further rows) bool { return further.count()*2 >= f.rows.count() }
