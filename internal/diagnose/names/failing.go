package names

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// nameRules explain why a name was not found, the most specific first. Each returns nil, or a finding whose evidence
// gives the cause alone. That is proof of a mistake unless it is Unproven. It may set a severity, as a cap.
var nameRules = []func(*subject, *tally.Name) *finding.Finding{
	srvPortMissing, expectedName, brokenAlias, hostNetworkPolicy, wrongDNSPolicy, malformedName, wrongClusterDomain, ndotsTooLow,
	headlessRecordMissing, clientDoesNotSearch, wrongNamespace, nameNotFound,
}

// failingNames gives each name that is denied the most specific finding that fits.
func failingNames(s *subject) []finding.Finding {
	const namesPerID = 3
	var findings []finding.Finding
	for _, n := range s.names {
		if n.Outcome == analyze.Resolved || s.explainedOtherwise(n) || n.Lookups < noticeable && s.suffers(n) == "" {
			continue
		}
		if f := s.explain(n); f != nil {
			findings = append(findings, s.weigh(*f, n))
		}
	}

	slices.SortFunc(findings, finding.Compare)
	var kept []finding.Finding
	seen, last := map[finding.ID]int{}, map[finding.ID]int{}
	for _, f := range findings {
		if seen[f.ID]++; seen[f.ID] <= namesPerID {
			last[f.ID], kept = len(kept), append(kept, f)
		} else if f.Severity != finding.Info {
			more := &kept[last[f.ID]]
			if more.Blame(s.Ref, f.Hurt); !f.Healed {
				more.MoreNames = append(more.MoreNames, f.Name)
			}
		}
	}
	for id, n := range seen {
		if n > namesPerID {
			kept[last[id]].Evidence += fmt.Sprintf(" The same holds for %s.", phrase.Count(n-namesPerID, "more name"))
		}
	}
	return kept
}

// explain returns nil for a name that met errors, unless its alias did. Package hops accounts for those.
func (s *subject) explain(n *tally.Name) *finding.Finding {
	switch {
	case n.Outcome == analyze.Failed && n.Result == analyze.ServFail && !n.Folded && !s.hasCause(n):
		return brokenAlias(s, n)
	case n.Outcome == analyze.Failed:
		return nil
	case n.Folded:
		return cmp.Or(expectedName(s, n), nameNotFound(s, n))
	}
	for _, rule := range nameRules {
		if f := rule(s, n); f != nil {
			return f
		}
	}
	return nil
}

// weigh completes a finding with the evidence that an application needs the name, and counts its lookups as hurt if there is any.
func (s *subject) weigh(f finding.Finding, n *tally.Name) finding.Finding {
	typed, places := s.written(n)
	f.Subject, f.Name, f.Weight, f.Seen = n.Name, n.Name, n.Queries, n.Span()
	f.Summary, f.Evidence = cmp.Or(f.Summary, unresolved(typed, n)), failures(typed, n)+f.Evidence
	if places != nil {
		f.Evidence += " It is in " + phrase.List(places) + "."
	}
	// A program that dies may have asked for an optional name on its way, unless that was all it had left to try.
	if suffering := s.suffers(n); suffering != "" && (f.Severity != finding.Info || s.isLastResort(n) && !tally.IsReverse(n.Name)) {
		f.Severity, f.Unproven, f.Evidence = "", false, f.Evidence+" "+suffering+"."
		if f.Summary == unresolved(typed, n) {
			f.Summary += ", and the pod " + phrase.Either(strings.Contains(suffering, "ready"), "is unready", "exits")
		}
	}

	resolved := s.resolved(n.Name)
	switch {
	case resolved != nil && !n.Folded && resolved.Last.After(n.Last) && !lacksOneType(n):
		f.Interrupted = resolved.First.Before(n.First)
		f.Heal(recovery(n, resolved))
	case f.Severity != "":
	case f.Unproven:
		f.Severity = severityOf(n.Lookups)
	default:
		f.Severity = finding.Warning
		s.blame(&f, s.Ref, n, n.Lookups)
	}
	return f
}

// explainedOtherwise reports whether a finding about the whole workload, or about DNS itself, covers a failing name.
func (s *subject) explainedOtherwise(n *tally.Name) bool {
	return isLibraryProbe(n.Name) || tally.IsReverse(n.Name) && (n.Folded || n.Lookups < persistent) ||
		mostly(n, tally.Stopped) || mostly(n, tally.Garbled) || mostly(n, tally.Outrun) || s.lostItsSearch(n) || s.answersDiffer(s.Workload, n)
}

// unresolved does not say of a whole domain what holds only for some of its names.
func unresolved(typed string, n *tally.Name) string {
	switch {
	case lacksOneType(n):
		return typed + " has no record of the type asked for"
	case !n.Folded:
		return typed + " does not resolve"
	case n.Name == tally.OtherName:
		return "some rare names do not resolve"
	}
	return "some names under " + strings.TrimPrefix(n.Name, "*.") + " do not resolve"
}

func failures(typed string, n *tally.Name) string {
	subject, verb := typed+" was", "not found"
	if n.Folded {
		subject = "Many different names, counted as " + n.Name + ", were"
	}
	if n.Outcome == analyze.Failed {
		verb = "left unresolved by errors or timeouts"
	}
	text := fmt.Sprintf("%s %s in %s (%s)", subject, verb, phrase.Count(n.Lookups, "lookup"), phrase.Count(n.Queries, "query"))
	if uint64(n.Signs[tally.AtStart]) == n.Lookups {
		return text + ", all just after the pod started."
	}
	return text + "."
}

func recovery(failed, resolved *tally.Name) string {
	if resolved.First.Before(failed.First) {
		return " It has resolved since."
	}
	text := fmt.Sprintf(" It resolved %s after the first failure", phrase.Duration(resolved.First.Sub(failed.First)))
	if failed.TTL > 0 {
		return text + fmt.Sprintf("; the last denial could be cached for %ds (the negative TTL).", failed.TTL)
	}
	return text + "."
}
