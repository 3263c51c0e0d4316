// Package names judges each workload's names: those that are wasteful, missing or wrongly answered, and the search lists behind them.
//
// A rule is a function in a file of its own, with a place in one of the two lists of rules. It reads tallies, and not single lookups.
//
// Working programs ask for names that do not exist all day, and a fatal lookup may happen once in each restart. So a count says nothing.
// A denial hurts only with evidence, such as a pod that exits just after it. Without the cluster's objects, most such evidence is lacking.
package names

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/cluster"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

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
	cluster *cluster.Cluster
	set     *snapshot.Set
	tallies *tally.Summary
	// faults are the findings about hops, whose symptoms are not to be taken for a workload's own.
	faults []finding.Finding
	// misanswered holds when a server was wrong about each name.
	misanswered map[string]timespan.Span
	// blamed holds the names whose lookups a finding has counted as hurt.
	blamed    map[*tally.Name]bool
	wildcards wildcards
	// answers holds, by the name that answered, when any workload's lookups resolved.
	answers map[string]timespan.Span
	// clusterDNS holds the addresses that pods search at, and knowsCluster those that have resolved a cluster name.
	clusterDNS, knowsCluster map[netip.Addr]bool
	// namespaces holds those that the workloads, their search lists and their answers show.
	namespaces map[string]bool
	// domain is the cluster domain that most show.
	domain string
}

var workloadRules = []func(*subject) []finding.Finding{
	searchListBroken, searchLeak, secondNameserver, wildcardCapture, serviceCapturesName, answerMadeUp, onlyIPv6Answer,
	searchStoppedEarly, failingNames, searchAmplification, ndotsTooLowButResolved, aaaaMismatch, reverseFlood,
	searchPastAnswer, libraryProbes, repeatedLookups, partialView,
}

// Judge returns the findings that several workloads share, and each one's own.
func Judge(set *snapshot.Set, c *cluster.Cluster, faults []finding.Finding, forecasts map[workload.Ref]*forecast.Forecast) (shared []finding.Finding, own map[workload.Ref][]finding.Finding) {
	base := evidence{
		cluster: c, set: set, faults: faults, misanswered: map[string]timespan.Span{}, blamed: map[*tally.Name]bool{},
		namespaces: namespaces(set.Total), domain: clusterDomain(set.Total), answers: answers(set.Total),
	}
	recent := base.about(set.Recent)
	whole := recent
	if set.Total != set.Recent {
		whole = base.about(set.Total)
	}
	shared, own = answersDisagree(whole, set), map[workload.Ref][]finding.Finding{}
	shared = append(shared, namesDenied(whole, set.Total.End)...)
	shared = append(shared, whole.vanishedNames()...)
	for _, w := range set.Total.Workloads {
		if w.Ref == workload.Other {
			continue
		}
		own[w.Ref] = recent.examine(set.Recent.Workload(w.Ref), forecasts[w.Ref])
		if whole != recent {
			own[w.Ref] = withHistory(own[w.Ref], whole.examine(w, forecasts[w.Ref]))
		}
	}
	return shared, own
}

// withHistory dates a workload's recent findings back to their beginning, and adds
// those from the whole period that mattered and are over.
func withHistory(recent, whole []finding.Finding) []finding.Finding {
	findings := slices.Clone(recent)
	for _, f := range whole {
		same := slices.IndexFunc(recent, func(r finding.Finding) bool { return r.ID == f.ID && r.Subject == f.Subject && r.Active == f.Active })
		switch {
		case same >= 0 && !f.Interrupted:
			findings[same].FirstSeen, findings[same].Hurt, findings[same].Harm = f.FirstSeen, f.Hurt, f.Harm
		case same < 0 && !f.Active && (f.Severity != finding.Info || f.Healed && f.Weight >= persistent):
			findings = append(findings, f)
		}
	}
	return findings
}

// about adds what one summary shows.
func (e evidence) about(s *tally.Summary) *evidence {
	e.tallies, e.wildcards = s, findWildcards(s)
	e.clusterDNS, e.knowsCluster = clusterDNS(s)
	return &e
}

