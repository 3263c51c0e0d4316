package metrics

import (
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// State is what a scrape needs to know besides the lookups.
type State struct {
	Capture   tally.Capture
	Diagnosis diagnose.Diagnosis
	// Unlogged counts the lookups that should have been logged, and were not.
	Unlogged uint64
	// Watching is nil where there is no Kubernetes, Pushing where there is no hub, and Labelling where identity is off.
	Watching, Pushing, Labelling *bool
	Traces                       int
}

// A scrape turns values into metrics.
type scrape chan<- prometheus.Metric

func (s scrape) counter(desc *prometheus.Desc, value uint64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}

func (s scrape) seconds(desc *prometheus.Desc, value time.Duration, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, value.Seconds(), labels...)
}

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

// results writes one series for each word that a result prints as.
func (s scrape) results(desc *prometheus.Desc, counts tally.Results, labels ...string) {
	counts[analyze.Other] += counts[analyze.Unseen]
	for result := analyze.Timeout; result <= analyze.Answer; result++ {
		s.counter(desc, counts[result], slices.Concat(labels, []string{result.String()})...)
	}
}

// Describe is part of [prometheus.Collector].
func (m *Metrics) Describe(ch chan<- *prometheus.Desc) {
	m.duration.Describe(ch)
	for _, desc := range descs {
		ch <- desc
	}
}

// A counts is a copy of the counts, so that a scrape is written without the lock that capture needs.
type counts struct {
	workloads          map[workload.Ref]*workloadCopy
	servers, upstreams serverTable
	nodeCounts
	budget budget
}

type workloadCopy struct {
	workloadCounts
	search, missing hotspotCounts
}

func (m *Metrics) read() *counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := &counts{workloads: map[workload.Ref]*workloadCopy{}, servers: m.servers.clone(), upstreams: m.upstreams.clone(), nodeCounts: m.nodeCounts}
	for ref, w := range m.workloads {
		r.workloads[ref] = &workloadCopy{w.workloadCounts, w.search.read(&m.budget), w.missing.read(&m.budget)}
	}
	r.budget = m.budget
	return r
}

// Collect is part of [prometheus.Collector].
func (m *Metrics) Collect(ch chan<- prometheus.Metric) { m.collect(ch, true) }

// Anonymous returns the collector for a scrape that has not authenticated.
func (m *Metrics) Anonymous() prometheus.Collector { return anonymous{m} }

type anonymous struct{ *Metrics }

func (a anonymous) Collect(ch chan<- prometheus.Metric) { a.collect(ch, a.cfg.Names != Authenticated) }

func (m *Metrics) collect(ch chan<- prometheus.Metric, withNames bool) {
	state, s := m.cfg.State(), scrape(ch)
	m.duration.Collect(ch)

	r := m.read()
	for ref, w := range r.workloads {
		if !withNames {
			w.search, w.missing = w.search.nameless(), w.missing.nameless()
		}
		w.collect(s, ref)
	}
	r.servers.collect(s, serverQueries, serverResponse)
	r.upstreams.collect(s, upstreamQueries, upstreamResponse)
	s <- prometheus.MustNewConstSummary(served, r.served, r.servedTime.Seconds(), nil)
	s.seconds(servedUpstream, r.upstreamTime)
	s.results(forwardedQueries, r.forwarded)
	r.collectFindings(s, state.Diagnosis)
	r.collectHealth(s, &state)
}

func (w *workloadCopy) collect(s scrape, ref workload.Ref) {
	with := func(more ...string) []string { return append([]string{ref.Namespace, ref.Kind, ref.Name}, more...) }
	for outcome, n := range w.outcomes {
		s.counter(lookups, n, with(analyze.Outcome(outcome).String())...)
	}
	s.counter(queries, w.queries, with()...)
	s.counter(wastedQueries, w.wasted, with()...)
	s.counter(slowLookups, w.slow, with()...)
	s.seconds(searchDelay, w.delay, with()...)
	s.seconds(wait, w.wait, with()...)

	for cause, spots := range map[string]hotspotCounts{tally.CauseSearch: w.search, tally.CauseMissing: w.missing} {
		s.counter(nxdomain, spots.total, with(cause)...)
		for name, n := range spots.byName {
			s.counter(hotspotNXDomain, n, with(name, cause)...)
		}
	}
}

// collectFindings writes the worst active findings that there is room for.
func (r *counts) collectFindings(s scrape, d diagnose.Diagnosis) {
	type located struct {
		finding.Finding
		ref workload.Ref
	}
	var all []located
	for _, f := range d.Servers {
		all = append(all, located{Finding: f})
	}
	for _, ref := range slices.SortedFunc(maps.Keys(d.Workloads), workload.Ref.Compare) {
		for _, f := range d.Workloads[ref] {
			if r.workloads[ref] != nil {
				all = append(all, located{f, ref})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b located) int { return finding.Compare(a.Finding, b.Finding) })

	written := map[[5]string]bool{} // a workload can have one finding for several names
	for _, f := range all {
		for _, server := range append([]string{f.Server}, f.Servers...) {
			if key := [5]string{f.ref.Namespace, f.ref.Kind, f.ref.Name, server, string(f.ID)}; f.Active && !written[key] && len(written) < r.budget.findings {
				written[key] = true
				s.gauge(findingSeries, 1, append(key[:], string(f.Severity))...)
			}
		}
	}
}

func (r *counts) collectHealth(s scrape, state *State) {
	c := &state.Capture
	s.counter(packets, c.Packets)
	s.counter(droppedPackets, c.Dropped)
	if state.Labelling != nil {
		s.counter(unlabelledPackets, c.Unlabelled)
	}
	s.counter(malformedMessages, c.Malformed)
	s.counter(messages, c.Queries, "query")
	s.counter(messages, c.Responses, "response")
	s.counter(duplicateMessages, c.Duplicates)
	s.counter(remoteQueries, c.Remote)
	s.counter(shedClients, c.ShedClients)
	for table, n := range map[string]uint64{
		"tcp_streams": c.EvictedStreams, "fragments": c.EvictedFragments, "lookups": c.EvictedLookups,
		"peers": c.EvictedPeers, "paths": c.EvictedPaths, "names": c.EvictedNames, "workloads": c.EvictedWorkloads,
		"answers": c.EvictedAnswers, "candidates": c.CrowdedQueries, "history": c.EvictedHistory, "series": r.budget.refused,
	} {
		s.counter(evictions, n, table)
	}
	var unattributed uint64
	for _, n := range r.workloads[workload.Unknown].outcomes {
		unattributed += n
	}
	s.counter(unattributedLookups, unattributed)
	s.counter(unloggedLookups, state.Unlogged)
	s.gauge(traces, float64(state.Traces))
	for desc, up := range map[*prometheus.Desc]*bool{podWatchUp: state.Watching, pushUp: state.Pushing, identityUp: state.Labelling} {
		switch {
		case up == nil:
		case *up:
			s.gauge(desc, 1)
		default:
			s.gauge(desc, 0)
		}
	}
}
