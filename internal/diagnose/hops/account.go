package hops

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/cluster"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// An Account is the ledgers of all nodes, side by side.
type Account struct {
	set     *snapshot.Set
	cluster *cluster.Cluster

	clients, served, forwarded *leg
	// senders, zones and seconds are the ledgers' other margins.
	senders, zones, seconds rows

	// homes holds the nodes that have a server at each address. Each node's cache has the same one.
	homes map[netip.Addr][]*node
	// replicas holds the addresses to which each Service's was seen translated.
	replicas map[netip.Addr][]netip.Addr
	// knowsCluster holds those that have been asked for the cluster's own names.
	knowsCluster map[netip.Addr]bool
	// relaysInside holds when each server forwarded a cluster name, and had trouble with that.
	relaysInside map[relay][]timespan.Span
	values       map[any]locate.Value
	// judged holds the faults that [Account.Judge] has made findings of.
	judged []judged
}

type judged struct {
	*fault
	finding finding.Finding
}

// A leg is the rows of one, from all nodes.
type leg struct {
	good, bad rows
	tables    []*locate.Table
}

// A node is one of the set's.
type node struct {
	*snapshot.Node
	name string
	// end is the present for its faults: the end of its period or, where all nodes have one clock, of the set's.
	end time.Time
	// hides holds the addresses for which even good queries are not seen to go on: BPF redirects them, or they end on the node.
	hides map[netip.Addr]bool
	// standsIn is set for one that stands for the other nodes, whose queries a server's node has seen.
	standsIn bool
}

func newAccount(set *snapshot.Set, c *cluster.Cluster) *Account {
	a := &Account{
		set: set, cluster: c, clients: &leg{}, served: &leg{}, forwarded: &leg{},
		homes: map[netip.Addr][]*node{}, replicas: map[netip.Addr][]netip.Addr{}, knowsCluster: map[netip.Addr]bool{},
		relaysInside: map[relay][]timespan.Span{}, values: map[any]locate.Value{},
	}
	var nodes []*node
	for _, n := range set.Places() {
		if n.Ledger == nil || !n.Live && !n.TwoWay && n.Capture.Responses+n.Capture.Rejected == 0 && !showsRetries(n.Ledger) {
			continue
		}
		own := &node{Node: n, name: a.nameOf(n), end: n.End, hides: hiddenRoutes(n.Ledger)}
		if nodes = append(nodes, own); set.Hub != nil {
			own.end = set.Total.End
		}
	}
	slices.SortStableFunc(nodes, func(x, y *node) int { return cmp.Compare(x.name, y.name) })
	for _, n := range nodes {
		for i := range n.Ledger {
			a.enter(n, &n.Ledger[i])
		}
	}
	if !set.Scoped {
		a.addUnseenClients()
	}
	return a
}

func (a *Account) enter(n *node, e *ledger.Entry) {
	on := [...]*leg{a.clients, a.served, a.forwarded}[e.Leg]
	to := [...]*rows{ledger.Whole: &on.good, ledger.ByRoute: &on.good, ledger.BySender: &a.senders, ledger.ByZone: &a.zones, ledger.BySecond: &a.seconds}[e.Margin]
	if e.Symptom != ledger.None {
		to = &on.bad
	}
	for i := range e.Runs {
		*to = append(*to, row{n, &e.Key, &e.Runs[i]})
	}

	if e.Has(ledger.Relayed) && !e.Outside {
		for _, r := range e.Runs {
			a.relaysInside[relay{node: n, server: e.Server}] = append(a.relaysInside[relay{node: n, server: e.Server}], r.Span)
		}
	}

	home := e.Server
	if e.Leg == ledger.UpstreamLeg && e.Sender != nil {
		home = e.Sender.Forwarder
	}
	if homes := a.homes[home]; e.Leg != ledger.ClientLeg && e.Margin == ledger.Whole && (homes == nil || homes[len(homes)-1] != n) {
		a.homes[home] = append(homes, n)
	}
	if e.Server.IsValid() && e.Asked.IsValid() && e.Server != e.Asked && !slices.Contains(a.replicas[e.Asked], e.Server) {
		a.replicas[e.Asked] = append(a.replicas[e.Asked], e.Server)
	}
	if !e.Outside && e.Server.IsValid() && e.Margin != ledger.BySecond && !e.Has(ledger.Probe) {
		a.knowsCluster[e.Asked], a.knowsCluster[e.Server] = true, true
	}
}

// showsRetries tells a file of an outage from one that has a single direction, whose clients got the responses that it lacks.
func showsRetries(entries ledger.Ledger) bool {
	var all, retried uint64
	for _, e := range entries {
		if e.Leg == ledger.ClientLeg {
			if all += e.Total().Count; e.Has(ledger.Retried) {
				retried += e.Total().Count
			}
		}
	}
	return retried*4 > all
}

