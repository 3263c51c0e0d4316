package hub_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
	"github.com/dnsprobe/dnsprobe/internal/hub/hubtest"
	"github.com/dnsprobe/dnsprobe/internal/hub/roster"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/push"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// A large cluster has so many nodes and workloads, each with so many names. Each pod makes a lookup every four seconds.
const (
	largeNodes, workloads, namesEach, podsEach = 5000, 1000, 20, 30
	// kinds of node differ in their workloads.
	kinds     = workloads/podsEach + 1
	largePace = 24 * time.Second
	// backgroundLoss is that of bench/day.
	backgroundLoss = 0.0003
)

func largePod(node, i int) *workload.Client {
	pod := kit.Client(fmt.Sprint("workload-", (node%kinds*podsEach+i)%workloads))
	pod.Pod, pod.Started = fmt.Sprint(pod.Pod, "-", node), midnight
	return pod
}

// largeDelta returns that of a node for some time, in which each of its pods makes so many lookups.
func largeDelta(node int, random *rand.Rand, span timespan.Span, lookups int, loses func(netip.Addr, time.Time) bool) *snapshot.Delta {
	s := store.New("", span.First.Time())
	s.KeepJournal()
	for i := range podsEach {
		pod := largePod(node, i)
		for range lookups {
			at := span.First.Add(time.Duration(random.Int64N(int64(span.Duration())))).Time()
			l := kit.Walk(fmt.Sprintf("api-%d.%s.example.com", random.IntN(namesEach), pod.Workload.Name), random, func(server netip.Addr) bool { return loses(server, at) })
			l.Start = at
			s.AddLookups(snapshot.Lookup{Client: pod, Lookup: l})
		}
	}
	return s.Delta(span.Last.Time(), nil)
}

// steadyBucket returns that of a node for a long time, in which each of its pods asks for each name about twice.
func steadyBucket(node int, random *rand.Rand, span timespan.Span, loses func(netip.Addr) bool) snapshot.Bucket {
	const lookups = 2 * namesEach * podsEach
	tallies, book := tally.New(tally.AgentLimits), ledger.NewBook(ledger.AgentLimits, nil)
	var pods [podsEach]*workload.Client
	for i := range pods {
		pods[i] = largePod(node, i)
	}
	for i := range lookups {
		pod := pods[i%podsEach]
		l := kit.Walk(fmt.Sprintf("api-%d.%s.example.com", random.IntN(namesEach), pod.Workload.Name), random, loses)
		l.Start = span.First.Add(time.Duration((float64(i) + random.Float64()) / lookups * float64(span.Duration()))).Time()
		tallies.Add(l, pod)
		book.AddLookup(l, pod)
	}
	return snapshot.Bucket{Span: span, Tallies: tallies, Ledger: book.Copy()}
}

func runLarge(c *hubtest.Cluster) {
	for node := range largeNodes {
		for i := range podsEach {
			// Not through the cluster, whose own list would count as the hub's memory.
			pod := largePod(node, i)
			c.SetPod(&roster.Pod{
				Node: fmt.Sprint("node", node), Namespace: pod.Workload.Namespace, Name: pod.Pod, Workload: pod.Workload,
				Ran: timespan.Span{First: timespan.InstantOf(time.Now()), Last: timespan.Forever},
			})
		}
	}
}

