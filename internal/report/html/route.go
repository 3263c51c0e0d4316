package html

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// The picture has so many servers, and legs on each side of one. Those that lose most come first.
const maxRoutes, maxLegs = 8, 4

// A route is a server, with the nodes that ask it and the upstreams that it asks.
type route struct {
	Address, Holder string
	In, Out         side
	total           hops.Link
}

type side struct {
	Legs []leg
	More int
}

type leg struct{ hops.Link }

func (l leg) Name() string {
	if l.Node == "" {
		return l.Upstream.String()
	}
	return l.Node
}

func (l leg) Figures() string {
	unit := "step"
	if l.Node == "" {
		unit = "query"
	}
	text := fmt.Sprintf("%s, %s lost", phrase.Count(l.Answered+l.Lost, unit), phrase.Percent(l.Lost, l.Answered+l.Lost))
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
	case l.mean() >= ledger.LateOutside:
		return "warning"
	}
	return ""
}

func worstFirst(a, b hops.Link) int {
	return cmp.Or(cmp.Compare(b.Lost, a.Lost), cmp.Compare(b.Answered, a.Answered))
}

func (s *side) add(l hops.Link) {
	if len(s.Legs) == maxLegs {
		s.More++
	} else {
		s.Legs = append(s.Legs, leg{l})
	}
}

func routes(d diagnose.Diagnosis) (all []route) {
	links, index := d.Account.Links(), map[netip.Addr]int{}
	slices.SortStableFunc(links, worstFirst)
	for _, l := range links {
		if !l.Server.IsValid() {
			continue
		}
		if _, known := index[l.Server]; !known {
			index[l.Server], all = len(all), append(all, route{Address: l.Server.String(), Holder: d.Cluster.Holder(l.Server)})
		}
		r := &all[index[l.Server]]
		if r.total.Answered, r.total.Lost = r.total.Answered+l.Answered, r.total.Lost+l.Lost; l.Node == "" {
			r.Out.add(l)
		} else {
			r.In.add(l)
		}
	}
	slices.SortStableFunc(all, func(a, b route) int { return worstFirst(a.total, b.total) })
	return all[:min(len(all), maxRoutes)]
}
