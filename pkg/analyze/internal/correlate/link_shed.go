package correlate

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// An account is what a flood is charged to. A pod can forge addresses, but not
// the interface through which its packets come in.
type account struct {
	iface uint32
	addr  netip.Addr
}

func (c *call) account() account {
	switch point := c.first.Query.Point; {
	case point.Interface != 0 && point.Direction != capture.Undirected:
		return account{iface: point.Interface}
	case !c.client.answered && !c.first.Answered():
		return account{} // forged addresses get no answers, and share one account
	}
	return account{addr: c.sender.Addr}
}

// MakeRoom is part of [exchange.Consumer].
func (a *Linker) MakeRoom() {
	if a.held >= a.cfg.MaxQueries {
		a.shed()
	}
}

// shed makes room. It stops waiting for what is merely possible and, if that is
// not enough, ends all lookups of the heaviest clients, so that the others stay
// exact. Their queries are still counted.
func (a *Linker) shed() {
	target := a.cfg.MaxQueries * 3 / 4
	if a.sweep(forUsual); a.held <= target {
		return
	}
	load := map[account]int{}
	for _, o := range a.open {
		load[o.call.account()] += o.call.size() + 1
	}
	heaviest := slices.SortedFunc(maps.Keys(load), func(x, y account) int {
		return cmp.Or(cmp.Compare(load[y], load[x]), cmp.Compare(x.iface, y.iface), x.addr.Compare(y.addr))
	})
	doomed := map[account]bool{}
	for held := a.held; held > target; heaviest = heaviest[1:] {
		doomed[heaviest[0]], held = true, held-load[heaviest[0]]
	}
	a.stats.ShedClients += uint64(len(doomed))
	a.cutWhere(func(c *call) bool {
		if !doomed[c.account()] {
			return false
		}
		a.stats.EvictedLookups++
		c.client.shedAt = a.Now
		return true
	})
}
