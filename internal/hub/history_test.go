package hub_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/hub/roster"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const day = 24 * time.Hour

// slowWorld is one in which days pass quickly.
func slowWorld(t *testing.T, nodes int) *world {
	w := newWorld(t, nodes)
	w.every, w.pace = 10*time.Minute, 10*time.Minute
	return w
}

func TestAnyPeriodCountsEachLookupOnce(t *testing.T) {
	for name, limits := range map[string]struct {
		retention time.Duration
		bytes     int64
	}{"with room": {14 * day, 1 << 30}, "past the retention": {26 * time.Hour, 1 << 30}, "past the size": {14 * day, 400 << 10}} {
		t.Run(name, func(t *testing.T) {
			w := slowWorld(t, 2)
			w.Config.Limits.Retention, w.Config.Limits.Bytes = limits.retention, limits.bytes
			for range 8 {
				w.Restart(func() {
					w.away = true
					w.pass(time.Duration(w.random.IntN(200)) * time.Minute)
					w.away = false
				})
				w.pass(time.Duration(10+w.random.IntN(400)) * time.Minute)
				w.exact(t, wire.Request{})
				for range 6 {
					since := midnight.Add(time.Duration(w.random.Int64N(int64(w.Now.Sub(midnight)))))
					until := since.Add(time.Duration(1+w.random.IntN(1<<w.random.IntN(17))) * time.Second)
					r := w.exact(t, between(since, until))
					if len(r.BlindSpots) == 0 && (time.Time(r.Period.Start).After(since) || time.Time(r.Period.End).Before(until) && until.Before(w.Now)) {
						t.Errorf("%v does not cover %v to %v", r.Period, since, until)
					}
				}
			}
			w.Tidy()
			all, size := w.exact(t, between(midnight, time.Time{})), w.scrape(false).Sum("dnsprobe_hub_history_bytes")
			kit.Equal(t, fmt.Sprint(size, " bytes are within the limit"), true, size <= float64(limits.bytes))
			if kept := all.Period.Duration(); name == "with room" {
				kit.Equal(t, "blind spots", []string{}, all.BlindSpots)
			} else if says(t, all.BlindSpots, "the hub's history begins only at"); kept > limits.retention+10*time.Minute || kept < 10*time.Hour {
				t.Errorf("it has kept %v", kept)
			}
		})
	}
}

func TestJoinedBucketsCountEachLookupOnce(t *testing.T) {
	w := newWorld(t, 3)
	w.Join, w.pace = time.Minute, 25*time.Second
	w.pass(5 * time.Minute)
	w.loses = silentReplica
	w.pass(100 * time.Second)
	for since := midnight; since.Before(w.Now); since = since.Add(37 * time.Second) {
		w.exact(t, between(since, since.Add(45*time.Second)))
	}
	r := w.exact(t, wire.Request{})
	kit.Equal(t, "faults", []string{"server-silent map[server:10.245.0.3]"}, faults(r))
	kit.Equal(t, "its start", "00:05:00", time.Time(r.Findings[0].FirstSeen).Round(10*time.Second).Format(time.TimeOnly))
}

func TestAnHourWithoutTheHubLosesNothing(t *testing.T) {
	w := newWorld(t, 3)
	w.pass(3 * time.Minute)
	w.Restart(func() {
		w.away = true
		w.pass(20 * time.Minute)
		w.loses = silentReplica
		w.pass(2 * time.Minute)
		w.loses = nil
		w.pass(38 * time.Minute)
		w.away = false
	})
	w.pass(time.Minute)
	r := w.exact(t, wire.Request{})
	kit.Equal(t, "blind spots", []string{}, r.BlindSpots)
	kit.Equal(t, "faults", []string{"server-silent map[server:10.245.0.3]"}, faults(r))
	kit.Equal(t, "its start", "00:23:00", time.Time(r.Findings[0].FirstSeen).Round(10*time.Second).Format(time.TimeOnly))
	kit.Equal(t, "the harm that it leaves unexplained", 0, r.Harm.Unexplained)
}

