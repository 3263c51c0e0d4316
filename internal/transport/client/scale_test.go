package client

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A large cluster has so many workloads, each with so many names. A node runs so many of them.
const workloads, namesEach, podsEach = 1000, 20, 30

// replica returns the address of one of ten.
func replica(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 245, 0, byte(n)}) }

// snapshotOfNode returns what an agent knows after a time in which each of its pods made a
// lookup every four seconds. For the last part of that time, if any, the first replica was silent.
func snapshotOfNode(seed int, watched, outage time.Duration) *snapshot.Snapshot {
	random, s := rand.New(rand.NewPCG(uint64(seed), 0)), store.New("", kit.Epoch)
	var running []workload.Presence
	var pods []*workload.Client
	for i := range podsEach {
		pod := kit.Client(fmt.Sprint("workload-", (seed*podsEach+i)%workloads))
		pods, running = append(pods, pod), append(running, workload.Presence{Workload: pod.Workload, Pods: 1})
	}
	now := kit.Epoch
	for ; now.Sub(kit.Epoch) < watched; now = now.Add(4 * time.Second) {
		for i, pod := range pods {
			l := walk(fmt.Sprintf("api-%d.%s.example.com", random.IntN(namesEach), pod.Workload.Name), random, now.Sub(kit.Epoch) >= watched-outage)
			l.Start, l.Client = now.Add(time.Duration(random.Int64N(int64(time.Second)))), netip.AddrFrom4([4]byte{10, 244, 0, byte(i)})
			s.AddLookups(snapshot.Lookup{Lookup: l, Client: pod})
		}
		s.Tidy(now)
	}
	snap := s.Snapshot(store.Question{Running: running}, now)
	if snap.Total.Capture.Responses = 1; snap.Recent != nil {
		snap.Recent.Capture.Responses = 1
	}
	return snap
}

// largeFleet returns agents that have, between them, pods of every workload. It counts the bytes that they send.
func largeFleet(moved *atomic.Int64, watched time.Duration, outage func(kind int) time.Duration) *fleet {
	const kinds = workloads/podsEach + 1
	encode := func(snap *snapshot.Snapshot) []byte {
		var answer bytes.Buffer
		kit.Must(0, wire.Write(&answer, wire.Event{Snapshot: snap}))
		return answer.Bytes()
	}
	// The agents' own work is done beforehand: each kind's answer whole, and abridged with and without its timeline.
	var whole, coarse, short [kinds][]byte
	var lost [kinds]uint64
	for i := range kinds {
		snap := snapshotOfNode(i, watched, outage(i))
		for _, slice := range snap.Timeline {
			for _, p := range slice.Paths {
				lost[i] += p.Lost
			}
		}
		whole[i] = encode(snap)
		snap.Abridge(0)
		coarse[i] = encode(snap)
		snap.Abridge(math.MaxUint64)
		short[i] = encode(snap)
	}
	return &fleet{
		behave: func(int) ([]byte, time.Duration, error) { return nil, 0, nil },
		answer: func(node int, request *wire.Request) []byte {
			answer := short[node%kinds]
			if request.Abridge == 0 {
				answer = whole[node%kinds]
			} else if lost[node%kinds] >= request.Abridge {
				answer = coarse[node%kinds]
			}
			moved.Add(int64(len(answer)))
			return answer
		},
	}
}

// faults returns the findings about hops, with how many workloads each has harmed.
func faults(d diagnose.Diagnosis) (found []string) {
	for _, f := range kit.Serious(d.Servers) {
		found = append(found, fmt.Sprint(f.ID, " ", f.Server, " ", len(f.Affected)))
	}
	return found
}

