package hub

import (
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/hub/alarm"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// The series. A test holds docs/metrics.md equal to them.
var (
	verdictSeries = describe("verdict", "1 for the status of DNS now, and 0 for the others.", "status")
	recentLookups = describe("recent_lookups", "Lookups in the last ten minutes.")
	recentHurt    = describe("recent_hurt_lookups", "Those of them that failed, or waited a second or more.", "effect")
	findingSeries = describe("finding_hurt_lookups", "The lookups that each active finding has hurt.", "workload_namespace", "workload_kind", "workload", "server", "id", "severity")
	faultSeries   = describe("fault", "1 while a fault is to be alerted on, and 0 for a while afterwards. Its labels are those of its beginning.", alarm.LabelNames...)

	nodesSeries    = describe("nodes", "Nodes whose agents are heard, and those that run pods and whose agents are not.", "state")
	deltasSeries   = describe("deltas_total", "Deltas that were added.")
	refusedSeries  = describe("refused_requests_total", "Requests on the agents' port that were refused.", "code")
	storingSeries  = describe("storing", "0 while the hub cannot write to its volume, and for a day after it found a file damaged.")
	bytesSeries    = describe("history_bytes", "The size of the history.")
	beginsSeries   = describe("history_start_timestamp_seconds", "When the history begins.")
	durationSeries = describe("diagnosis_seconds", "The time that the latest diagnosis took, or 0 while there is none.")
	omittedSeries  = describe("omitted_total", "Findings that had no room among the alarms, or in the rate of log lines or of Events.", "from")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("dnsprobe_hub_"+name, help, labels, nil)
}

const (
	maxFindingSeries = 1000
	// staleVerdict is the age from which a diagnosis says nothing about the present.
	staleVerdict = time.Minute
	// staleFault is that from which its faults give way to the alert on symptoms. A restart takes less.
	staleFault = 5 * time.Minute
)

// An unchecked collector describes nothing, so its series may come and go.
type unchecked func(chan<- prometheus.Metric)

func (unchecked) Describe(chan<- *prometheus.Desc)      {}
func (u unchecked) Collect(ch chan<- prometheus.Metric) { u(ch) }

// Collector returns the hub's series, for a scrape that has authenticated or for one that has not. refused counts requests by their status.
func (h *Hub) Collector(authenticated bool, refused func() map[int]uint64) prometheus.Collector {
	return unchecked(func(ch chan<- prometheus.Metric) {
		put := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
			// An agent's words need not be valid in a label.
			if m, err := prometheus.NewConstMetric(desc, kind, value, labels...); err == nil {
				ch <- m
			}
		}
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			put(desc, prometheus.GaugeValue, value, labels...)
		}

		now, v := h.cfg.Now(), h.verdict.Load()
		if v == nil || now.Sub(v.at) > staleVerdict {
			v = &verdict{status: diagnose.Unknown}
		}
		for _, status := range []diagnose.Status{diagnose.Healthy, diagnose.Degraded, diagnose.Failing, diagnose.Unknown} {
			gauge(verdictSeries, oneIf(status == v.status), string(status))
		}
		gauge(recentLookups, float64(v.recent.Lookups))
		gauge(recentHurt, float64(v.recent.Failed), "failed")
		gauge(recentHurt, float64(v.recent.Slow), "slow")
		gauge(durationSeries, v.took.Seconds())
		for labels, hurt := range v.findings() {
			gauge(findingSeries, float64(hurt), labels[:]...)
		}
		for labels, open := range h.alarms.Series(authenticated) {
			gauge(faultSeries, oneIf(open && now.Sub(time.Unix(h.diagnosed.Load(), 0)) < staleFault), labels[:]...)
		}

		due, expired := h.due(now), h.history.Expired()
		h.mu.Lock()
		heard, unheard := h.roster.Heard(due)
		begins := max(h.roster.Begins, expired)
		h.mu.Unlock()
		size, _ := h.archive.Size()
		gauge(nodesSeries, float64(heard), "heard")
		gauge(nodesSeries, float64(unheard), "unheard")
		gauge(storingSeries, oneIf(h.archive.Trouble() == nil))
		gauge(bytesSeries, float64(size))
		gauge(beginsSeries, float64(begins.Second()))
		put(deltasSeries, prometheus.CounterValue, float64(h.deltas.Load()))
		for status, n := range refused() {
			put(refusedSeries, prometheus.CounterValue, float64(n), strconv.Itoa(status))
		}
		for from, n := range h.alarms.Omitted() {
			put(omittedSeries, prometheus.CounterValue, float64(n), from)
		}
	})
}

func oneIf(is bool) float64 {
	if is {
		return 1
	}
	return 0
}

// findings returns the harm of the worst active ones, by their labels.
func (v *verdict) findings() map[[6]string]uint64 {
	type located struct {
		finding.Finding
		ref workload.Ref
	}
	var all []located
	for _, f := range v.servers {
		all = append(all, located{Finding: f})
	}
	for ref, findings := range v.workloads {
		for _, f := range findings {
			all = append(all, located{f, ref})
		}
	}
	slices.SortFunc(all, func(a, b located) int { return finding.Compare(a.Finding, b.Finding) })
	hurt := map[[6]string]uint64{}
	for _, f := range all {
		if f.Active && len(hurt) < maxFindingSeries {
			hurt[[6]string{f.ref.Namespace, f.ref.Kind, f.ref.Name, f.Server, string(f.ID), string(f.Severity)}] += f.Hurt
		}
	}
	return hurt
}