func TestThePastIsJudgedAsItWasThen(t *testing.T) {
	w := newWorld(t, 3)
	dns := func(pod string, n int) *workload.Objects {
		return &workload.Objects{
			Services:  []*workload.Service{{Namespace: "kube-system", Name: "kube-dns", DNS: true, ClusterIPs: []netip.Addr{kit.Service}}},
			Endpoints: []*workload.Endpoints{{Namespace: "kube-system", Service: "kube-dns", Items: []workload.Endpoint{{Addr: kit.Replica(n), Pod: pod, Ready: true}}}},
		}
	}
	w.SetObjects(dns("coredns-old", 3))
	w.pass(8 * time.Minute)
	w.loses = silentReplica
	w.pass(2 * time.Minute)
	period := between(midnight, w.Now)
	w.Now = w.Now.Add(time.Microsecond)
	then := w.report(period).Verdict
	says(t, then.Lines, "10.245.0.3 (coredns-old) does not answer")

	// The replica, the pods, a node and all agents are replaced.
	w.loses = nil
	w.SetObjects(dns("coredns-new", 4))
	for len(w.pods) > 0 {
		w.removePod(w.pods[0])
	}
	w.Push()
	delete(w.Agents, "node3")
	w.StartAgent("node1")
	w.StartAgent("node2")
	w.addPod("node1", "new", "app")
	w.Restart(func() {})
	w.every, w.pace = 10*time.Minute, 20*time.Minute
	w.pass(3 * day)
	kit.Equal(t, "the verdict", fmt.Sprint(then.Lines), fmt.Sprint(w.exact(t, period).Verdict.Lines))
	week := w.exact(t, between(midnight, time.Time{}))
	says(t, week.Verdict.Lines, "DNS is healthy", "Earlier, ", "10.245.0.3", "on 3 nodes, with nothing missed")
	says(t, week.Findings, "kube-system/pod/coredns-old")
}

func TestSafeIsEarnedWhileNodesComeAndGo(t *testing.T) {
	w := slowWorld(t, 1)
	for i := range 9 {
		node := fmt.Sprint("spot", i)
		w.StartAgent(node)
		w.pass(10 * time.Minute)
		p := w.addPod(node, "shop", "web")
		w.pass(150 * time.Minute)
		if i == 4 {
			says(t, forecastOf(w.report(wire.Request{}), "web").Caveats, "--min-observation is 24h")
		}
		w.removePod(p)
		w.pass(10 * time.Minute)
		delete(w.Agents, node)
	}
	w.pass(10 * time.Minute)
	r := w.exact(t, wire.Request{})
	kit.Equal(t, "blind spots", []string{}, r.BlindSpots)
	kit.Equal(t, "caveats", nil, forecastOf(r, "web").Caveats)
	kit.Equal(t, "safe", true, forecastOf(r, "web").Safe)

	t.Run("a pod that ran where no agent did refuses it for that workload alone", func(t *testing.T) {
		p := w.addPod("full", "shop", "web")
		w.pass(20 * time.Minute)
		says(t, w.report(wire.Request{}).Verdict.Lines, "Cannot tell", "full did not give a whole answer")
		w.removePod(p)
		w.pass(time.Hour)
		r := w.report(wire.Request{})
		says(t, r.Verdict.Lines, "DNS is healthy", "1 blind spot")
		says(t, forecastOf(r, "web").Caveats, "only 1h", "full was not watched for 20m")
		kit.Equal(t, "the other is safe", true, forecastOf(r, "api").Safe)

		w.Restart(func() {})
		w.pass(25 * time.Hour)
		kit.Equal(t, "safe a day later", true, forecastOf(w.report(wire.Request{}), "web").Safe)
		says(t, forecastOf(w.report(between(midnight, time.Time{})), "web").Caveats, "it had pods where full was not watched for 20m")
	})

	t.Run("a name from before the period still counts", func(t *testing.T) {
		w.alter = func(_ *pod, l *analyze.Lookup) {
			l.Name, l.ResolvedAs, l.Steps = "db.prod.svc", "db.prod.svc.cluster.local", l.Steps[3:]
			l.Steps[0].Name, l.Queries, l.Wasted = l.ResolvedAs, 2, 0
		}
		w.pass(10 * time.Minute)
		w.alter = nil
		w.pass(2 * day)
		says(t, forecastOf(w.report(wire.Request{}), "web").Rewrite, "db.prod.svc")
	})
}

func TestWhatADeadNodeTakesIsAHole(t *testing.T) {
	w := newWorld(t, 2)
	w.pass(2 * time.Minute)
	delete(w.Agents, "node2")
	w.pass(40 * time.Second)
	w.Restart(func() {
		w.removePod(w.pods[3])
		w.removePod(w.pods[2])
	})
	w.pass(3 * time.Minute)
	r := w.exact(t, between(midnight, time.Time{}))
	kit.Equal(t, "blind spots", []string{"node2 was not watched for 40s from " + midnight.Add(2*time.Minute).Local().Format(time.TimeOnly)}, r.BlindSpots)
	kit.Equal(t, "those before", []string{}, w.exact(t, between(midnight, midnight.Add(time.Minute))).BlindSpots)
}

