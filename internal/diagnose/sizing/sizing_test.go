package sizing_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/sizing"
	"github.com/dnsprobe/dnsprobe/internal/hub/hubtest"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A scene is three nodes with a replica each. Its functions say what happens in a second.
type scene struct {
	// asks returns the queries of the workloads web and batch to one replica.
	asks func(second, replica int) (web, batch int)
	// takes returns a replica's time for each, and may be nil.
	takes func(second, queries int) time.Duration
	// upstream, if it is valid, is forwarded every query.
	upstream netip.Addr
	nodes    string
}

const seconds = 300

// play returns the sizing by the agents, having checked that the hub's is the same.
func (s scene) play(t *testing.T) sizing.Sizing {
	c, random := hubtest.New(t.TempDir(), time.Date(2026, 1, 5, 3, 0, 0, 0, time.UTC)), rand.New(rand.NewPCG(1, 1))
	defer c.Close()
	var agents []*hubtest.Agent
	for i := range 3 {
		agents = append(agents, c.StartAgent(fmt.Sprint("node", i, s.nodes)))
	}
	web, batch := kit.Client("web"), kit.Client("batch")
	for second := range seconds {
		for half := range 2 { // so that deltas part a second
			for replica, agent := range agents {
				fromWeb, fromBatch := s.asks(second, replica)
				for i := half; i < fromWeb+fromBatch; i += 2 {
					at, client, took := c.Now.Add(time.Duration(random.Int64N(int64(time.Second/2)))), web, 200*time.Microsecond
					if i >= fromWeb {
						client = batch
					}
					if s.takes != nil {
						took = s.takes(second, fromWeb+fromBatch)
					}
					l := kit.Lookup("db.shop.svc.cluster.local", analyze.Answer)
					l.Start, l.Steps[0].Queries[0].Asked, l.Steps[0].Queries[0].Server = at, kit.Service, kit.Replica(replica)
					agent.AddLookups(snapshot.Lookup{Client: client, Lookup: l})
					agent.AddServed(&analyze.ServedQuery{Arrived: at, Server: kit.Replica(replica), Name: l.Name, Result: analyze.Answer, Latency: took})
					if s.upstream.IsValid() {
						agent.AddForwarded(&analyze.ForwardedQuery{Sent: at, Forwarder: kit.Replica(replica), Upstream: s.upstream, Server: s.upstream, Name: "example.com", Result: analyze.Answer}, web)
					}
				}
			}
			if c.Now = c.Now.Add(time.Second / 2); (2*second+half)%21 == 20 {
				c.Push()
				c.Tidy()
				kit.Must(0, c.Checkpoint())
			}
		}
	}
	c.Push()
	set := snapshot.NewSet()
	for _, agent := range agents {
		agent.Tidy(c.Now)
		set.Add(agent.Snapshot(store.Question{}, c.Now))
	}
	of := func(set *snapshot.Set) sizing.Sizing {
		d := diagnose.Diagnose(set, nil, 0)
		return sizing.New(set, d.Account, d.Cluster)
	}
	kit.Equal(t, "through the hub", of(set), of(kit.Must(c.Ask(wire.Request{})).Set()))
	return of(set)
}

func steady(n int) func(int, int) (int, int) { return func(int, int) (int, int) { return n, 0 } }

func says(t *testing.T, s sizing.Sizing, pressing bool, wants ...string) {
	t.Helper()
	kit.Equal(t, fmt.Sprint("pressing, and the number of ", s.Remarks), fmt.Sprint(pressing, len(wants)), fmt.Sprint(s.Pressing, len(s.Remarks)))
	for i, want := range wants[:min(len(wants), len(s.Remarks))] {
		if !strings.Contains(s.Remarks[i], want) {
			t.Errorf("want %q in %q", want, s.Remarks[i])
		}
	}
}

