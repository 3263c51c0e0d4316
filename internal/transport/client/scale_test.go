package client

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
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
)

// A large cluster has so many workloads, each with so many names. A node runs so many of them.
const workloads, namesEach, podsEach = 1000, 20, 30

// A plight is what goes wrong on a node for the last part of its time: the first replica is silent, or some of all queries are lost.
type plight struct {
	lasting time.Duration
	silent  bool
	loss    float64
}

// snapshotOfNode returns what an agent knows after a time in which each of its pods made a lookup every four seconds.
func snapshotOfNode(seed int, watched time.Duration, p plight) *snapshot.Snapshot {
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
			l := kit.Walk(fmt.Sprintf("api-%d.%s.example.com", random.IntN(namesEach), pod.Workload.Name), random, func(server netip.Addr) bool {
				return now.Sub(kit.Epoch) >= watched-p.lasting && (p.silent && server == kit.Replica(0) || random.Float64() < p.loss)
			})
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

// largeFleet returns agents that have, between them, pods of every workload. The first has a plight of its own. It counts the bytes that they send.
func largeFleet(moved *atomic.Int64, watched time.Duration, first, others plight) *fleet {
	const kinds = workloads/podsEach + 1
	// The agents' own work is done beforehand: each kind's answer, whole and abridged.
	var answers [kinds + 1]map[bool][]byte
	for i := range answers {
		snap := snapshotOfNode(i, watched, map[bool]plight{true: first, false: others}[i == 0])
		answers[i] = map[bool][]byte{}
		for _, abridged := range []bool{false, true} {
			if abridged {
				snap.Abridge()
			}
			var answer bytes.Buffer
			kit.Must(0, wire.Write(&answer, wire.Event{Snapshot: snap}))
			answers[i][abridged] = answer.Bytes()
		}
	}
	return &fleet{
		behave: func(int) ([]byte, time.Duration, error) { return nil, 0, nil },
		answer: func(node int, request *wire.Request) []byte {
			answer := answers[min(node, 1+node%kinds)][request.Abridge]
			moved.Add(int64(len(answer)))
			return answer
		},
	}
}

// faults returns the findings about hops, with where they are and how many workloads each has harmed.
func faults(d diagnose.Diagnosis) (found []string) {
	for _, f := range kit.Serious(d.Servers) {
		found = append(found, fmt.Sprint(f.ID, " ", f.Where, " ", len(f.Affected)))
	}
	return found
}

// troubles are those of a large cluster, with what has to be found.
func troubles(lasting time.Duration) map[string]trouble {
	silent := plight{lasting: lasting, silent: true}
	return map[string]trouble{
		"healthy":        {},
		"silent-replica": {silent, silent, []string{"server-silent map[server:10.245.0.0] 1000"}},
		"and-a-lossy-node": {
			plight{lasting, true, 0.05}, silent, []string{"server-silent map[server:10.245.0.0] 1000", "path-loss map[node:0] 30"},
		},
	}
}

type trouble struct {
	first, others plight
	want          []string
}

func TestFaultsAreFoundAmongAbridgedNodes(t *testing.T) {
	for name, c := range troubles(2 * time.Minute) {
		d := diagnose.Diagnose(kit.Must(largeFleet(new(atomic.Int64), 130*time.Second, c.first, c.others).gather(t, unabridged+20)), nil, 0)
		kit.Equal(t, name, c.want, faults(d))
		loss, _ := d.Account.Loss()
		kit.Equal(t, name+": the replica loses all", c.others.silent, loss[kit.Replica(0)] == 1)
	}
}

// BenchmarkLargeCluster is report -A -o json without the network. Run it with -cpu 1, so that its time is CPU time, and one case at a time for the memory.
func BenchmarkLargeCluster(b *testing.B) {
	for name, c := range troubles(5 * time.Minute) {
		b.Run(name, func(b *testing.B) { largeCluster(b, c) })
	}
}

func largeCluster(b *testing.B, c trouble) {
	const nodes = 5000
	var moved atomic.Int64
	f := largeFleet(&moved, time.Hour, c.first, c.others)
	for b.Loop() {
		moved.Store(0)
		set := kit.Must(f.gather(b, nodes))
		d := diagnose.Diagnose(set, nil, 0)
		r := report.New(set, d)
		kit.Equal(b, "error", nil, json.NewEncoder(io.Discard).Encode(r))
		kit.Equal(b, "lookups", nodes*podsEach*900, r.Totals.Lookups)
		kit.Equal(b, "faults", c.want, faults(d))
		kit.Equal(b, "workloads without a safe forecast", false, slices.ContainsFunc(r.Workloads, func(w report.Workload) bool { return !w.Forecast.Safe }))
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(moved.Load())/1e6, "MB-moved")
	b.ReportMetric(float64(memory.Sys>>20), "MiB") // the most that the process has ever had
}
