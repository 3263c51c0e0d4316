package metrics

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// State is what a scrape needs to know besides the lookups.
type State struct {
	Capture summary.Capture
	// EvictedPaths and EvictedHistory count what the agent's other tables let go.
	EvictedPaths, EvictedHistory uint64
	Diagnosis                    diagnose.Diagnosis
	// Watching is nil where there is no Kubernetes.
	Watching *bool
	Traces   int
}

// A scrape turns values into metrics.
type scrape chan<- prometheus.Metric

func (s scrape) counter(desc *prometheus.Desc, value uint64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

// results writes one series for each word that a result prints as.
func (s scrape) results(desc *prometheus.Desc, counts summary.Results, labels ...string) {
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

// Collect is part of [prometheus.Collector].
func (m *Metrics) Collect(ch chan<- prometheus.Metric) {
	state, s := m.cfg.State(), scrape(ch)
	m.duration.Collect(ch)

	m.mu.Lock()
	defer m.mu.Unlock()
	for ref, w := range m.workloads {
		m.collectWorkload(s, ref, w)
	}
	for addr, server := range m.servers {
		label := summary.OtherName
		if addr.IsValid() {
			label = addr.String()
		}
		s.results(serverQueries, server.results, label)
		s <- prometheus.MustNewConstSummary(serverResponse, server.results.Responses(), server.latency.Seconds(), nil, label)
	}
	s.results(forwardedQueries, m.forwarded)
	m.collectFindings(s, state.Diagnosis)
	m.collectHealth(s, &state)
}

func (m *Metrics) collectWorkload(s scrape, ref workload.Ref, w *workloadSeries) {
	with := func(more ...string) []string { return append([]string{ref.Namespace, ref.Kind, ref.Name}, more...) }
	for outcome, n := range w.outcomes {
		s.counter(lookups, n, with(analyze.Outcome(outcome).String())...)
	}
	s.counter(queries, w.queries, with()...)
	s.counter(wastedQueries, w.wasted, with()...)
	s.counter(slowLookups, w.slow, with()...)
	s <- prometheus.MustNewConstMetric(searchDelay, prometheus.CounterValue, w.delay.Seconds(), with()...)

	for cause, spots := range map[string]*hotspots{summary.CauseSearch: &w.search, summary.CauseMissing: &w.missing} {
		spots.settle(&m.budget)
		s.counter(nxdomain, spots.total, with(cause)...)
		counts := map[string]uint64{summary.OtherName: spots.other}
		for name, spot := range spots.names.admitted {
			counts[name] += spot.count
		}
		for domain, spot := range spots.domains.admitted {
			counts["*."+domain] += spot.count // a client can ask for that very name
		}
		for name, n := range counts {
			s.counter(hotspotNXDomain, n, with(name, cause)...)
		}
	}
}

// collectFindings writes the worst findings that there is room for.
func (m *Metrics) collectFindings(s scrape, d diagnose.Diagnosis) {
	type located struct {
		diagnose.Finding
		ref workload.Ref
	}
	var all []located
	for _, f := range d.Servers {
		all = append(all, located{Finding: f})
	}
	for _, ref := range slices.SortedFunc(maps.Keys(d.Workloads), workload.Ref.Compare) {
		for _, f := range d.Workloads[ref] {
			if m.workloads[ref] != nil {
				all = append(all, located{f, ref})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b located) int { return diagnose.Compare(a.Finding, b.Finding) })

	written := map[[5]string]bool{} // a workload can have one finding for several names
	for _, f := range all {
		if key := [5]string{f.ref.Namespace, f.ref.Kind, f.ref.Name, f.Server, string(f.ID)}; !written[key] && len(written) < m.budget.findings {
			written[key] = true
			s.gauge(finding, 1, append(key[:], string(f.Severity))...)
		}
	}
}

func (m *Metrics) collectHealth(s scrape, state *State) {
	c := &state.Capture
	s.counter(packets, c.Packets)
	s.counter(droppedPackets, c.Dropped)
	s.counter(malformedMessages, c.Malformed)
	s.counter(messages, c.Queries, "query")
	s.counter(messages, c.Responses, "response")
	s.counter(duplicateMessages, c.Duplicates)
	s.counter(remoteQueries, c.Remote)
	s.counter(shedClients, c.ShedClients)
	for table, n := range map[string]uint64{
		"tcp_streams": c.EvictedStreams, "fragments": c.EvictedFragments, "lookups": c.EvictedLookups,
		"peers": c.EvictedPeers + state.EvictedPaths, "names": c.EvictedNames, "workloads": c.EvictedWorkloads,
		"answers": c.EvictedAnswers, "candidates": c.CrowdedQueries, "history": state.EvictedHistory, "series": m.budget.refused,
	} {
		s.counter(evictions, n, table)
	}
	var unattributed uint64
	for _, n := range m.workloads[workload.Unknown].outcomes {
		unattributed += n
	}
	s.counter(unattributedLookups, unattributed)
	s.gauge(traces, float64(state.Traces))
	if state.Watching != nil {
		up := 0.0
		if *state.Watching {
			up = 1
		}
		s.gauge(podWatchUp, up)
	}
}