func hiddenRoutes(entries ledger.Ledger) map[netip.Addr]bool {
	type route struct {
		leg           ledger.Leg
		asked, server netip.Addr
	}
	balance, hides := map[route]int64{}, map[netip.Addr]bool{}
	for _, e := range entries {
		if n := int64(e.Total().Count); e.Symptom != ledger.None || !e.Server.IsValid() || e.Margin == ledger.BySecond {
			continue
		} else if e.Has(ledger.Passed) {
			balance[route{e.Leg, e.Asked, e.Server}] += n
		} else {
			balance[route{e.Leg, e.Asked, e.Server}] -= n
		}
	}
	for r, n := range balance {
		hides[r.asked] = hides[r.asked] || n <= 0
	}
	return hides
}

// nameOf returns that of an agent's node. A file is known by the pods in it.
func (a *Account) nameOf(n *snapshot.Node) string {
	if n.Live {
		return n.Name
	}
	for _, e := range n.Ledger {
		var name string
		switch {
		case e.Leg == ledger.ServerLeg:
			name = a.cluster.NodeOf(e.Server)
		case e.Leg == ledger.ClientLeg && e.Sender != nil:
			if pod := a.cluster.Pod(e.Sender.Workload.Namespace, e.Sender.Pod); pod != nil {
				name = pod.Node
			} else if pods := a.cluster.Pods(e.Sender.Workload); len(pods) == 1 && !e.Sender.Workload.Reserved() {
				name = pods[0].Node
			}
		}
		if name != "" {
			return name
		}
	}
	if len(a.set.Nodes) == 1 {
		return "the captured node"
	}
	return n.Name
}

// addUnseenClients lets a server's queries from other nodes stand in for their clients, where none of those is in the set.
// That is how one agent knows that its replica fails others.
func (a *Account) addUnseenClients() {
	seen := map[netip.Addr]bool{}
	for _, r := range slices.Concat(a.clients.good, a.clients.bad, a.forwarded.good, a.forwarded.bad) {
		if a.homeOf(r) != r.node {
			seen[r.Server] = true
		}
	}
	others := map[*node]*node{}
	for _, r := range slices.Concat(a.served.good, a.served.bad) {
		if !r.Has(ledger.Remote) || seen[r.Server] {
			continue
		}
		if others[r.node] == nil {
			others[r.node] = &node{Node: r.node.Node, name: "other nodes", end: r.node.end, standsIn: true}
		}
		key := *r.Key
		key.Leg, key.Sender, key.Clues = ledger.ClientLeg, &ledger.Sender{Neighbour: 1}, ledger.Passed
		if r = (row{others[r.node], &key, r.Run}); r.Symptom != ledger.None {
			a.clients.bad = append(a.clients.bad, r)
			continue
		}
		if a.clients.good, a.senders = append(a.clients.good, r), append(a.senders, r); r.Outside {
			a.zones = append(a.zones, r)
		}
	}
}

// homeOf returns the node of a row's server, or nil if that is not in the set.
func (a *Account) homeOf(r row) *node {
	switch homes := a.homes[r.Server]; {
	case len(homes) == 1 && !r.Server.IsLinkLocalUnicast() && !a.isService(r.Server):
		return homes[0]
	default:
		if _, own := slices.BinarySearchFunc(homes, r.node.name, func(n *node, name string) int { return cmp.Compare(n.name, name) }); own {
			return r.node
		}
	}
	return nil
}

// serverNode returns the name of that node, or "" if the objects do not know it either.
func (a *Account) serverNode(r row) string {
	if home := a.homeOf(r); home != nil {
		return home.name
	}
	return a.cluster.NodeOf(r.Server)
}

// isService reports whether the objects or a translation show an address to be a Service's.
func (a *Account) isService(addr netip.Addr) bool {
	return a.replicas[addr] != nil || a.cluster.ServiceAt(addr) != nil
}

// untranslated reports whether a query to a Service was not seen to go to any replica, or to a cache that has its address.
func (a *Account) untranslated(r row) bool {
	return r.Symptom != ledger.None && r.Server == r.Asked && a.isService(r.Asked) && a.homeOf(r) == nil && r.lost()
}

// asksClusterDNS reports whether a forwarded query went from a cache to cluster DNS, and not out of the cluster.
func (a *Account) asksClusterDNS(r row) bool {
	inCluster := a.isService(r.Asked) || a.homes[r.Server] != nil || a.cluster.PodAt(r.Server) != nil
	return inCluster && a.knowsCluster[r.Asked] && !a.circles(r)
}

// end returns when the first of some rows' nodes ceased to be watched, on its own clock.
func (rs rows) end() (end time.Time) {
	for i, r := range rs {
		if i == 0 || r.node.end.Before(end) {
			end = r.node.end
		}
	}
	return end
}
