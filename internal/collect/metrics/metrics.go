// Package metrics turns lookups into Prometheus series, under a hard cap.
//
// It counts for itself rather than reading a summary, because a series must
// appear at zero, never fall, and go away on its own schedule.
package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const (
	// workloadAfterlife is long enough for several scrapes of a Job that has ended.
	workloadAfterlife = 5 * time.Minute
)

// Config sets up [Metrics].
type Config struct {
	// MaxSeries caps a scrape. It must be at least [MinSeries].
	MaxSeries int
	Names     Privacy
	Private   PrivateNamespaces
	// State is called once for each scrape.
	State func() State
}

// Metrics is a Prometheus collector. It is safe for concurrent use.
type Metrics struct {
	cfg      Config
	duration prometheus.Histogram

	mu                 sync.Mutex
	now                time.Time // of the latest Update
	cooled             time.Time
	budget             budget
	folder             tally.Folder
	workloads          map[workload.Ref]*workloadSeries
	servers, upstreams serverTable
	nodeCounts
}

type nodeCounts struct {
	forwarded tally.Results
	// served counts the responses of the node's servers.
	served                   uint64
	servedTime, upstreamTime time.Duration
}

type workloadCounts struct {
	outcomes              [analyze.Unknown + 1]uint64
	queries, wasted, slow uint64
	delay, wait           time.Duration
}

type workloadSeries struct {
	workloadCounts
	search, missing hotspots
	// used is when it last had a pod or a lookup.
	used time.Time
}

// New returns metrics in which the reserved workloads exist, at zero.
func New(cfg Config) *Metrics {
	return &Metrics{
		cfg: cfg, budget: newBudget(cfg.MaxSeries),
		workloads: map[workload.Ref]*workloadSeries{workload.Host: {}, workload.Unknown: {}, workload.Other: {}},
		servers:   serverTable{{}: {}}, upstreams: serverTable{{}: {}},
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "dnsprobe_lookup_duration_seconds",
			Help:    "Time from a lookup's first query to its last response.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, 1, 2.5, 5, 10},
		}),
	}
}

// Add counts a lookup.
func (m *Metrics) Add(l *analyze.Lookup, ref workload.Ref) {
	if l.Outcome != analyze.Unknown {
		m.duration.Observe(l.Duration.Seconds())
	}
	m.mu.Lock()
	defer m.mu.Unlock()

	w := m.workload(ref)
	w.outcomes[l.Outcome]++
	w.queries, w.wasted, w.delay = w.queries+uint64(l.Queries), w.wasted+uint64(l.Wasted), w.delay+l.FinalStep().Offset
	if w.wait += l.Waited(); l.Duration >= snapshot.SlowLookup {
		w.slow++
	}
	if n := uint64(l.NXDomains()); n > 0 {
		spots, name := &w.search, m.cfg.Private.Limit(m.cfg.Names, ref).Apply(l.Name)
		if l.Missing() {
			spots = &w.missing
		}
		if l.Partial || l.Outcome == analyze.Unknown {
			name = "" // may be an expansion, and not what the application asked for
		}
		spots.folder = &m.folder
		spots.add(name, n, &m.budget)
	}
	for i := range l.Steps {
		for j := range l.Steps[i].Queries {
			q := &l.Steps[i].Queries[j]
			m.servers.add(q.Server, q.Result, q.Latency, m.now, &m.budget)
		}
	}
}

// AddForwarded counts a forwarded query.
func (m *Metrics) AddForwarded(q *analyze.ForwardedQuery) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.forwarded[q.Result]++
	m.upstreams.add(q.Server, q.Result, q.Latency, m.now, &m.budget)
}

// AddServed counts the time that a server on the node took.
func (m *Metrics) AddServed(q *analyze.ServedQuery) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if q.Result > analyze.Timeout {
		m.served, m.servedTime, m.upstreamTime = m.served+1, m.servedTime+q.Latency, m.upstreamTime+q.Upstream
	}
}

// Update gives the running workloads their series, and removes those that have
// outlived their use. Without it, no time passes and nothing is removed.
func (m *Metrics) Update(now time.Time, running []workload.Presence) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now = now
	for _, p := range running {
		if w := m.workloads[p.Workload]; w != nil {
			w.used = now
		}
	}
	for _, p := range running {
		if m.workloads[p.Workload] == nil && (m.budget.has(workloadPool, seriesPerWorkload) || m.displaceEnded(p.Workload)) {
			m.workload(p.Workload)
		}
	}

	cool := now.Sub(m.cooled) >= coolingPeriod
	if cool {
		m.cooled = now
	}
	for ref, w := range m.workloads {
		if !ref.Reserved() && now.Sub(w.used) > workloadAfterlife {
			m.remove(ref)
		} else if cool {
			w.search.cool(&m.budget)
			w.missing.cool(&m.budget)
		}
	}
	m.servers.expire(now, &m.budget)
	m.upstreams.expire(now, &m.budget)
}

func (m *Metrics) workload(ref workload.Ref) *workloadSeries {
	w := m.workloads[ref]
	if w == nil {
		if !m.budget.has(workloadPool, seriesPerWorkload) && !m.displaceEnded(ref) {
			m.removeUnused()
		}
		if !m.budget.take(workloadPool, seriesPerWorkload) {
			return m.workloads[workload.Other]
		}
		w = &workloadSeries{}
		m.workloads[ref] = w
	}
	w.used = m.now
	return w
}

// displaceEnded makes room for a workload that will last, at the cost of the
// Job or bare pod that ended longest ago. It reports whether it could.
func (m *Metrics) displaceEnded(newcomer workload.Ref) bool {
	passing := func(ref workload.Ref) bool { return ref.Kind == "Job" || ref.Kind == workload.KindPod }
	if passing(newcomer) {
		return false
	}
	victim, ended := workload.Ref{}, m.now
	for ref, w := range m.workloads {
		if passing(ref) && w.used.Before(ended) {
			victim, ended = ref, w.used
		}
	}
	if victim == (workload.Ref{}) {
		return false
	}
	m.remove(victim)
	m.budget.refused++
	return true
}

// removeUnused lets a workload that has never made a lookup give way to one that does.
func (m *Metrics) removeUnused() {
	for ref, w := range m.workloads {
		if w.queries == 0 && !ref.Reserved() {
			m.remove(ref)
			return
		}
	}
}

func (m *Metrics) remove(ref workload.Ref) {
	w := m.workloads[ref]
	m.budget.release(workloadPool, seriesPerWorkload)
	m.budget.release(hotspotPool, w.search.series()+w.missing.series())
	delete(m.workloads, ref)
}