// fillWeek gives a hub a week's history, in cells as full as a large cluster's. The agents of one node of each kind make it, and send an hour at a time.
func fillWeek(dir string) {
	c, random := hubtest.New(dir, time.Now().Add(-7*day).Truncate(time.Hour)), rand.New(rand.NewPCG(1, 1))
	loses := func(netip.Addr) bool { return random.Float64() < backgroundLoss }
	const twins = 5 // so that they are pooled
	for number := uint64(1); time.Since(c.Now) > time.Minute; number++ {
		width := time.Hour
		for _, narrower := range []time.Duration{10 * time.Minute, time.Minute} {
			if time.Since(c.Now) < width+5*narrower {
				width = narrower
			}
		}
		span := timespan.Of(c.Now, c.Now.Add(width))
		c.Now = span.Last.Time()
		for kind := range kinds {
			d := &snapshot.Delta{Watched: span, Buckets: []snapshot.Bucket{steadyBucket(kind, random, span, loses)}}
			c.Receive(fmt.Sprint("node", kind), push.Cursor{Run: "week", Number: number}, d)
		}
		for node := kinds; node < kinds*twins; node++ {
			c.Receive(fmt.Sprint("node", node), push.Cursor{Run: "week", Number: number}, &snapshot.Delta{Watched: span})
		}
		c.Tidy()
		kit.Must(0, c.Checkpoint())
	}
	kit.Must(0, c.Close())
}

// A largeFleet is agents that each have a connection of their own. To spare this machine, those of a kind send
// the same bytes, but for the few that lose a query by chance: copies of one loss would be a fault.
type largeFleet struct {
	hub *hubProcess
	// deltas holds the latest that was made for each kind.
	deltas [kinds]atomic.Pointer[[]byte]
	// faultsBegan is nil until they have.
	faultsBegan atomic.Pointer[time.Time]
}

// A delta has so many lookups of each pod, and so many steps in all.
const lookupsEach, stepsEach = int(largePace / (4 * time.Second)), 4 * podsEach * lookupsEach

// delta returns one in which the steps are lost that loses says, besides those of the silent replica.
func (f *largeFleet) delta(kind int, random *rand.Rand, loses func() bool) []byte {
	now := time.Now()
	d := largeDelta(kind, random, timespan.Of(now.Add(-largePace), now), lookupsEach, func(server netip.Addr, at time.Time) bool {
		began := f.faultsBegan.Load()
		return loses() || began != nil && at.After(*began) && server == kit.Replica(0)
	})
	d.Join(time.Minute)
	d.Watched = d.Watched.Widen(largePace / 2) // it is sent by many, at other moments
	return kit.Must(push.Pack(d))
}

func (f *largeFleet) makeDeltas(random *rand.Rand) {
	for kind := range f.deltas {
		f.deltas[kind].Store(new(f.delta(kind, random, func() bool { return false })))
	}
}

// next returns a node's delta. The node that is numbered like the kinds is the lossy one.
func (f *largeFleet) next(node int, random *rand.Rand) []byte {
	switch lost := random.IntN(int(math.Round(1 / backgroundLoss))); {
	case node == kinds && f.faultsBegan.Load() != nil:
		return f.delta(node%kinds, random, func() bool { return random.Float64() < 0.05 })
	case lost < stepsEach:
		return f.delta(node%kinds, random, func() bool { lost--; return lost == -1 })
	}
	return *f.deltas[node%kinds].Load()
}

func (f *largeFleet) runAgent(ctx context.Context, node int) {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 1, byte(node>>8), byte(node))}}
	client := &http.Client{Transport: push.NewTransport(dialer, &tls.Config{InsecureSkipVerify: true})}
	ask := func(method, path string, body []byte) {
		request := kit.Must(http.NewRequestWithContext(ctx, method, "https://"+f.hub.address+"/v1/runs/live/"+path, bytes.NewReader(body)))
		request.Header.Set("Authorization", fmt.Sprint("Bearer node", node))
		if response, err := client.Do(request); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}
	random := rand.New(rand.NewPCG(3, uint64(node)))
	time.Sleep(rand.N(largePace))
	for number := 1; ctx.Err() == nil; number++ {
		ask(http.MethodGet, "turn", nil)
		ask(http.MethodPost, fmt.Sprint("deltas/", number), f.next(node, random))
	}
}

// usage returns the CPU time of a process so far, and its peak of memory.
func usage(pid int) (cpu time.Duration, peakMiB float64) {
	stat := strings.Fields(string(kit.Must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))))
	peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(kit.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))))
	return time.Duration(kit.Must(strconv.Atoi(stat[13]))+kit.Must(strconv.Atoi(stat[14]))) * 10 * time.Millisecond, kit.Must(strconv.ParseFloat(string(peak[1]), 64)) / 1024
}

