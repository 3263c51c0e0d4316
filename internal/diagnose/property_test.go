package diagnose_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A town is a random cluster of six nodes, simulated from lookups on. The first three have a replica.
// It has a real one's noise: a query in 2,000 is lost on each leg, and an upstream's answer in 200 is slow.
type town struct {
	seed uint64
	// lookups are spread over ten minutes. So many more are on a seventh node, and in a namespace, that no fault strikes.
	lookups, healthy int
	// faults hold in the second half, each with its share of the steps that it can strike.
	faults map[string]float64
	// dropping is a node whose capture has dropped a packet, counted from one.
	dropping int
}

// A visit is one step's way through a town.
type visit struct {
	node, replica, upstream int
	namespace, zone         string
}

// mishaps are the kinds of fault, with the finding and the place that each has to get.
var mishaps = map[string]struct {
	strikes func(visit) bool
	id      finding.ID
	place   string
}{
	"a node loses":        {func(v visit) bool { return v.node == 4 }, "path-loss", "node4"},
	"a namespace is cut":  {func(v visit) bool { return v.namespace == "ns1" }, "path-loss dns-blocked", "ns1"},
	"a replica loses":     {func(v visit) bool { return v.replica == 1 }, "server-silent", "10.244.1.2"},
	"a replica fails":     {func(v visit) bool { return v.replica == 2 && v.zone == "" }, "server-failing", "10.244.2.2"},
	"a replica is slow":   {func(v visit) bool { return v.replica == 0 }, "server-overloaded", "10.244.0.2"},
	"an upstream loses":   {func(v visit) bool { return v.zone != "" && v.upstream == 0 }, "upstream-failing", "192.168.0.53"},
	"an upstream is slow": {func(v visit) bool { return v.zone != "" && v.upstream == 1 }, "upstream-slow", "192.168.0.54"},
	"a zone gives errors": {func(v visit) bool { return v.zone == "vendor3.com" }, "upstream-failing", "vendor3.com"},
}

const townTime = 10 * time.Minute

func (w town) snapshots() (snapshots []*snapshot.Snapshot) {
	var stores [7]*store.Store
	for i := range stores {
		stores[i] = store.NewRecorded(fmt.Sprint("node", i))
	}
	clients := map[[2]int]*workload.Client{}
	for i := range w.lookups + w.healthy {
		// Each lookup has dice of its own, so that a fault changes no other's luck.
		dice := rand.New(rand.NewPCG(w.seed, uint64(i)))
		node, app := dice.IntN(6), dice.IntN(12)
		if i >= w.lookups {
			node, app = 6, 12
		}
		key := [2]int{node, app}
		if clients[key] == nil {
			clients[key] = kit.Client(fmt.Sprint("app", app))
			clients[key].Workload.Namespace, clients[key].Pod = fmt.Sprint("ns", app/3), fmt.Sprint("app", app, "-", node)
		}
		l := w.lookUp(dice, stores[:], visit{node: node, namespace: clients[key].Workload.Namespace})
		stores[node].AddLookups(snapshot.Lookup{Client: clients[key], Lookup: l})
	}
	for i, s := range stores {
		counts := capture.Stats{Responses: 1}
		if i+1 == w.dropping {
			counts.Dropped = 1
		}
		s.AddCapture(tally.NewCapture(counts, analyze.Stats{}), kit.Epoch)
		s.Cover(kit.Epoch, kit.Epoch.Add(townTime))
		snapshots = append(snapshots, s.Snapshot(store.Question{}, kit.Epoch.Add(townTime)))
	}
	return snapshots
}

