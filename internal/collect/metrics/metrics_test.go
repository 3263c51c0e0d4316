package metrics_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const hotspot = "dnsprobe_hotspot_nxdomain_total"

// A node is metrics with a clock.
type node struct {
	*metrics.Metrics
	t        *testing.T
	now      time.Time
	running  []workload.Ref
	state    metrics.State
	previous map[string]float64
}

func newNode(t *testing.T, maxSeries int, names metrics.Privacy) *node {
	n := &node{t: t, now: kit.Epoch}
	n.Metrics = metrics.New(metrics.Config{MaxSeries: maxSeries, Names: names, State: func() metrics.State { return n.state }})
	n.wait(0)
	return n
}

func ref(name string) workload.Ref { return kit.Client(name).Workload }

func (n *node) wait(d time.Duration) {
	n.now = n.now.Add(d)
	var running []workload.Presence
	for _, ref := range n.running {
		running = append(running, workload.Presence{Workload: ref, Pods: 1})
	}
	n.Update(n.now, running)
}

func (n *node) miss(workload, name string, times int) {
	for range times {
		n.Add(kit.Lookup(name, analyze.NXDomain), ref(workload))
	}
}

// scrape also checks that no counter has fallen since the last one.
func (n *node) scrape() kit.Samples {
	n.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(n.Metrics)
	var page bytes.Buffer
	for _, family := range kit.Must(registry.Gather()) {
		kit.Must(expfmt.MetricFamilyToText(&page, family))
	}
	samples, values := kit.Must(kit.Parse(&page)), map[string]float64{}
	for _, s := range samples {
		series := fmt.Sprint(s.Name, s.Labels)
		if values[series] = s.Value; strings.HasSuffix(s.Name, "_total") && s.Value < n.previous[series] {
			n.t.Fatalf("%s fell from %v to %v", series, n.previous[series], s.Value)
		}
	}
	n.previous = values
	return samples
}

func TestATypicalNodeHasAbout550Series(t *testing.T) {
	n := newNode(t, metrics.DefaultSeries, metrics.FullNames)
	for i := range 30 {
		n.miss(fmt.Sprint("w", i), "api.example.com", 10)
	}
	if series := len(n.scrape()); series < 500 || series > 600 {
		t.Errorf("%d series", series)
	}
}

func TestTotalsStayExactAtTheCap(t *testing.T) {
	// The process collector and the build's series are added by the agent.
	const added = 10
	for _, limit := range []int{metrics.MinSeries, metrics.DefaultSeries} {
		n := newNode(t, limit, metrics.FullNames)
		n.state = metrics.State{Watching: new(true), Diagnosis: diagnose.Diagnosis{Workloads: map[workload.Ref][]finding.Finding{}}}
		for i := range 20_000 {
			l, w := kit.Lookup(fmt.Sprint("n", i%7, ".test"), analyze.NXDomain), ref(fmt.Sprint("w", i/40))
			l.Steps[0].Queries[0].Server = netip.AddrFrom4([4]byte{10, 0, 0, byte(i / 100)})
			n.Add(l, w)
			n.state.Diagnosis.Workloads[w] = []finding.Finding{{ID: "a", Active: true}, {ID: "b", Active: true}, {ID: "c", Active: true}}
		}
		samples := n.scrape()
		if len(samples)+added > limit || samples.Sum("dnsprobe_evictions_total", "table", "series") == 0 {
			t.Errorf("%d series under a cap of %d, or none counted as refused", len(samples)+added, limit)
		}
		for _, name := range []string{"dnsprobe_lookups_total", "dnsprobe_queries_total", "dnsprobe_nxdomain_total", hotspot, "dnsprobe_server_queries_total"} {
			kit.Equal(t, name, 20_000, samples.Sum(name))
		}
	}
}

func TestAWorkloadsSeriesComeAndGo(t *testing.T) {
	n := newNode(t, metrics.DefaultSeries, metrics.FullNames)
	bare := len(n.scrape())
	queries := func() kit.Samples { return n.scrape().Select("dnsprobe_queries_total", "workload", "job") }

	n.running = []workload.Ref{ref("job")}
	n.wait(time.Hour)
	kit.Equal(t, "before its first lookup", 0, queries()[0].Value)
	n.miss("job", "gone.test", 5)
	n.running = nil
	n.wait(4 * time.Minute)
	kit.Equal(t, "after its last pod", 5, queries()[0].Value)
	n.wait(2 * time.Minute)
	kit.Equal(t, "later", nil, queries())
	n.wait(time.Hour)
	kit.Equal(t, "series in the end", bare, len(n.scrape()))
}

func TestJobsCannotKeepADeploymentOut(t *testing.T) {
	n := newNode(t, metrics.DefaultSeries, metrics.FullNames)
	for i := range 250 {
		job := workload.Ref{Namespace: "ci", Kind: "Job", Name: fmt.Sprint("build-", i)}
		n.running = []workload.Ref{job}
		n.wait(time.Second)
		n.Add(kit.Lookup("git.test", analyze.Answer), job)
	}
	n.running = append(n.running, ref("new"))
	n.wait(time.Second)
	n.miss("new", "gone.test", 5)
	kit.Equal(t, "the Deployment's failures", 5, n.scrape().Sum("dnsprobe_lookups_total", "workload", "new", "outcome", "not_found"))
}

func TestAMillionRandomNames(t *testing.T) {
	n := newNode(t, metrics.DefaultSeries, metrics.FullNames)
	n.running = []workload.Ref{ref("flood"), ref("quiet")}
	ever := map[string]bool{}
	const minutes, perMinute = 100, 10_000
	for minute := range minutes {
		n.miss("quiet", "typo.test", 3)
		for i := minute * perMinute; i < (minute+1)*perMinute; i += 4 {
			n.miss("flood", fmt.Sprint("n", i, ".tenant.example.com"), 1)
			n.miss("flood", fmt.Sprint("www.d", i, ".com"), 3) // often enough to be admitted
		}
		n.wait(time.Minute)
		for _, s := range n.scrape().Select(hotspot, "workload", "flood", "cause", "missing") {
			ever[s.Labels["name"]] = true
		}
	}
	if len(ever) > 20 || !ever["*.example.com"] {
		t.Errorf("the flood's series over time: %v", ever)
	}
	samples := n.scrape()
	kit.Equal(t, "the neighbour's hotspot", 3*minutes, samples.Sum(hotspot, "workload", "quiet", "name", "typo.test"))
	kit.Equal(t, "the flood's total", minutes*perMinute, samples.Sum("dnsprobe_nxdomain_total", "workload", "flood"))
}

func TestNamePrivacy(t *testing.T) {
	for privacy, want := range map[metrics.Privacy]string{metrics.FullNames: "secret.example.co.uk", metrics.DomainsOnly: "example.co.uk", metrics.NoNames: "(other)"} {
		n := newNode(t, metrics.DefaultSeries, privacy)
		n.miss("web", "secret.example.co.uk", 50)
		samples := n.scrape()
		kit.Equal(t, string(privacy), 50, samples.Sum(hotspot, "name", want))
		kit.Equal(t, "the name shows", privacy == metrics.FullNames, strings.Contains(fmt.Sprint(samples), "secret"))
	}
}