// examine applies the rules to a workload, which may be nil.
func (e *evidence) examine(w *tally.Workload, fc *forecast.Forecast) (findings []finding.Finding) {
	if w == nil || w.Lookups == 0 {
		return nil
	}
	s := e.subject(w)
	s.names, s.forecast = judgeable(w), fc
	for _, rule := range workloadRules {
		findings = append(findings, rule(s)...)
	}
	gone := e.isGone(w.Ref)
	for i, f := range findings {
		f.Subject, f.Affected = strings.TrimSpace(w.Ref.String()+" "+f.Subject), []workload.Ref{w.Ref}
		if f.Where, f.Recovered = (map[string]string{"workload": w.Ref.String()}), f.Recovered || gone && !f.OnlyCosts; f.Name != "" {
			f.Where["name"] = f.Name
		}
		findings[i] = f.AsOf(e.set.Watch(w.Ref).Until)
	}
	return findings
}

func (e *evidence) subject(w *tally.Workload) *subject {
	s := &subject{Workload: w, evidence: e}
	s.namespace, s.domain = w.Settings.ClusterDomain()
	if s.domain = cmp.Or(s.domain, e.domain); !w.Ref.Reserved() {
		s.namespace = cmp.Or(w.Ref.Namespace, s.namespace)
	}
	return s
}

// isGone reports whether a workload that is meant to keep running has no pod left.
func (e *evidence) isGone(ref workload.Ref) bool {
	if ref.Reserved() || ref.Kind == workload.KindAddress || ref.Kind == "Job" || ref.Kind == "CronJob" {
		return false
	}
	watch := e.set.Watch(ref)
	return watch.Listed && watch.Pods == 0 && !watch.WatchDown
}

// blame counts some of a name's lookups as hurt, unless errors or waiting have made them so already.
func (e *evidence) blame(f *finding.Finding, by workload.Ref, n *tally.Name, lookups uint64) {
	if !e.blamed[n] {
		e.blamed[n] = true
		f.Blame(by, min(lookups, n.Lookups-uint64(n.Signs[tally.WasHurt])))
	}
}

// blameAll does that for the lookups of some names that showed a sign.
func (s *subject) blameAll(f finding.Finding, names []*tally.Name, sign tally.Sign) finding.Finding {
	for _, n := range names {
		s.blame(&f, s.Ref, n, uint64(n.Signs[sign]))
	}
	return f
}

// harming returns the faults on some hop that the workload suffered from at some time in a span.
func (s *subject) harming(span timespan.Span) []finding.Finding {
	return slices.DeleteFunc(slices.Clone(s.faults), func(f finding.Finding) bool {
		return f.Severity == finding.Info || !f.Seen.Widen(finding.Steady).Overlaps(span) || !slices.Contains(f.Affected, s.Ref)
	})
}

// hasCause reports whether such a fault explains the errors and delays of a name's lookups.
func (s *subject) hasCause(n *tally.Name) bool {
	return n.Signs[tally.WasHurt] > 0 && len(s.harming(n.Span())) > 0
}

// searches returns the suffixes that the workload's dnsConfig adds.
func (s *subject) searches() []string {
	for _, pod := range s.cluster.Pods(s.Ref) {
		if pod.DNSConfig != nil && s.Ref != workload.Host {
			return pod.DNSConfig.Searches
		}
	}
	return nil
}

// sighted returns when a sign was shown.
func (s *subject) sighted(sign tally.Sign) timespan.Span { return timespan.Of(s.Seen.Of(sign)) }

// spanOf returns when some names were looked up.
func spanOf(names ...*tally.Name) (span timespan.Span) {
	for _, n := range names {
		span = span.Union(timespan.Of(n.First, n.Last))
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

// mostly reports whether over half of a name's lookups showed a sign.
func mostly(n *tally.Name, sign tally.Sign) bool { return uint64(n.Signs[sign])*2 > n.Lookups }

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

func severityOf(lookups uint64) finding.Severity {
	if lookups >= persistent {
		return finding.Warning
	}
	return finding.Info
}
