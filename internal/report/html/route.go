package html

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// The picture has so many servers, and legs on each side of one. Those that lose most come first.
const maxRoutes, maxLegs = 8, 4

// A route is a server, with the workloads that ask it and the upstreams that it asks.
type route struct {
	Address, Holder string
	In, Out         side
	total           tally.ServerUse
}

type side struct {
	Legs []leg
	More int
}

type leg struct {
	Name string
	tally.ServerUse
}

func (l leg) Figures() string {
	text := fmt.Sprintf("%s, %s lost", phrase.Count(l.Answered+l.Lost, "query"), phrase.Percent(l.Lost, l.Answered+l.Lost))
	if l.Answered > 0 {
		text += ", " + phrase.Seconds(l.mean().Seconds())
	}
	return text
}

func (l leg) mean() time.Duration { return l.Wait / time.Duration(max(1, l.Answered)) }

// Class marks a leg that loses more than the odd query, or is slow.
func (l leg) Class() string {
	switch {
	case l.Lost*50 > l.Answered:
		return "critical"
	case l.mean() >= snapshot.SlowOutside:
		return "warning"
	}
	return ""
}

func worstFirst(a, b tally.ServerUse) int {
	return cmp.Or(cmp.Compare(b.Lost, a.Lost), cmp.Compare(b.Answered, a.Answered))
}

func newSide(byName map[string]tally.ServerUse) side {
	var legs []leg
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		legs = append(legs, leg{name, byName[name]})
	}
	slices.SortStableFunc(legs, func(a, b leg) int { return worstFirst(a.ServerUse, b.ServerUse) })
	return side{legs[:min(len(legs), maxLegs)], max(0, len(legs)-maxLegs)}
}

type legTable map[netip.Addr]map[string]tally.ServerUse

func (t legTable) add(server netip.Addr, name string, l tally.ServerUse) {
	if !server.IsValid() || l.Answered+l.Lost == 0 {
		return
	}
	if t[server] == nil {
		t[server] = map[string]tally.ServerUse{}
	}
	sum := t[server][name]
	sum.Merge(l)
	t[server][name] = sum
}

func routes(set *snapshot.Set, holder func(netip.Addr) string) (all []route) {
	in, out := legTable{}, legTable{}
	for _, w := range set.Total.Workloads {
		for _, l := range w.Servers {
			in.add(l.Server, w.Ref.String(), l)
		}
	}
	for _, node := range set.Nodes {
		for _, slice := range node.Timeline {
			for _, p := range slice.Paths {
				if p.Leg == snapshot.UpstreamLeg {
					out.add(p.Forwarder, p.Server.String(), tally.ServerUse{Answered: p.Answered, Lost: p.Lost, Wait: p.Wait})
				}
			}
		}
	}

	// Behind a node cache, no workload asks the replicas itself.
	servers := slices.AppendSeq(slices.Collect(maps.Keys(in)), maps.Keys(out))
	slices.SortFunc(servers, netip.Addr.Compare)
	for _, server := range slices.Compact(servers) {
		r := route{Address: server.String(), Holder: holder(server), In: newSide(in[server]), Out: newSide(out[server])}
		for _, l := range slices.Concat(r.In.Legs, r.Out.Legs) {
			r.total.Merge(l.ServerUse)
		}
		all = append(all, r)
	}
	slices.SortStableFunc(all, func(a, b route) int { return worstFirst(a.total, b.total) })
	return all[:min(len(all), maxRoutes)]
}
