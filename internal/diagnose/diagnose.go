// Package diagnose turns a summary into findings, and into a forecast for each
// ndots value.
//
// Each finding has a file, and an entry in docs/findings.md. Thresholds are
// counts and not rates, so that a capture of a few seconds is enough to judge.
package diagnose

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Finding is one diagnosis, in the user's own names and numbers.
type Finding struct {
	ID       ID       `json:"id"`
	Severity Severity `json:"severity"`
	Evidence string   `json:"evidence"`
	Fix      string   `json:"fix"`
	Risk     string   `json:"risk"`
	// Server is set in a finding about a server.
	Server string `json:"server,omitempty"`
	// Spellings, if set, are the ways to write a Service's name.
	Spellings []Spelling `json:"spellings,omitempty"`

	// weight, in queries, orders findings of equal severity.
	weight uint64
}

// An ID names a kind of finding.
type ID string

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Info     Severity = "info"
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// Compare orders findings, worst first.
func Compare(a, b Finding) int {
	rank := func(s Severity) int { return slices.Index([]Severity{Critical, Warning, Info}, s) }
	return cmp.Or(cmp.Compare(rank(a.Severity), rank(b.Severity)), cmp.Compare(b.weight, a.weight),
		cmp.Compare(a.ID, b.ID), cmp.Compare(a.Evidence, b.Evidence))
}

// Input is what there is to judge.
type Input struct {
	// Recent is judged. Total, which may be the same, gives the forecasts.
	Recent, Total *summary.Summary
	// Objects may be nil, or lack Services and EndpointSlices.
	Objects *workload.Objects
	// Incomplete is set if some nodes are missing from the summaries.
	Incomplete bool
}

// A Diagnosis holds findings, worst first, and forecasts.
type Diagnosis struct {
	Workloads map[workload.Ref][]Finding
	// Servers are the findings that belong to no workload.
	Servers   []Finding
	Forecasts map[workload.Ref]*Forecast
}

// A subject is one workload under examination.
type subject struct {
	*summary.Workload
	// names are those that can be judged, by falling number of queries.
	names []*summary.Name
	// domain is the cluster domain, and namespace the workload's; either may be unknown.
	domain, namespace string
	// lossy is set if missing answers may be the capture's fault, or are explained by a silence.
	lossy    bool
	forecast *Forecast
	*evidence
}

// evidence is what all subjects share.
type evidence struct {
	cluster    *cluster
	silences   []summary.Silence
	wildcards  wildcards
	clusterDNS map[netip.Addr]bool
	// namespaces holds those that the workloads, their search lists and their answers show.
	namespaces map[string]bool
	// dropping is set if the capture lost packets.
	dropping bool
}

var workloadRules = []func(*subject) []Finding{
	dnsBlocked, wildcardCapture, searchStoppedEarly, failingNames, searchAmplification,
	ndotsTooLowButResolved, truncatedWithoutTCP, aaaaMismatch, pairLoss, reverseFlood,
	searchPastAnswer, libraryProbes, repeatedLookups, partialView,
}

// Diagnose judges the input.
func Diagnose(in Input) Diagnosis {
	d := Diagnosis{Workloads: map[workload.Ref][]Finding{}, Forecasts: map[workload.Ref]*Forecast{}}
	for _, w := range in.Total.Workloads {
		d.Forecasts[w.Ref] = forecast(w, in)
	}
	shared := &evidence{
		cluster: indexCluster(in.Objects), silences: in.Recent.Silences,
		wildcards: findWildcards(in.Recent), clusterDNS: clusterDNS(in.Recent), namespaces: namespaces(in.Total),
		dropping: in.Recent.Capture.Dropped > 0,
	}
	d.Servers = serverSilent(shared)

	lossy := shared.dropping || in.Recent.Capture.Responses == 0 ||
		slices.ContainsFunc(d.Servers, func(f Finding) bool { return f.Severity != Info })
	commonDomain := clusterDomain(in.Total)
	for _, w := range in.Recent.Workloads {
		if w.Ref == workload.Other {
			continue
		}
		s := &subject{Workload: w, names: judgeable(w), lossy: lossy, forecast: d.Forecasts[w.Ref], evidence: shared}
		s.namespace, s.domain = w.Settings.ClusterDomain()
		s.domain, s.lossy = cmp.Or(s.domain, commonDomain), lossy || len(s.blockedPods()) > 0
		if !w.Ref.Reserved() {
			s.namespace = cmp.Or(w.Ref.Namespace, s.namespace)
		}
		var findings []Finding
		for _, rule := range workloadRules {
			findings = append(findings, rule(s)...)
		}
		slices.SortFunc(findings, Compare)
		d.Workloads[w.Ref] = findings
	}
	return d
}

func judgeable(w *summary.Workload) []*summary.Name {
	names := slices.DeleteFunc(slices.Clone(w.Names), func(n *summary.Name) bool {
		return n.Partial || n.Outcome == analyze.Unknown
	})
	slices.SortFunc(names, func(a, b *summary.Name) int {
		if a.Queries != b.Queries {
			return cmp.Compare(b.Queries, a.Queries)
		}
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Outcome, b.Outcome))
	})
	return names
}

// clusterDomain returns the domain that the busiest pods' search lists show, or "".
func clusterDomain(s *summary.Summary) (domain string) {
	var most uint64
	for _, w := range s.Workloads {
		if _, d := w.Settings.ClusterDomain(); d != "" && w.Lookups > most {
			domain, most = d, w.Lookups
		}
	}
	return domain
}

// showing returns the names with some sign, and how many lookups showed it.
func (s *subject) showing(sign summary.Sign) (names []*summary.Name, lookups uint64) {
	for _, n := range s.names {
		if n.Signs[sign] > 0 {
			names, lookups = append(names, n), lookups+uint64(n.Signs[sign])
		}
	}
	return names, lookups
}

// where returns the names that satisfy match, and their counts.
func (s *subject) where(match func(*summary.Name) bool) (names []*summary.Name, total summary.Counts) {
	for _, n := range s.names {
		if match(n) {
			names = append(names, n)
			total.Add(n.Counts)
		}
	}
	return names, total
}

// A fault that shows in noticeable lookups is worth a note, and in persistent ones a warning.
const (
	noticeable = 3
	persistent = 8
)

func severityOf(lookups uint64) Severity {
	if lookups >= persistent {
		return Warning
	}
	return Info
}
