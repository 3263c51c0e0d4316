package hub

import (
	"maps"
	"math"
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/hub/history"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
)

// A fault is located by comparing nodes, but five thousand ledgers are too many to keep and to judge every few seconds.
// So in a large cluster a node keeps its own only while it serves others, or has more trouble than its servers give
// everyone. The rest are added up in two pools, which stand for their nodes as siblings.

const (
	// maxApart is the most nodes that all have their own ledgers, and the room for suspects among more. Servers have as much again.
	maxApart = 128
	// apartFor outlasts the time for which a finding is active, so that a node is seen to recover.
	apartFor = snapshot.RecentPeriod + 5*time.Minute
	// memory is how long trouble counts.
	memory = time.Minute
	// suspicious is the evidence, as a log-likelihood ratio, that chance gives about one node in three thousand.
	suspicious = 8
	// leastRate keeps a first loss from being infinitely surprising.
	leastRate                    = 1e-4
	maxServers, maxServersOfNode = 4096, 64
)

var (
	quietPool    = history.Where{Name: "other nodes", Pool: true}
	troubledPool = history.Where{Name: "further nodes", Pool: true}
)

// pools decides where each delta's ledger goes.
type pools struct {
	// usual has the steps of all nodes, and nodes those of each.
	usual byServer
	nodes map[string]byServer
	// servers and suspects hold until when each is kept apart.
	servers, suspects map[string]time.Time
}

func newPools() *pools {
	return &pools{usual: byServer{}, nodes: map[string]byServer{}, servers: map[string]time.Time{}, suspects: map[string]time.Time{}}
}

// A fading is some steps and the troubled among them, in which the past weighs ever less.
type fading struct {
	bad, steps float64
	at         time.Time
}

type byServer map[netip.Addr]fading

func (all byServer) add(server netip.Addr, bad, steps float64, now time.Time, room int) {
	f, known := all[server]
	if weight := math.Exp(-max(0, now.Sub(f.at).Seconds()) / memory.Seconds()); known || len(all) < room {
		all[server] = fading{f.bad*weight + bad, f.steps*weight + steps, now}
	}
}

// surprise is the evidence that a node has more trouble than is usual now. The servers that are well are taken together.
func (p *pools) surprise(node string) (evidence float64) {
	// excess is Poisson's log-likelihood ratio.
	excess := func(bad, due float64) float64 {
		if bad <= due || bad < 1.5 {
			return 0
		}
		return bad*math.Log(bad/due) - (bad - due)
	}
	var bad, due float64
	for server, own := range p.nodes[node] {
		// A server that few others use, or a Service's address that only lost queries keep, has no usual rate.
		const others = 20
		rate := leastRate
		if usual := p.usual[server]; usual.steps >= others*own.steps {
			rate = max(rate, usual.bad/usual.steps)
		}
		if rate >= hops.Budget {
			evidence += excess(own.bad, rate*own.steps)
		} else {
			bad, due = bad+own.bad, due+rate*own.steps
		}
	}
	return evidence + excess(bad, due)
}

// place returns where a node's delta goes, in a cluster of so many.
func (p *pools) place(node string, d *snapshot.Delta, nodes int, now time.Time) history.Where {
	own := history.Where{Name: node}
	if nodes <= maxApart {
		return own
	}
	if p.weigh(node, d, now) && (len(p.servers) < maxApart || !p.servers[node].IsZero()) {
		p.servers[node] = now.Add(apartFor)
	}
	surprise := p.surprise(node)
	if surprise >= suspicious && (!p.suspects[node].IsZero() || p.makeRoom(surprise)) {
		p.suspects[node] = now.Add(apartFor)
	}
	switch {
	case !p.servers[node].IsZero() || !p.suspects[node].IsZero():
		return own
	case surprise >= suspicious:
		return troubledPool
	}
	return quietPool
}

// weigh counts a delta's steps, and reports whether its node serves others.
func (p *pools) weigh(node string, d *snapshot.Delta, now time.Time) (serves bool) {
	if p.nodes[node] == nil {
		p.nodes[node] = byServer{}
	}
	for _, b := range d.Buckets {
		for i := range b.Ledger {
			e := &b.Ledger[i]
			serves = serves || e.Has(ledger.Remote)
			if e.Leg != ledger.ClientLeg || e.Margin != ledger.ByRoute && e.Effect == ledger.Harmless {
				continue
			}
			steps, bad := float64(e.Total().Count), 0.0
			if e.Symptom != ledger.None {
				bad = steps
			}
			p.usual.add(e.Server, bad, steps, now, maxServers)
			p.nodes[node].add(e.Server, bad, steps, now, maxServersOfNode)
		}
	}
	return serves
}

// makeRoom lets the least suspect give way to one that is clearly more so.
func (p *pools) makeRoom(surprise float64) bool {
	if len(p.suspects) < maxApart {
		return true
	}
	least, weakest := surprise/2, ""
	for node := range p.suspects {
		if s := p.surprise(node); s < least {
			least, weakest = s, node
		}
	}
	delete(p.suspects, weakest)
	return weakest != ""
}

func (p *pools) tidy(now time.Time) {
	over := func(_ string, until time.Time) bool { return now.After(until) }
	maps.DeleteFunc(p.servers, over)
	maps.DeleteFunc(p.suspects, over)
	faded := func(_ netip.Addr, f fading) bool { return now.Sub(f.at) > 2*memory }
	maps.DeleteFunc(p.usual, faded)
	maps.DeleteFunc(p.nodes, func(_ string, own byServer) bool {
		maps.DeleteFunc(own, faded)
		return len(own) == 0
	})
}