func TestATenantGetsOnlyHerOwn(t *testing.T) {
	w := newWorld(t, 2)
	w.addPod("node1", "shop", "earlier")
	w.loses = silentReplica
	w.pass(time.Minute)
	for _, p := range slices.Clone(w.pods) {
		if p.Workload.Namespace == "shop" {
			w.removePod(p)
		}
	}
	w.pass(15 * time.Second)
	hers := wire.Request{Tenant: workload.Tenant{Namespace: "shop", Since: w.Now}, Detail: true}
	w.addPod("node1", "shop", "web")
	w.pass(2 * time.Minute)

	for _, hers.Window = range []snapshot.Window{{}, {Since: midnight}, {Since: midnight, Until: w.Now.Add(-time.Minute)}} {
		sent := string(kit.Must(json.Marshal(kit.Must(w.Ask(hers)))))
		for _, word := range []string{"bank", "earlier", "web-node2", snapshot.Hash("bank.com")} {
			kit.Equal(t, fmt.Sprint(word, " is in her answer for ", hers.Window), false, strings.Contains(sent, word))
		}
		kit.Equal(t, "faults", []string{"server-silent map[server:10.245.0.3]"}, faults(w.report(hers)))
	}
	kit.Equal(t, "her lookups", 60, w.report(hers).Totals.Lookups/10*10)

	w.Agents["node2"].Lax = true
	w.pass(time.Minute)
	_, err := w.Ask(hers)
	says(t, err, "--tenants")
	w.Agents["node2"].Lax, hers.Window = false, snapshot.Window{}
	w.pass(time.Minute)
	kit.Equal(t, "her lookups since all agents are strict", true, w.report(hers).Totals.Lookups <= 60)
}

func TestExamplesOutlastTheirAgent(t *testing.T) {
	w := newWorld(t, 2)
	w.loses = silentReplica
	w.pass(time.Minute)
	replay := func(target workload.Target) (pods map[string]bool) {
		pods = map[string]bool{}
		request := &wire.Request{Op: wire.Trace, Target: target, Filter: snapshot.Filter{Slow: time.Second}, Window: snapshot.Window{Since: midnight}}
		kit.Must(0, w.Answer(t.Context(), request, func(e wire.Event) error {
			if e.Lookup != nil {
				pods[e.Lookup.Client.Pod] = true
			}
			return nil
		}))
		return pods
	}
	web := workload.Target{Namespace: "shop", Kind: "Deployment", Name: "web"}
	kit.Equal(t, "while the agents have them", map[string]bool{}, replay(web))
	w.StartAgent("node1")
	w.Restart(func() {})
	w.pass(time.Minute)
	kit.Equal(t, "once one has restarted", map[string]bool{w.pods[0].Pod: true}, replay(web))
}

func TestANodeIsReportedAfterItHasLeft(t *testing.T) {
	w := newWorld(t, 3)
	w.pass(2 * time.Minute)
	w.removePod(w.pods[5])
	w.removePod(w.pods[4])
	delete(w.Agents, "node3")
	w.pass(time.Minute)
	r := w.report(wire.Request{Node: "node3"})
	kit.Equal(t, "lookups", 240, r.Totals.Lookups)
	says(t, r.BlindSpots, "no names by node")
}

func TestFaultsAreFoundAmongPooledNodes(t *testing.T) {
	lossy := func(w *world, share float64, is func(*pod) bool) func(*pod, netip.Addr) bool {
		return func(p *pod, _ netip.Addr) bool {
			return is(p) && w.random.Float64() < share || w.random.Float64() < 0.0003
		}
	}
	onNode7 := func(p *pod) bool { return p.node == "node7" }
	for name, c := range map[string]struct {
		loses func(w *world) func(*pod, netip.Addr) bool
		want  []string
	}{
		"noise":        {func(w *world) func(*pod, netip.Addr) bool { return lossy(w, 0, onNode7) }, nil},
		"a lossy node": {func(w *world) func(*pod, netip.Addr) bool { return lossy(w, 0.05, onNode7) }, []string{"path-loss map[node:node7]"}},
		"and a silent replica": {func(w *world) func(*pod, netip.Addr) bool {
			return func(p *pod, s netip.Addr) bool { return silentReplica(p, s) || lossy(w, 0.05, onNode7)(p, s) }
		}, []string{"server-silent map[server:10.245.0.3]", "path-loss map[node:node7]"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 150)
			w.every, w.pace, w.loses = 2*time.Second, 20*time.Second, lossy(w, 0, onNode7)
			w.pass(time.Minute)
			w.loses = c.loses(w)
			w.pass(2 * time.Minute)
			r := w.exact(t, wire.Request{})
			kit.Equal(t, "faults", c.want, faults(r))
			says(t, r.Verdict.Lines, "on 150 nodes, with nothing missed")
			says(t, w.report(wire.Request{Node: "node7"}).BlindSpots, "counts node7 apart only while")
		})
	}
}

