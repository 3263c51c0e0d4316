package names

import (
	"fmt"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A denial is one workload's lookups of a name that DNS said does not exist.
type denial struct {
	*tally.Name
	by workload.Ref
	// resolved holds its other lookups of that name, and may be nil.
	resolved *tally.Name
}

// namesDenied finds the denials that are DNS's fault, and not that of whoever asks.
func namesDenied(e *evidence, end time.Time) (findings []finding.Finding) {
	var services, outside []denial
	for _, w := range e.tallies.Workloads {
		for _, n := range w.Names {
			if n.Outcome != analyze.NotFound || n.Folded || n.Partial || e.answersDiffer(w, n) {
				continue
			}
			switch d := (denial{n, w.Ref, w.Name(n.Name, analyze.Resolved)}); {
			case e.deniesService(w, n):
				services = append(services, d)
			case d.resolved != nil && isOutside(d.resolved) && vanished(n, d.resolved):
				outside = append(outside, d)
			}
		}
	}
	for _, f := range slices.Concat(e.deniedServices(services), e.deniedOutside(outside)) {
		findings = append(findings, f.AsOf(end))
	}
	return findings
}

// deniesService reports whether cluster DNS denied the name of a Service that had long been there.
func (e *evidence) deniesService(w *tally.Workload, n *tally.Name) bool {
	// With any other result than NXDOMAIN, the Service may only lack the type that was asked for.
	if n.Missing != n.Queries || n.Signs[tally.Outrun] > 0 || e.cluster.ServiceAt(n.Asked) == nil {
		return false
	}
	return slices.ContainsFunc(w.Expansions(n), func(name string) bool {
		s := e.cluster.ServiceNamed(name)
		return s != nil && name == s.Name+"."+s.Namespace+".svc."+e.domain && len(s.ClusterIPs) > 0 && !s.Created.IsZero() && n.Last.Sub(s.Created) > longestCache
	})
}

func (e *evidence) deniedServices(denials []denial) []finding.Finding {
	names, lookups := countDenials(denials)
	if lookups < noticeable {
		return nil
	}
	f := finding.Finding{
		Hop: finding.AtServer, Severity: severityOf(lookups), Subject: "Services", Summary: "cluster DNS denies Services that exist",
		Evidence: fmt.Sprintf("Cluster DNS answered NXDOMAIN in %s of %s, although the API server has such Services.", phrase.Count(lookups, "lookup"), phrase.List(names)),
		Fix:      "Check the Corefile's kubernetes plugin, and the DNS pods' logs for errors from the API server. Its zone has to be " + e.domain + ".",
		Risk:     "A replica that is restarted while the API server is out of its reach answers no cluster name at all.",
	}
	if len(names) >= noticeable && lookups >= persistent {
		f.Severity = finding.Critical
	}
	return []finding.Finding{e.blameForDenials(f, denials)}
}

func isOutside(resolved *tally.Name) bool {
	return !resolved.Folded && resolved.Signs[tally.Suffixed] == 0 && tally.IsComplete(resolved.Name)
}

// vanished reports whether a name resolved, and was then denied for a time. A client that asks for
// one type after the other, and is denied one of them, has both results within moments, again and again.
func vanished(denied, resolved *tally.Name) bool {
	return hasNoAddress(denied) && denied.First.Sub(resolved.First) >= apart && denied.Last.Sub(resolved.Last).Abs() >= apart
}

const apart = time.Second

func hasNoAddress(denied *tally.Name) bool {
	return denied.Result == analyze.NXDomain || denied.Result == analyze.NoData && denied.Types == 2
}

// deniedOutside needs most outside names to vanish together, in several domains. Fewer may well have been removed.
func (e *evidence) deniedOutside(denials []denial) []finding.Finding {
	const leastDomains = 2
	if len(denials) == 0 {
		return nil
	}
	during := spanOf(slices.MaxFunc(denials, func(a, b denial) int { return a.Last.Compare(b.Last) }).Name).Widen(finding.Steady)
	denials = slices.DeleteFunc(denials, func(d denial) bool { return !spanOf(d.Name).Overlaps(during) })
	names, lookups := countDenials(denials)
	domains, spared := map[string]bool{}, map[string]bool{}
	for _, name := range names {
		domains[tally.Domain(name)] = true
	}
	if len(names) < noticeable || len(domains) < leastDomains || lookups < persistent {
		return nil
	}
	for _, w := range e.tallies.Workloads {
		for _, n := range w.Names {
			if _, denied := slices.BinarySearch(names, n.Name); n.Outcome == analyze.Resolved && !denied && isOutside(n) && spanOf(n).Overlaps(during.Widen(-finding.Steady)) {
				spared[n.Name] = true
			}
		}
	}
	if len(spared)*2 >= len(names) {
		return nil
	}
	return []finding.Finding{e.blameForDenials(finding.Finding{
		Hop: finding.AtUpstream, Severity: finding.Warning, Subject: "outside names", Summary: "outside names that used to resolve are denied",
		Evidence: fmt.Sprintf("%s resolved, and were then denied together, in %s. They are most of the outside names in use, from %s: "+
			"consistent with a filter or the wrong resolver upstream, or a new rule in the Corefile.",
			phrase.List(names), phrase.Count(lookups, "lookup"), phrase.Count(len(domains), "domain")),
		Fix:  "Ask the upstream for one of them with dig, and see what last changed in the Corefile. If they were all removed on purpose, stop asking for them.",
		Risk: "Denials are cached, so names come back only some time after the cure.",
	}, denials)}
}

func countDenials(denials []denial) (names []string, lookups uint64) {
	for _, d := range denials {
		names, lookups = append(names, d.Name.Name), lookups+d.Lookups
	}
	return sortedSet(names), lookups
}

// blameForDenials completes a finding, and spares the workloads one of their own for each name.
func (e *evidence) blameForDenials(f finding.Finding, denials []denial) finding.Finding {
	f.ID = "names-denied"
	var resolvedAgain timespan.Instant
	for _, d := range denials {
		span := spanOf(d.Name)
		f.Seen, f.Weight, f.Affected = f.Seen.Union(span), f.Weight+d.Queries, append(f.Affected, d.by)
		e.blame(&f, d.by, d.Name, d.Lookups)
		e.misanswered[d.Name.Name] = e.misanswered[d.Name.Name].Union(span)
		if d.resolved != nil {
			resolvedAgain = max(resolvedAgain, timespan.InstantOf(d.resolved.Last))
		}
	}
	if resolvedAgain > f.Seen.Last {
		f.Heal(" They have resolved since.")
	}
	return f
}