func TestASampleOfTimelinesFindsTheFault(t *testing.T) {
	const nodes = 140
	for name, c := range map[string]struct {
		outage func(kind int) time.Duration
		faults []string
		// loss is the share of the first replica's latest queries.
		loss float64
	}{
		"none":          {outage: func(int) time.Duration { return 0 }},
		"on every node": {func(int) time.Duration { return time.Minute }, []string{"server-silent 10.245.0.0 1000"}, 1},
		"on a few": {func(kind int) time.Duration {
			if kind == 33 {
				return time.Minute
			}
			return 0
		}, []string{"path-loss  30"}, 4.0 / nodes},
	} {
		set := kit.Must(largeFleet(new(atomic.Int64), time.Minute+30*time.Second, c.outage).gather(t, nodes))
		d := diagnose.Diagnose(set, nil, 0)
		kit.Equal(t, name, c.faults, faults(d))
		if loss := d.Loss[replica(0)]; set.Rest.Nodes == 0 || math.Abs(loss-c.loss) > c.loss/5 {
			t.Errorf("%s: a loss of %.3f, with %d nodes outside the sample", name, loss, set.Rest.Nodes)
		}
	}
}

// walk returns a lookup of an outside name under kubelet's settings.
func walk(name string, random *rand.Rand, outage bool) *analyze.Lookup {
	l := &analyze.Lookup{Name: name, ResolvedAs: name, Spellings: []string{name}, Queries: 8, Wasted: 6}
	l.Settings = analyze.Settings{Search: analyze.ClusterSearch("shop", "cluster.local"), Ndots: 5, Source: "pod spec"}
	l.Answer.Addr, l.Answer.TTL = netip.AddrFrom4([4]byte{192, 0, 2, byte(random.IntN(256))}), uint32(random.IntN(30))
	for i := range 4 {
		step := analyze.Step{Name: name, Result: analyze.Answer, Offset: l.Duration, Duration: time.Duration(200_000 + random.IntN(2_000_000))}
		if i < 3 {
			step.Name, step.Result = name+"."+l.Settings.Search[i], analyze.NXDomain
		}
		for _, typ := range []uint16{1, 28} {
			q := analyze.Query{Type: typ, Asked: kit.Service, Server: replica(random.IntN(10)), Result: step.Result, Offset: step.Offset, Latency: step.Duration, Passed: true}
			if outage && q.Server == replica(0) {
				lost := q
				lost.Result, lost.Latency = analyze.Timeout, 0
				step.Queries, l.Queries = append(step.Queries, lost), l.Queries+1
				q.Server, q.Offset = replica(1), q.Offset+time.Second
			}
			step.Queries = append(step.Queries, q)
		}
		l.Steps, l.Duration = append(l.Steps, step), l.Duration+step.Duration
	}
	return l
}

// BenchmarkLargeCluster is report -A -o json without the network. Run it with -cpu 1, so that its time is CPU time.
func BenchmarkLargeCluster(b *testing.B) {
	b.Run("healthy", func(b *testing.B) { largeCluster(b, 0, nil) })
	b.Run("silent-replica", func(b *testing.B) { largeCluster(b, 5*time.Minute, []string{"server-silent 10.245.0.0 1000"}) })
}

func largeCluster(b *testing.B, outage time.Duration, want []string) {
	const nodes = 5000
	var moved atomic.Int64
	f := largeFleet(&moved, time.Hour, func(int) time.Duration { return outage })
	for b.Loop() {
		moved.Store(0)
		set := kit.Must(f.gather(b, nodes))
		d := diagnose.Diagnose(set, nil, 0)
		r := report.New(set, d)
		kit.Equal(b, "error", nil, json.NewEncoder(io.Discard).Encode(r))
		kit.Equal(b, "lookups", nodes*podsEach*900, r.Totals.Lookups)
		kit.Equal(b, "faults", want, faults(d))
		kit.Equal(b, "workloads without a safe forecast", false, slices.ContainsFunc(r.Workloads, func(w report.Workload) bool { return !w.Forecast.Safe }))
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(moved.Load())/1e6, "MB-moved")
	b.ReportMetric(float64(memory.Sys>>20), "MiB") // the most that the process has ever had
}
