package diagnose

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// hops is the way that queries take, as all nodes saw it together.
//
// A fault on one hop shows on all that come before it: a dead upstream looks like
// a silent replica, which looks like a blocked pod. So the rules go from the far
// end to the near one, and each takes the trouble that it explains out of the views.
type hops struct {
	cluster *cluster
	tallies *tally.Summary
	views   []*view
	causes  []*cause
	// silences are what the rules leave unexplained of the clients' losses.
	silences []*silence
}

// A view is one node's traffic, by leg.
type view struct {
	*snapshot.Node
	name                       string
	clients, served, forwarded traffic
	// byWorkload is made when it is first needed.
	byWorkload map[workload.Ref]traffic
}

// pathsOf returns a workload's paths, with the trouble that rules have set aside.
func (v *view) pathsOf(ref workload.Ref) traffic {
	if v.byWorkload == nil {
		named := trafficOf(v.Node).where(func(p *snapshot.Path) bool { return p.Client != nil })
		v.byWorkload = groupBy(named, func(p *snapshot.Path) workload.Ref { return p.Client.Workload })
	}
	return v.byWorkload[ref]
}

// A cause is a finding about a hop.
type cause struct {
	Finding
	// explains reports whether it accounts for a path's trouble, given that the times agree. It may be nil.
	explains func(*snapshot.Path) bool
	// zone, if set, holds all the names that it harms.
	zone string
}

// hopRules run in this order.
var hopRules = []func(*hops) []*cause{
	forwardingLoop, upstreamFailing, upstreamSlow, serverFailing, serverOverloaded, noDNSEndpoints, rolloutLoss,
	(*hops).findSilences, unseenUpstream, pathLoss, serverSilent,
}

func judgeHops(set *snapshot.Set, c *cluster) *hops {
	h := &hops{cluster: c, tallies: set.Total}
	for _, node := range set.Nodes {
		if node.Timeline == nil && set.Rest.Nodes > 0 {
			continue
		}
		legs := groupBy(trafficOf(node), func(p *snapshot.Path) snapshot.Leg { return p.Leg })
		v := &view{Node: node, clients: legs[snapshot.ClientLeg], served: legs[snapshot.ServerLeg], forwarded: legs[snapshot.UpstreamLeg]}
		// That a response was not delivered is known for sure, and has a finding of its own.
		v.clients = v.clients.acquit(func(p *snapshot.Path) bool { return p.Undelivered*2 > p.Lost })
		v.name, h.views = c.nodeOf(v), append(h.views, v)
		if !v.Live && v.name == v.Name && len(set.Nodes) == 1 {
			v.name = "the captured node" // and not its file
		}
	}
	for _, rule := range hopRules {
		for _, found := range rule(h) {
			h.accept(found)
			found.addVictims(set.Rest.Troubled)
		}
	}
	return h
}

// accept adds a cause, and lists as its victims the clients whose trouble it explains.
func (h *hops) accept(c *cause) {
	h.causes = append(h.causes, c)
	if c.explains == nil {
		return
	}
	during := c.during()
	explained := func(p *snapshot.Path) bool {
		if !troubleOf(p).Overlaps(during) || !c.explains(p) {
			return false
		}
		if p.Client != nil {
			c.Affected = append(c.Affected, p.Client.Workload)
		}
		return true
	}
	for _, v := range h.views {
		v.clients, v.served, v.forwarded = v.clients.acquit(explained), v.served.acquit(explained), v.forwarded.acquit(explained)
	}
}

// during allows for a client's query coming before those that are forwarded for it, and its retry after.
func (c *cause) during() snapshot.Span { return c.seen.Widen(6 * time.Second) }

// addVictims completes the list with the workloads that had the same trouble on the nodes that were not judged.
func (c *cause) addVictims(troubled []snapshot.Path) {
	explains := c.explains
	if server, err := netip.ParseAddr(c.Server); explains == nil && err == nil {
		explains = func(p *snapshot.Path) bool { return p.Server == server }
	}
	for i := range troubled {
		if p := &troubled[i]; explains != nil && troubleOf(p).Overlaps(c.during()) && explains(p) {
			c.Affected = append(c.Affected, p.Client.Workload)
		}
	}
	slices.SortFunc(c.Affected, workload.Ref.Compare)
	c.Affected = slices.Compact(c.Affected)
}

