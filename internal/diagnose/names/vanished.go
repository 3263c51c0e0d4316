package names

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// vanishedNames finds the names that resolved and are now denied. Each is one finding, whoever asks for it and however they write it.
func (e *evidence) vanishedNames() (findings []finding.Finding) {
	denials := map[string][]denial{}
	for _, w := range e.tallies.Workloads {
		s := e.subject(w)
		for _, n := range w.Names {
			if n.Outcome != analyze.NotFound || n.Folded || n.Partial || s.explainedOtherwise(n) || s.expected(n) != "" || headlessRecordMissing(s, n) != nil {
				continue
			}
			// A client that cannot complete the name, or asks the wrong server, never had it.
			if full, when := s.answered(n); hasNoAddress(n) && !when.IsZero() && n.First.Sub(when.First.Time()) >= apart && e.knowsAll(n, full) {
				denials[full] = append(denials[full], denial{Name: n, by: w.Ref})
			}
		}
	}
	for _, full := range slices.Sorted(maps.Keys(denials)) {
		_, lookups := countDenials(denials[full])
		if f := e.vanishedName(full, denials[full]); lookups >= noticeable {
			for _, d := range denials[full] {
				e.blame(&f, d.by, d.Name, d.Lookups)
				e.misanswered[full] = e.misanswered[full].Union(d.Span())
			}
			findings = append(findings, f.AsOf(e.tallies.End))
		}
	}
	return findings
}

// knowsAll reports whether a lookup went to a server that can have a name.
func (e *evidence) knowsAll(n *tally.Name, full string) bool {
	return !strings.Contains(full, ".svc.") || e.knowsCluster[n.Asked]
}

func (e *evidence) vanishedName(full string, denials []denial) finding.Finding {
	name, isService := strings.CutSuffix(full, ".svc."+e.domain)
	f := finding.Finding{
		ID: "name-not-found", Severity: finding.Warning, Subject: full, Name: full, Where: map[string]string{"name": full},
		Summary: name + " no longer resolves",
		Fix:     phrase.Either(isService, "Restore the Service "+name, "Restore the record") + ", or have its callers stop asking for it.",
		Risk:    "It may have been retired on purpose. Denials are cached, so it comes back only after some time.",
	}
	var callers []string
	for _, d := range denials {
		f.Seen, f.Weight, callers = f.Seen.Union(d.Span()), f.Weight+d.Queries, append(callers, d.by.String())
	}
	_, lookups := countDenials(denials)
	f.Evidence = fmt.Sprintf("%s resolved before, so it is no misspelling. Then it was not found in %s, of %s.", full, phrase.Count(lookups, "lookup"), phrase.List(sortedSet(callers)))

	answered, service := e.answers[full], e.cluster.ServiceNamed(full)
	f.Recovered = answered.Last > f.Seen.Last
	switch recreated := service != nil && service.Created.After(f.Seen.First.Time()); {
	case recreated:
		f.Summary = "the Service " + name + " was missing"
		f.Evidence += " The Service has been created again."
	case isService && service == nil && e.cluster.HasServices():
		f.Summary = "the Service " + name + " is gone"
		f.Evidence += " No such Service exists now."
	case answered.Last.Sub(f.Seen.First) > apart && e.tallies.End.Sub(max(answered.Last, f.Seen.Last).Time()) < finding.Steady && answered.Last.Sub(f.Seen.Last).Abs() < finding.Steady:
		f.Summary, f.MayBeDNS = name+" resolves only at times", true
		f.Evidence += " It still resolves at times: consistent with caches that have yet to expire, or with servers that disagree."
		f.Fix = "Ask again in a minute, when caches have expired. If it goes on, ask each replica for it with dig."
	case isService && service == nil:
		f.MayBeDNS = true
		f.Evidence += " Without the cluster's objects, a Service that was deleted looks the same as one that cluster DNS has lost."
		f.Fix = "Check that the Service still exists, which --objects does for a capture. If it does, check the DNS pods' logs and the Corefile's kubernetes plugin."
	}
	return f
}
