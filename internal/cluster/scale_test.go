package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/store"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/wire"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A large cluster has so many workloads, each with so many names. A node runs so many of them.
const workloads, namesEach, podsEach = 1000, 20, 30

// answerOfNode returns what an agent says after an hour in which each of its pods made a lookup every four seconds.
func answerOfNode(seed int) []byte {
	random, s := rand.New(rand.NewPCG(uint64(seed), 0)), store.New("", kit.Epoch)
	var running []workload.Presence
	var pods []*workload.Client
	for i := range podsEach {
		pod := kit.Client(fmt.Sprint("workload-", (seed*podsEach+i)%workloads))
		pods, running = append(pods, pod), append(running, workload.Presence{Workload: pod.Workload, Pods: 1})
	}
	now := kit.Epoch
	for ; now.Sub(kit.Epoch) < time.Hour; now = now.Add(4 * time.Second) {
		for i, pod := range pods {
			l := walk(fmt.Sprintf("api-%d.%s.example.com", random.IntN(namesEach), pod.Workload.Name), random)
			l.Start, l.Client = now.Add(time.Duration(random.Int64N(int64(time.Second)))), netip.AddrFrom4([4]byte{10, 244, 0, byte(i)})
			s.AddLookup(l, pod)
		}
		s.Tidy(now)
	}
	snapshot := s.Snapshot(store.Question{Running: running}, now)
	snapshot.Total.Capture.Responses, snapshot.Recent.Capture.Responses = 1, 1
	var line bytes.Buffer
	kit.Must(0, json.NewEncoder(&line).Encode(wire.Event{Version: wire.Version, Snapshot: snapshot}))
	return line.Bytes()
}

// walk returns a lookup of an outside name under kubelet's settings.
func walk(name string, random *rand.Rand) *analyze.Lookup {
	l := &analyze.Lookup{Name: name, ResolvedAs: name, Spellings: []string{name}, Queries: 8, Wasted: 6}
	l.Settings = analyze.Settings{Search: analyze.ClusterSearch("shop", "cluster.local"), Ndots: 5, Source: "pod spec"}
	l.Answer.Addr, l.Answer.TTL = netip.AddrFrom4([4]byte{192, 0, 2, byte(random.IntN(256))}), uint32(random.IntN(30))
	for i := range 4 {
		step := analyze.Step{Name: name, Result: analyze.Answer, Offset: l.Duration, Duration: time.Duration(200_000 + random.IntN(2_000_000))}
		if i < 3 {
			step.Name, step.Result = name+"."+l.Settings.Search[i], analyze.NXDomain
		}
		for _, typ := range []uint16{1, 28} {
			step.Queries = append(step.Queries, analyze.Query{
				Type: typ, Asked: kit.Service, Server: netip.AddrFrom4([4]byte{10, 245, 0, byte(random.IntN(10))}), Result: step.Result, Offset: step.Offset, Latency: step.Duration,
			})
		}
		l.Steps, l.Duration = append(l.Steps, step), l.Duration+step.Duration
	}
	return l
}

// BenchmarkLargeCluster is report -A -o json without the network. Run it with -cpu 1, so that its time is CPU time.
func BenchmarkLargeCluster(b *testing.B) {
	const nodes, distinct = 500, 34
	answers := make([][]byte, distinct)
	for i := range answers {
		answers[i] = answerOfNode(i)
	}
	var moved atomic.Int64
	f := &fleet{behave: func(node int) ([]byte, time.Duration, error) {
		moved.Add(int64(len(answers[node%distinct])))
		return answers[node%distinct], 0, nil
	}}
	for b.Loop() {
		moved.Store(0)
		set := kit.Must(f.gather(b, nodes))
		r := report.New(set, diagnose.Diagnose(set, nil))
		kit.Equal(b, "error", nil, json.NewEncoder(io.Discard).Encode(r))
		safe := 0
		for _, w := range r.Workloads {
			if w.Forecast.Safe {
				safe++
			}
		}
		kit.Equal(b, "lookups", nodes*podsEach*900, r.Totals.Lookups)
		b.ReportMetric(float64(safe), "safe-forecasts")
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(moved.Load())/1e6, "MB-moved")
	b.ReportMetric(float64(memory.Sys>>20), "MiB")
}