// troubleOf returns when a path's queries were lost, late or failed.
func troubleOf(p *snapshot.Path) snapshot.Span {
	switch {
	case !p.Troubled():
		return snapshot.Span{}
	case p.Failed > 0:
		return p.Losses.Union(p.Answers)
	}
	return p.Losses.Union(p.Delays)
}

// harming returns the causes that a workload suffered from at some time in a span.
func (h *hops) harming(ref workload.Ref, span snapshot.Span) []*cause {
	return slices.DeleteFunc(slices.Clone(h.causes), func(c *cause) bool {
		return !c.seen.Widen(steady).Overlaps(span) || !slices.Contains(c.Affected, ref)
	})
}

// faultsBy sorts sightings by some address, and then into faults.
func faultsBy(sightings []*silence, key func(*silence) netip.Addr) (faults [][]*silence) {
	groups := map[netip.Addr][]*silence{}
	for _, s := range sightings {
		groups[key(s)] = append(groups[key(s)], s)
	}
	for _, addr := range slices.SortedFunc(maps.Keys(groups), netip.Addr.Compare) {
		faults = append(faults, together(groups[addr])...)
	}
	return faults
}

func byServer(s *silence) netip.Addr { return s.server }

// A harmTally is what the sightings of one fault have together.
type harmTally struct {
	snapshot.Flow
	paths traffic
}

func tallyOf(sightings []*silence) (t harmTally) {
	for _, s := range sightings {
		t.Add(&s.Flow)
		t.Answered, t.paths = t.Answered+s.answered, append(t.paths, s.paths...)
	}
	return t
}

func nodeNames(sightings []*silence) (names []string) {
	for _, s := range sightings {
		names = append(names, s.view.name)
	}
	return sortedSet(names)
}

// describeAll lists some addresses, each with what it is.
func (h *hops) describeAll(addrs []netip.Addr) string {
	return phrase.List(addrTexts(addrs, h.cluster.describe))
}

// joinAddrs is for a subject.
func joinAddrs(addrs []netip.Addr) string {
	return strings.Join(addrTexts(addrs, netip.Addr.String), " ")
}

// listAddrs is for a sentence.
func listAddrs(addrs []netip.Addr) string { return phrase.List(addrTexts(addrs, netip.Addr.String)) }

func addrTexts(addrs []netip.Addr, text func(netip.Addr) string) (texts []string) {
	for _, addr := range addrs {
		texts = append(texts, text(addr))
	}
	return texts
}

// about names a finding's one address.
func (f Finding) about(addr netip.Addr) Finding {
	f.Subject, f.Server = cmp.Or(f.Subject, addr.String()), addr.String()
	return f
}

// together sorts silences into those of one fault, as several nodes or pods saw it. It keeps the latest few.
func together(silences []*silence) (faults [][]*silence) {
	const maxFaults = 4
	slices.SortStableFunc(silences, func(a, b *silence) int { return cmp.Compare(a.Losses.First, b.Losses.First) })
	var reach snapshot.Instant
	for _, s := range silences {
		if len(faults) == 0 || s.Losses.First > reach {
			faults = append(faults, nil)
		}
		faults[len(faults)-1] = append(faults[len(faults)-1], s)
		reach = max(reach, min(s.until, s.Losses.Last.Add(snapshot.RecentPeriod)))
	}
	return faults[max(0, len(faults)-maxFaults):]
}

// conclude completes the finding for one fault.
func (f Finding) conclude(views []*silence) Finding {
	healed := true
	latest := views[0]
	f.Affected = []workload.Ref{}
	for _, v := range views {
		f.seen, f.weight, healed = f.seen.Union(v.Losses), f.weight+v.Lost, healed && v.healed()
		if v.Losses.Last > latest.Losses.Last {
			latest = v
		}
		for _, p := range v.paths {
			if p.Client != nil {
				f.Affected = append(f.Affected, p.Client.Workload)
			}
		}
	}
	slices.SortFunc(f.Affected, workload.Ref.Compare)
	if f.Affected = slices.Compact(f.Affected); healed {
		f.heal(" It has stopped since.")
	}
	return f.asOf(latest.view.End)
}