func TestALargeClusterIsReportedAsItWasLastJudged(t *testing.T) {
	w := newWorld(t, 300)
	w.pass(30 * time.Second)
	kit.Must(0, w.Judge(t.Context()))
	judged := w.Now
	endOf := func(request wire.Request) time.Time { return kit.Must(w.Ask(request)).Total.End }
	w.Now = w.Now.Add(5 * time.Second)
	kit.Equal(t, "the ends of a plain report, of one with pictures, and of one on a namespace", []time.Time{judged, w.Now, w.Now},
		[]time.Time{endOf(wire.Request{}), endOf(wire.Request{Detail: true}), endOf(wire.Request{Tenant: workload.Tenant{Namespace: "shop"}})})
	w.Now = w.Now.Add(time.Minute)
	kit.Equal(t, "it is still that of the diagnosis a minute later", false, endOf(wire.Request{}).Equal(judged))
}

func TestAClockThatIsSlightlyAheadLeavesNoHole(t *testing.T) {
	w := newWorld(t, 2)
	w.Restart(func() { w.Config.Now = func() time.Time { return w.Now.Add(-900 * time.Millisecond) } })
	w.pass(3 * time.Minute)
	kit.Equal(t, "blind spots", []string{}, w.report(wire.Request{}).BlindSpots)
}

func TestAJobThatOnlyALostBacklogHadIsAHole(t *testing.T) {
	w := newWorld(t, 1)
	w.StartAgent("idle")
	w.pass(3 * time.Minute)
	w.Restart(func() {
		w.away = true
		w.pass(10 * time.Minute)
		job := w.addPod("idle", "shop", "web")
		w.pass(time.Minute)
		w.removePod(job)
		w.pass(10 * time.Minute)
		w.StartAgent("idle")
		w.away = false
	})
	w.pass(5 * time.Minute)
	says(t, forecastOf(w.report(between(midnight, time.Time{})), "web").Caveats, "idle was not watched for 21m")
}

func TestAGapWaitsForNewsOfItsPods(t *testing.T) {
	w := newWorld(t, 1)
	w.StartAgent("idle")
	w.pass(3 * time.Minute)
	w.SetWatching(false)
	delete(w.Agents, "idle")
	began := w.Now
	w.pass(time.Minute)
	w.StartAgent("idle")
	w.pass(5 * time.Minute)
	w.SetWatching(true)
	w.SetPod(&roster.Pod{Node: "idle", Namespace: "shop", Name: "job", Workload: w.pods[0].Workload, Ran: timespan.Of(began, began.Add(30*time.Second))})
	w.pass(5 * time.Minute)
	says(t, forecastOf(w.report(between(midnight, time.Time{})), "web").Caveats, "idle was not watched for 30s")
}

func TestAHostNetworkWorkloadIsSafeOnlyWhereItWasToldApart(t *testing.T) {
	w := slowWorld(t, 2)
	w.Agents["node1"].Labels.On = true
	for _, node := range []string{"node1", "node2"} {
		p := &pod{kit.Client("shipper"), node}
		p.Pod, p.HostNetwork, p.Started = "shipper-"+node, true, w.Now
		if w.StartPod(node, p.Client); node == "node1" {
			w.pods = append(w.pods, p)
		}
	}
	w.pass(25 * time.Hour)
	r := w.report(wire.Request{})
	says(t, forecastOf(r, "shipper").Caveats, "on node2 that counted as (host)")
	kit.Equal(t, "another is safe", true, forecastOf(r, "web").Safe)

	w.Agents["node2"].Labels.On = true
	w.pass(26 * time.Hour)
	kit.Equal(t, "it is safe a day later", true, forecastOf(w.report(wire.Request{}), "shipper").Safe)

	delete(w.Agents, "node2")
	w.pass(time.Hour)
	w.StartAgent("node2").Labels.On = true
	w.pass(time.Hour)
	says(t, forecastOf(w.report(wire.Request{}), "shipper").Caveats, "node2 was not watched")
}