func TestAPeakAndWhoMadeIt(t *testing.T) {
	s := scene{upstream: netip.MustParseAddr("192.0.2.53"), asks: func(second, replica int) (int, int) {
		if second == 40 {
			return 10, 300 + replica*2
		}
		return 10, 0
	}}.play(t)
	r := s.Replicas[0]
	kit.Equal(t, "the busiest", "10.245.0.2 node2 11.01 314 03:00:40 16.52 471", fmt.Sprintf("%s %s %.2f %d %s %.2f %.0f",
		r.Address, r.Node, r.Mean, r.Peak, time.Time(r.PeakAt).UTC().Format(time.TimeOnly), r.OneLost.Mean, r.OneLost.Peak))
	kit.Equal(t, "the upstream's peak from all nodes, and from one", []uint64{936, 314}, []uint64{s.Upstreams[0].Peak, s.Upstreams[1].Peak})
	says(t, s, false, "batch made 99% of the rise to the peak at")
}

func TestChanceIsNeitherAPeakNorUneven(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var lookups [seconds][3]int
	for range seconds * 3 {
		lookups[random.IntN(seconds)][random.IntN(3)]++
	}
	says(t, scene{asks: func(second, replica int) (int, int) { return 10 * lookups[second][replica], 0 }}.play(t), false)
}

func TestUnevenLoad(t *testing.T) {
	s := scene{asks: func(_, replica int) (int, int) { return []int{30, 10, 10}[replica], 0 }}.play(t)
	says(t, s, true, "10.245.0.0 gets 3.0 times as much")
	kit.Equal(t, "with one lost", []float64{35, 25}, []float64{math.Round(s.Replicas[0].OneLost.Mean), math.Round(s.Replicas[1].OneLost.Mean)})

	// The third replica takes over from the second, and has had less time.
	s = scene{asks: func(second, replica int) (int, int) {
		if replica == 1 && second >= 200 || replica == 2 && second < 200 {
			return 0, 0
		}
		return 10, 0
	}}.play(t)
	says(t, s, false)
	kit.Equal(t, "the newcomer's mean, and that with the other lost", []float64{10, 20}, []float64{math.Round(s.Replicas[2].Mean), math.Round(s.Replicas[2].OneLost.Mean)})
	kit.Equal(t, "the one that has left", nil, s.Replicas[1].OneLost)
}

func TestACloudsLimit(t *testing.T) {
	spike := func(second, _ int) (int, int) {
		if second == 7 {
			return 400, 0
		}
		return 1, 0
	}
	const rise = "web made 100%"
	vpc := netip.MustParseAddr("172.31.0.2")
	says(t, scene{asks: spike, upstream: vpc, nodes: ".ec2.internal"}.play(t), true, "39% of its cloud's limit of 1,024 a second at 172.31.0.2, and would reach 59%", rise)
	says(t, scene{asks: spike, upstream: vpc}.play(t), false, rise)
	says(t, scene{asks: steady(10), upstream: netip.MustParseAddr("168.63.129.16")}.play(t), false, "1% of its cloud's limit of 1,000")
}

func TestCapacityIsShownOnlyWhereItWasReached(t *testing.T) {
	ramp := func(second, _ int) (int, int) { return 10 + second/4, 0 }
	slowIf := func(slow func(second, queries int) bool) func(int, int) time.Duration {
		return func(second, queries int) time.Duration {
			if slow(second, queries) {
				return 40 * time.Millisecond
			}
			return time.Millisecond
		}
	}
	says(t, scene{asks: ramp, takes: slowIf(func(_, queries int) bool { return queries >= 64 })}.play(t), true, "from about 74 queries a second")
	for name, slow := range map[string]func(second, queries int) bool{
		"it copes":               func(int, int) bool { return false },
		"it is always slow":      func(int, int) bool { return true },
		"it stalls now and then": func(second, _ int) bool { return second%30 < 5 },
		"it stalls at the peak":  func(second, _ int) bool { return second >= seconds-4 },
	} {
		t.Run(name, func(t *testing.T) { says(t, scene{asks: ramp, takes: slowIf(slow)}.play(t), false) })
	}
}
