// Package diagnose turns a set of snapshots into findings.
//
// A finding is a rule in a file of its own, a place in one of the lists of rules, and an
// entry in docs/findings.md. Thresholds are counts and not rates, so that a capture of a few seconds is enough to judge.
package diagnose

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Diagnosis holds findings, worst first, and forecasts.
type Diagnosis struct {
	Verdict   Verdict
	Workloads map[workload.Ref][]Finding
	// Servers are the findings that belong to no one workload: those about servers, upstreams and paths.
	Servers   []Finding
	Forecasts map[workload.Ref]*forecast.Forecast
	// Loss holds the share of its queries that each server is losing at the end of the period.
	Loss, UpstreamLoss map[netip.Addr]float64
	// Waits says where each workload's time went.
	Waits map[workload.Ref]WaitBreakdown
	// Holder returns the pod or Service that has an address, or "".
	Holder func(netip.Addr) string
}

// A subject is one workload under examination.
type subject struct {
	*tally.Workload
	// names are those that can be judged, by falling number of queries.
	names []*tally.Name
	// domain is the cluster domain, and namespace the workload's; either may be unknown.
	domain, namespace string
	forecast          *forecast.Forecast
	*evidence
}

// evidence is what all subjects share.
type evidence struct {
	cluster *cluster
	tallies *tally.Summary
	hops    *hops
	timing  *timing
	// misanswered holds when a server was wrong about each name.
	misanswered map[string]snapshot.Span
	wildcards   wildcards
	// clusterDNS holds the addresses that pods search at, and knowsCluster those that have resolved a cluster name.
	clusterDNS, knowsCluster map[netip.Addr]bool
	// namespaces holds those that the workloads, their search lists and their answers show.
	namespaces map[string]bool
	// domain is the cluster domain that most show.
	domain string
	// dropping is set if the capture lost packets, and oneWay if it has no response at all.
	dropping, oneWay bool
}

var workloadRules = []func(*subject) []Finding{
	repliesUndelivered, searchListBroken, searchLeak, wildcardCapture, searchStoppedEarly, failingNames, searchAmplification,
	ndotsTooLowButResolved, truncatedWithoutTCP, aaaaMismatch, pairLoss, reverseFlood,
	searchPastAnswer, libraryProbes, repeatedLookups, partialView,
}

// Diagnose judges a set. The objects may be nil, or lack Services and EndpointSlices.
// No change is called safe for a workload that was watched for less than minObservation.
func Diagnose(set *snapshot.Set, objects *workload.Objects, minObservation time.Duration) Diagnosis {
	d := Diagnosis{
		Workloads: map[workload.Ref][]Finding{}, Forecasts: map[workload.Ref]*forecast.Forecast{}, Waits: map[workload.Ref]WaitBreakdown{},
		Loss: presentLoss(set, snapshot.ClientLeg), UpstreamLoss: presentLoss(set, snapshot.UpstreamLeg),
	}
	base := evidence{
		cluster: indexCluster(objects), timing: newTiming(set), misanswered: map[string]snapshot.Span{},
		namespaces: namespaces(set.Total), domain: clusterDomain(set.Total),
	}
	base.hops = judgeHops(set, base.cluster)

	recent := base.about(set.Recent)
	earlier := recent
	if set.Total != set.Recent {
		earlier = base.about(set.Total)
	}
	d.Servers = answersDisagree(earlier, set)
	d.Servers = append(d.Servers, namesDenied(earlier, set.Total.End)...)
	for _, c := range base.hops.causes {
		d.Servers = append(d.Servers, c.Finding)
	}
	slices.SortFunc(d.Servers, Compare)

	for _, w := range set.Total.Workloads {
		d.Waits[w.Ref] = base.timing.divide(&w.Waits)
		if d.Forecasts[w.Ref] = forecast.Ndots(set, w, minObservation); w.Ref == workload.Other {
			continue
		}
		end := set.Watch(w.Ref).Until
		findings := recent.examine(set.Recent.Workload(w.Ref), d.Forecasts[w.Ref], end)
		if earlier != recent {
			findings = withHistory(findings, earlier.examine(w, d.Forecasts[w.Ref], end))
		}
		findings = append(findings, dnsBlocked(&base, w.Ref)...)
		slices.SortFunc(findings, Compare)
		d.Workloads[w.Ref] = findings
	}
	d.Verdict, d.Holder = verdictOn(set, d.Findings()), base.cluster.holder
	return d
}