// lookUp asks for a Service, or for an outside name after two suffixes. A client asks again after five seconds, and then with success.
func (w town) lookUp(dice *rand.Rand, stores []*store.Store, v visit) *analyze.Lookup {
	l := &analyze.Lookup{Start: kit.Epoch.Add(time.Duration(dice.Int64N(int64(townTime)))), Name: fmt.Sprint("svc", dice.IntN(8)), Settings: analyze.Settings{Search: analyze.ClusterSearch(v.namespace, "cozy.local"), Ndots: 5}}
	names, zone := []string{l.Name + "." + l.Settings.Search[0]}, ""
	if dice.IntN(2) == 0 {
		zone = fmt.Sprint("vendor", dice.IntN(8), ".com")
		l.Name = "api." + zone
		names = []string{l.Name + "." + l.Settings.Search[0], l.Name + "." + l.Settings.Search[1], l.Name}
	}
	l.ResolvedAs = names[len(names)-1]
	for _, name := range names {
		if v.replica, v.upstream = dice.IntN(3), dice.IntN(2); name == l.Name {
			v.zone = zone
		}
		step := w.step(dice, stores[v.replica], v, name, l.Start.Add(l.Duration))
		if step.Offset = l.Duration; name != l.ResolvedAs && step.Result == analyze.Answer {
			step.Result, step.Queries[len(step.Queries)-1].Result = analyze.NXDomain, analyze.NXDomain
		}
		for i := range step.Queries {
			step.Queries[i].Offset += step.Offset
		}
		if l.Steps, l.Duration, l.Queries = append(l.Steps, step), l.Duration+step.Duration, l.Queries+len(step.Queries); step.Result == analyze.ServFail {
			l.Outcome, l.ResolvedAs = analyze.Failed, ""
			break
		}
	}
	return l
}

func (w town) step(dice *rand.Rand, home *store.Store, v visit, name string, at time.Time) analyze.Step {
	const noise, tail = 0.0005, 0.005
	struck := map[string]bool{}
	for _, kind := range slices.Sorted(maps.Keys(mishaps)) {
		struck[kind] = dice.Float64() < w.faults[kind] && mishaps[kind].strikes(v) && at.Sub(kit.Epoch) > townTime/2 && v.node < 6
	}
	chance := func(p float64) bool { return dice.Float64() < p && v.node < 6 }
	onPath, inServer, atUpstream, slowly := chance(noise), chance(noise), chance(noise), chance(tail)

	replica := netip.AddrFrom4([4]byte{10, 244, byte(v.replica), 2})
	q := analyze.Query{Type: dns.TypeA, Asked: kit.Service, Server: replica, Passed: true, Result: analyze.Answer, Latency: time.Millisecond}
	served := analyze.ServedQuery{Arrived: at, Server: replica, Name: name, Passed: true, Remote: v.node != v.replica}
	forwarded := analyze.ForwardedQuery{Sent: at, Forwarder: replica, Upstream: upstreams[v.upstream], Server: upstreams[v.upstream], Name: name, Type: dns.TypeA, Passed: true}
	switch {
	case struck["a namespace is cut"]:
		q.Server, q.Passed, q.Result = kit.Service, false, analyze.Timeout
	case struck["a node loses"], onPath:
		q.Result = analyze.Timeout
	case struck["a replica loses"], inServer:
		q.Result, served.Result = analyze.Timeout, analyze.Timeout
	case struck["a replica fails"]:
		q.Result, served.Result = analyze.ServFail, analyze.ServFail
	default:
		if served.Forwarded = v.zone != ""; served.Forwarded {
			forwarded.Result, forwarded.Latency, served.Upstream = analyze.Answer, 10*time.Millisecond, 10*time.Millisecond
			switch {
			case struck["an upstream loses"], atUpstream:
				forwarded.Result, forwarded.Latency, served.Upstream = analyze.Timeout, 0, 2*time.Second
			case struck["a zone gives errors"]:
				forwarded.Result, q.Result = analyze.ServFail, analyze.ServFail
			case struck["an upstream is slow"]:
				forwarded.Latency, served.Upstream = 1500*time.Millisecond, 1500*time.Millisecond
			case slowly:
				forwarded.Latency = time.Duration(dice.Int64N(int64(1500 * time.Millisecond)))
				served.Upstream = forwarded.Latency
			}
			home.AddForwarded(&forwarded, &workload.Client{})
		}
		if q.Latency += served.Upstream; struck["a replica is slow"] {
			q.Latency += 1500 * time.Millisecond
		}
		served.Result, served.Latency = q.Result, q.Latency
	}
	home.AddServed(&served)

	step := analyze.Step{Name: name, Result: q.Result, Duration: q.Latency, Queries: []analyze.Query{q}}
	if q.Result == analyze.Timeout {
		q.Server, q.Passed, q.Result, q.Offset = replica, true, analyze.Answer, 5*time.Second
		step.Queries[0].Latency, step.Queries, step.Result, step.Duration = 0, append(step.Queries, q), q.Result, q.Offset+q.Latency
	}
	return step
}

func (w town) diagnose() diagnose.Diagnosis {
	return diagnose.Diagnose(snapshot.NewSet(w.snapshots()...), nil, 0)
}

