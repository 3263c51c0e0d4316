package hub_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/hub/hubtest"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A world is a cluster in which each pod makes lookups at a steady pace.
type world struct {
	*hubtest.Cluster
	random *rand.Rand
	pods   []*pod
	// every is the time between a pod's lookups, and pace that between deltas.
	every, pace time.Duration
	// loses says which queries are lost, and alter may change a lookup.
	loses func(p *pod, server netip.Addr) bool
	alter func(*pod, *analyze.Lookup)
	// away is set while the hub is, and judges if it diagnoses after each round.
	away, judges bool
	// made holds when each lookup began that an agent saw.
	made []time.Time
}

type pod struct {
	*workload.Client
	node string
}

var midnight = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

// newWorld has a pod of web and one of api on each of some nodes.
func newWorld(t testing.TB, nodes int) *world {
	return newWorldIn(t, t.TempDir(), nodes)
}

func newWorldIn(t testing.TB, dir string, nodes int) *world {
	w := &world{Cluster: hubtest.New(dir, midnight), random: rand.New(rand.NewPCG(1, 2)), every: time.Second, pace: 5 * time.Second}
	t.Cleanup(func() { _ = w.Close() })
	for i := range nodes {
		node := fmt.Sprint("node", i+1)
		w.StartAgent(node)
		w.addPod(node, "shop", "web")
		w.addPod(node, "bank", "api")
	}
	return w
}

func (w *world) addPod(node, namespace, name string) *pod {
	p := &pod{kit.Client(name), node}
	p.Pod = fmt.Sprint(name, "-", node, "-", w.Now.Unix())
	p.Workload.Namespace, p.Key.ID, p.Started = namespace, p.Pod, w.Now
	w.StartPod(node, p.Client)
	w.pods = append(w.pods, p)
	return p
}

func (w *world) removePod(p *pod) {
	w.EndPod(p.Client)
	w.pods = slices.DeleteFunc(w.pods, func(o *pod) bool { return o == p })
}

// pass lets some time pass.
func (w *world) pass(d time.Duration) {
	for end := w.Now.Add(d); w.Now.Before(end); {
		next := w.Now.Add(w.pace)
		for at := w.Now; at.Before(next); at = at.Add(w.every) {
			for _, p := range w.pods {
				w.lookUp(p, at.Add(time.Duration(w.random.Int64N(int64(w.every/2)))))
			}
		}
		minute := next.Truncate(max(time.Minute, 4*w.pace)).After(w.Now)
		if w.Now = next; minute {
			for _, a := range w.Agents {
				a.Tidy(w.Now)
			}
		}
		if w.away {
			continue
		}
		if w.Push(); w.judges {
			kit.Must(0, w.Judge(context.Background()))
		}
		if minute {
			w.Tidy()
			_ = w.Checkpoint()
		}
	}
}

func (w *world) lookUp(p *pod, at time.Time) {
	l := kit.Walk(fmt.Sprintf("api-%d.%s.com", w.random.IntN(3), p.Workload.Namespace), w.random, func(server netip.Addr) bool { return w.loses != nil && w.loses(p, server) })
	if l.Start = at; w.alter != nil {
		w.alter(p, l)
	}
	if a := w.Agents[p.node]; a != nil {
		a.AddLookups(snapshot.Lookup{Client: p.Client, Lookup: l})
		w.made = append(w.made, at)
	}
}

func silentReplica(_ *pod, server netip.Addr) bool { return server == kit.Replica(3) }

func between(since, until time.Time) wire.Request {
	return wire.Request{Window: snapshot.Window{Since: since, Until: until}}
}

func (w *world) report(request wire.Request) *report.Report {
	set := kit.Must(w.Ask(request)).Set()
	return report.New(set, diagnose.Diagnose(set, set.Hub.Objects, forecast.DefaultMinObservation))
}

// exact requires a report to count each lookup of the period that it states, once.
func (w *world) exact(t testing.TB, request wire.Request) *report.Report {
	t.Helper()
	r, want := w.report(request), uint64(0)
	for _, at := range w.made {
		if !at.Before(time.Time(r.Period.Start)) && at.Before(time.Time(r.Period.End)) {
			want++
		}
	}
	kit.Equal(t, fmt.Sprintf("lookups in %v, for %v", r.Period, request.Window), want, r.Totals.Lookups)
	return r
}

func (w *world) scrape(authenticated bool) kit.Samples {
	registry, page := prometheus.NewRegistry(), httptest.NewRecorder()
	registry.MustRegister(w.Collector(authenticated, func() map[int]uint64 { return map[int]uint64{400: 0} }))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequestWithContext(context.Background(), "GET", "/", nil))
	return kit.Must(kit.Parse(page.Body))
}

// faults returns each finding about a hop, with where it is.
func faults(r *report.Report) (found []string) {
	for _, f := range r.Findings {
		if f.Severity != "info" {
			found = append(found, fmt.Sprint(f.ID, " ", f.Where))
		}
	}
	return found
}

func forecastOf(r *report.Report, name string) *report.Forecast {
	return r.Workloads[slices.IndexFunc(r.Workloads, func(w report.Workload) bool { return w.Name == name })].Forecast
}

func says(t testing.TB, text any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(text), want) {
			t.Errorf("%q is missing from %v", want, text)
		}
	}
}