// Findings returns all of them, worst first.
func (d Diagnosis) Findings() []Finding {
	all := slices.Concat(append(slices.Collect(maps.Values(d.Workloads)), d.Servers)...)
	slices.SortFunc(all, Compare)
	return all
}

// about adds what one summary shows.
func (e evidence) about(s *tally.Summary) *evidence {
	e.tallies, e.wildcards = s, findWildcards(s)
	e.clusterDNS, e.knowsCluster = clusterDNS(s)
	e.dropping, e.oneWay = s.Capture.Dropped > 0, s.Capture.Responses == 0
	return &e
}

// examine applies the rules to a workload, which may be nil, as of some time.
func (e *evidence) examine(w *tally.Workload, fc *forecast.Forecast, end time.Time) (findings []Finding) {
	if w == nil || w.Lookups == 0 {
		return nil
	}
	s := &subject{Workload: w, names: judgeable(w), forecast: fc, evidence: e}
	s.namespace, s.domain = w.Settings.ClusterDomain()
	s.domain = cmp.Or(s.domain, e.domain)
	if !w.Ref.Reserved() {
		s.namespace = cmp.Or(w.Ref.Namespace, s.namespace)
	}
	for _, rule := range workloadRules {
		findings = append(findings, rule(s)...)
	}
	findings = slices.Concat(findings, lookupsFailing(s, findings), slowLookups(s, findings))
	for i, f := range findings {
		f.Subject, f.Affected = strings.TrimSpace(w.Ref.String()+" "+f.Subject), []workload.Ref{w.Ref}
		findings[i] = f.asOf(end)
	}
	return findings
}

// blocked reports whether a pod of the workload got no answers at some time in a span.
func (s *subject) blocked(span snapshot.Span) bool {
	return slices.ContainsFunc(s.hops.silences, func(o *silence) bool { return o.blocks(s.Ref) && o.touches(span) })
}

// lossy reports whether answers that are missing in a span may be the capture's fault, or are explained by a fault on some hop.
func (s *subject) lossy(span snapshot.Span) bool {
	return s.dropping || s.oneWay || s.blocked(span) || len(s.hops.harming(s.Ref, span)) > 0
}

// hasCause reports whether a finding about a hop explains the errors and delays of a name's lookups.
func (s *subject) hasCause(n *tally.Name) bool {
	return s.blocked(spanOf(n)) || slices.ContainsFunc(s.hops.harming(s.Ref, spanOf(n)), func(c *cause) bool {
		return c.zone == "" || slices.Contains(s.Settings.Search, c.zone) || strings.HasSuffix(n.Name, c.zone)
	})
}

// sighted returns when a sign was shown.
func (s *subject) sighted(sign tally.Sign) snapshot.Span { return snapshot.SpanOf(s.Seen.Of(sign)) }

// spanOf returns when some names were looked up.
func spanOf(names ...*tally.Name) (span snapshot.Span) {
	for _, n := range names {
		span = span.Union(snapshot.SpanOf(n.First, n.Last))
	}
	return span
}

func judgeable(w *tally.Workload) []*tally.Name {
	names := slices.DeleteFunc(slices.Clone(w.Names), func(n *tally.Name) bool {
		return n.Partial || n.Outcome == analyze.Unknown
	})
	slices.SortFunc(names, func(a, b *tally.Name) int {
		if a.Queries != b.Queries {
			return cmp.Compare(b.Queries, a.Queries)
		}
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Outcome, b.Outcome))
	})
	return names
}

// clusterDomain returns the domain that the busiest pods' search lists show, or "".
func clusterDomain(s *tally.Summary) (domain string) {
	var most uint64
	for _, w := range s.Workloads {
		if _, d := w.Settings.ClusterDomain(); d != "" && w.Lookups > most {
			domain, most = d, w.Lookups
		}
	}
	return domain
}

// showing returns the names with some sign, and how many lookups showed it.
func (s *subject) showing(sign tally.Sign) (names []*tally.Name, lookups uint64) {
	for _, n := range s.names {
		if n.Signs[sign] > 0 {
			names, lookups = append(names, n), lookups+uint64(n.Signs[sign])
		}
	}
	return names, lookups
}

// where returns the names that satisfy match, and their counts.
func (s *subject) where(match func(*tally.Name) bool) (names []*tally.Name, total tally.Counts) {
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