// minuteBytes returns the size of the largest cell of a minute within a span.
func minuteBytes(dir string, span timespan.Span) (largest float64) {
	a, sizes := archive.Open(dir), map[timespan.Instant]int{}
	defer a.Close()
	for _, p := range a.Parts("cells", span) {
		if p.Level == 1 && p.Clip(span) == p.Span {
			sizes[p.First] += p.Size
			largest = max(largest, float64(sizes[p.First]))
		}
	}
	return largest
}

// BenchmarkLargeCluster runs a hub, as a process as with a memory limit of 1 GiB, for a healthy while and then with two faults. It takes eight minutes.
func BenchmarkLargeCluster(b *testing.B) {
	b.Setenv("GOMEMLIMIT", "921MiB")
	f := &largeFleet{hub: newHubProcess(b)}
	fillWeek(f.hub.dir)
	f.hub.start(b, "large")
	ctx, stop := context.WithCancel(b.Context())
	var running sync.WaitGroup
	random := rand.New(rand.NewPCG(2, 2))
	f.makeDeltas(random)
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(2 * time.Second) {
			f.makeDeltas(random)
		}
	})
	for node := range largeNodes {
		running.Go(func() { f.runAgent(ctx, node) })
	}
	command := func(name string, request wire.Request) (r *report.Report) {
		var took []float64
		for range 5 {
			began := time.Now()
			set := f.hub.ask(request).Set()
			b.Logf("%s: the hub answered in %v", name, time.Since(began))
			r = report.New(set, diagnose.Diagnose(set, nil, 0))
			kit.Must(0, json.NewEncoder(io.Discard).Encode(r))
			took = append(took, time.Since(began).Seconds())
			if !request.Window.IsZero() {
				request.Window.Since = request.Window.Since.Add(7 * time.Hour) // so that the hub has not just read it
			}
			time.Sleep(3 * time.Second)
		}
		b.ReportMetric(slices.Max(took), "s/"+name)
		b.Logf("%s: %.2f s", name, took)
		return r
	}
	phase := func(name string, want ...string) {
		before, _ := usage(f.hub.cmd.Process.Pid)
		const lasting = 2 * time.Minute
		time.Sleep(lasting)
		after, _ := usage(f.hub.cmd.Process.Pid)
		b.ReportMetric(float64(after-before)/float64(lasting), "cores/"+name)
		b.Logf("%s: %.2f cores", name, float64(after-before)/float64(lasting))
		r := command("report-"+name, wire.Request{})
		if got := faults(r); !slices.Equal(want, got) || len(r.Nodes) != largeNodes {
			b.Errorf("%s: %d nodes have the faults %.400q", name, len(r.Nodes), got)
		}
	}
	time.Sleep(2 * largePace)
	settled := time.Now()
	phase("healthy")
	command("week", between(time.Now().Add(-7*day), time.Time{}))
	_, healthyPeak := usage(f.hub.cmd.Process.Pid)
	b.ReportMetric(healthyPeak, "MiB/healthy")
	b.Logf("%.0f MiB", healthyPeak)
	f.faultsBegan.Store(new(time.Now()))
	phase("faulty", "server-silent map[server:10.245.0.0]", fmt.Sprintf("path-loss map[node:node%d]", kinds))

	_, peak := usage(f.hub.cmd.Process.Pid)
	b.ReportMetric(peak, "MiB")
	b.Logf("%.0f MiB", peak)
	stop()
	running.Wait()
	f.hub.kill()
	// A day has 1,440 cells of a minute and 169 wider ones.
	perDay := minuteBytes(f.hub.dir, timespan.Of(settled, *f.faultsBegan.Load())) * (1440 + 169) / 1e6
	b.ReportMetric(perDay, "MB-disk/healthy-day")
	b.Logf("%.0f MB a day", perDay)
	b.ReportMetric(0, "ns/op")
}
