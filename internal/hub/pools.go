package hub

import (
	"maps"
	"math"
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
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
	leastRate  = 1e-4
	maxServers = 4096
	// peers is how many of the latest deltas say what is usual. They are of nearly the same time as the next, so a fault that has
	// just begun on all nodes makes none stand out.
	peers = 128
	// swapEvery bounds how fast suspects replace each other, since each leaves a ledger in the history.
	swapEvery = 2 * time.Second
)

var (
	quietPool    = history.Where{Name: "other nodes", Pool: true}
	troubledPool = history.Where{Name: "further nodes", Pool: true}
)

// pools decides where each delta's ledger goes.
type pools struct {
	// deltas counts those that were weighed, and is the clock by which usual fades.
	deltas float64
	usual  map[netip.Addr]usual
	nodes  map[string]trouble
	// servers and suspects hold until when each is kept apart.
	servers, suspects map[string]time.Time
	swapped           time.Time
}

func newPools() *pools {
	return &pools{usual: map[netip.Addr]usual{}, nodes: map[string]trouble{}, servers: map[string]time.Time{}, suspects: map[string]time.Time{}}
}

// usual is the steps of all nodes at one server, as of some delta.
type usual struct {
	locate.Sample
	at float64
}

// An excess is the troubled steps that a node had, and those that its peers' rates would give it.
type excess struct{ bad, due float64 }

// evidence is Poisson's log-likelihood ratio.
func (e excess) evidence() float64 {
	if e.bad <= e.due || e.bad < 1.5 {
		return 0
	}
	return e.bad*math.Log(e.bad/e.due) - (e.bad - e.due)
}

// trouble is a node's. That at servers which fail everyone is kept apart, or it would drown the rest.
type trouble struct {
	well, failing excess
	at            time.Time
}

func (t trouble) fadedTo(now time.Time) trouble {
	weight := math.Exp(-max(0, now.Sub(t.at).Seconds()) / memory.Seconds())
	return trouble{excess{t.well.bad * weight, t.well.due * weight}, excess{t.failing.bad * weight, t.failing.due * weight}, now}
}

// surprise is the evidence that a node has more trouble than its peers.
func (p *pools) surprise(node string) float64 {
	return p.nodes[node].well.evidence() + p.nodes[node].failing.evidence()
}

// place returns where a node's delta goes, in a cluster of so many.
func (p *pools) place(node string, d *snapshot.Delta, nodes int, now time.Time) history.Where {
	own := history.Where{Name: node}
	if nodes <= maxApart {
		return own
	}
	samples, serves := samplesOf(d)
	if p.weigh(node, samples, now); serves && (len(p.servers) < maxApart || !p.servers[node].IsZero()) {
		p.servers[node] = now.Add(apartFor)
	}
	surprise := p.surprise(node)
	if surprise >= suspicious && (!p.suspects[node].IsZero() || p.makeRoom(surprise, now)) {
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

// samplesOf returns a delta's steps by server, and whether its node serves others.
func samplesOf(d *snapshot.Delta) (samples map[netip.Addr]locate.Sample, serves bool) {
	samples = map[netip.Addr]locate.Sample{}
	for _, b := range d.Buckets {
		for i := range b.Ledger {
			e := &b.Ledger[i]
			serves = serves || e.Has(ledger.Remote)
			if e.Leg != ledger.ClientLeg || e.Margin != ledger.ByRoute && e.Effect == ledger.Harmless {
				continue
			}
			s, steps := samples[e.Server], float64(e.Total().Count)
			if s.Trials += steps; e.Symptom != ledger.None {
				s.Bad += steps
			}
			samples[e.Server] = s
		}
	}
	return samples, serves
}

// weigh compares a node's samples with what is usual, and then adds them to that.
func (p *pools) weigh(node string, samples map[netip.Addr]locate.Sample, now time.Time) {
	p.deltas++
	t := p.nodes[node].fadedTo(now)
	for server, own := range samples {
		u, known := p.usual[server]
		weight := math.Exp((u.at - p.deltas) / peers)
		others := locate.Sample{Bad: u.Bad * weight, Trials: u.Trials * weight}
		// A server that few others use, or a Service's address that only lost queries keep, has no usual rate.
		const fewest = 20
		rate, e := leastRate, &t.well
		if others.Trials > fewest*own.Trials {
			rate = max(rate, others.Rate())
		}
		if rate >= hops.Budget {
			e = &t.failing
		}
		e.bad, e.due = e.bad+own.Bad, e.due+rate*own.Trials
		if known || len(p.usual) < maxServers {
			p.usual[server] = usual{others.Plus(own), p.deltas}
		}
	}
	p.nodes[node] = t
}

// makeRoom lets the least suspect give way to one that is clearly more so.
func (p *pools) makeRoom(surprise float64, now time.Time) bool {
	if len(p.suspects) < maxApart {
		return true
	} else if now.Sub(p.swapped) < swapEvery {
		return false
	}
	least, weakest := surprise/2, ""
	for node := range p.suspects {
		if s := p.surprise(node); s < least {
			least, weakest = s, node
		}
	}
	if weakest == "" {
		return false
	}
	delete(p.suspects, weakest)
	p.swapped = now
	return true
}

func (p *pools) tidy(now time.Time) {
	over := func(_ string, until time.Time) bool { return now.After(until) }
	maps.DeleteFunc(p.servers, over)
	maps.DeleteFunc(p.suspects, over)
	maps.DeleteFunc(p.usual, func(_ netip.Addr, u usual) bool { return p.deltas-u.at > 4*peers })
	maps.DeleteFunc(p.nodes, func(_ string, t trouble) bool { return now.Sub(t.at) > 2*memory })
}