// alarms returns the findings above info that are about no waste, past ones too.
func alarms(d diagnose.Diagnosis) []finding.Finding {
	return slices.DeleteFunc(d.Findings(), func(f finding.Finding) bool { return f.Severity == finding.Info || f.OnlyCosts })
}

// finds reports whether a kind of fault has its finding, at its place.
func finds(d diagnose.Diagnosis, kind string) bool {
	return slices.ContainsFunc(alarms(d), func(f finding.Finding) bool {
		return f.Active && strings.Contains(string(mishaps[kind].id), string(f.ID)) && strings.Contains(fmt.Sprint(f.Where), mishaps[kind].place)
	})
}

// randomTowns have two faults each, and between them every pair of kinds.
func randomTowns() (towns []town) {
	kinds := slices.Sorted(maps.Keys(mishaps))
	for i, a := range kinds {
		for _, b := range kinds[:i] {
			dice := rand.New(rand.NewPCG(uint64(len(towns)), 1))
			towns = append(towns, town{seed: dice.Uint64(), lookups: 3000, faults: map[string]float64{a: 0.2 + 0.7*dice.Float64(), b: 0.2 + 0.7*dice.Float64()}})
		}
	}
	return towns
}

func TestOneFaultErasesNoOther(t *testing.T) {
	for i, w := range randomTowns() {
		w.dropping = 1 + i%6
		d := w.diagnose()
		for kind := range w.faults {
			if !finds(d, kind) {
				t.Errorf("%v: nothing says that %s:\n%s", w, kind, outline(alarms(d)))
			}
		}

		harm, explained := d.TotalHarm(), uint64(0)
		for _, f := range d.Findings() {
			explained += f.Hurt
		}
		kit.Equal(t, "the harm adds up", harm.Hurt, explained+harm.Unexplained)
		kit.Equal(t, "nearly all is explained", true, harm.Unexplained*100 < harm.Lookups)
	}
}

func TestTheOrderOfNodesChangesNothing(t *testing.T) {
	for _, w := range randomTowns()[:6] {
		snapshots := w.snapshots()
		want := diagnose.Diagnose(snapshot.NewSet(snapshots...), nil, 0)
		slices.Reverse(snapshots)
		got := diagnose.Diagnose(snapshot.NewSet(snapshots...), nil, 0)
		kit.Equal(t, "findings", alarms(want), alarms(got))
		kit.Equal(t, "verdict", want.Verdict, got.Verdict)
	}
}

func TestHealthyTrafficAddsNoFinding(t *testing.T) {
	ids := func(w town) (ids []finding.ID) {
		for _, f := range alarms(w.diagnose()) {
			ids = append(ids, f.ID)
		}
		return slices.Compact(slices.Sorted(slices.Values(ids)))
	}
	for seed, faults := range []map[string]float64{nil, nil, {"a node loses": 0.3}, {"a zone gives errors": 1}} {
		w := town{seed: uint64(seed), lookups: 1500, faults: faults}
		want := ids(w)
		kit.Equal(t, "findings", len(faults), len(want))
		w.healthy = 10 * w.lookups
		kit.Equal(t, "beside ten times the healthy traffic", want, ids(w))
		w.healthy, w.lookups = 0, 10*w.lookups
		kit.Equal(t, "with ten times all traffic, noise too", want, ids(w))
	}
}

// BenchmarkSweep prints in how many of 20 towns each share of each kind of fault is found, and the rate of false alarms.
func BenchmarkSweep(b *testing.B) {
	const towns, healthyTowns, lookups = 20, 500, 6000
	for b.Loop() {
		for _, kind := range slices.Sorted(maps.Keys(mishaps)) {
			fmt.Print(kind, ":")
			for _, share := range []float64{0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.5, 1} {
				found := 0
				for seed := range uint64(towns) {
					if finds(town{seed: seed, lookups: lookups, faults: map[string]float64{kind: share}}.diagnose(), kind) {
						found++
					}
				}
				fmt.Printf(" %g%%: %d", 100*share, found)
			}
			fmt.Println()
		}
		alarmed := 0
		for seed := range uint64(healthyTowns) {
			if d := (town{seed: seed, lookups: lookups}).diagnose(); len(alarms(d)) > 0 || d.Verdict.Status != diagnose.Healthy {
				alarmed++
			}
		}
		fmt.Printf("false alarms: %d of %d\n", alarmed, healthyTowns)
	}
}
