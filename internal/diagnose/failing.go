package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// nameRules explain why a name was not found, the most specific first. Each
// returns nil, or a finding whose evidence gives the cause alone.
var nameRules = []func(*subject, *tally.Name) *Finding{
	brokenAlias, hostNetworkPolicy, malformedName, wrongClusterDomain, ndotsTooLow,
	clientDoesNotSearch, headlessRecordMissing, wrongNamespace,
}

// failingNames gives each name that keeps failing the most specific finding that fits.
func failingNames(s *subject) []Finding {
	const namesPerID = 3
	var findings []Finding
	for _, n := range s.names {
		if n.Outcome == analyze.Resolved || n.Lookups < noticeable || s.explainedOtherwise(n) {
			continue
		}
		f := nameNotFound(s, n)
		if n.Outcome == analyze.NotFound && !n.Folded {
			for _, rule := range nameRules {
				if specific := rule(s, n); specific != nil {
					f = specific
					break
				}
			}
		}
		if n.Outcome == analyze.Failed && n.Result == analyze.ServFail && !n.Folded {
			f = cmp.Or(brokenAlias(s, n), f)
		}
		f.Severity, f.Subject, f.weight, f.seen = severityOf(n.Lookups), n.Name, n.Queries, spanOf(n)
		f.Name, f.Summary, f.Evidence = n.Name, unresolved(n), failures(n)+f.Evidence
		if n.Outcome == analyze.Failed {
			f.Hop = Unplaced
		} else if lacksOneType(n) {
			f.Summary = n.Name + " has no record of the type asked for"
		}
		if ok := s.resolved(n.Name); ok != nil && !n.Folded {
			if f.interrupted = ok.Last.After(n.First); f.interrupted && lacksOneType(n) {
				f.Severity = Info
				f.Evidence += " It resolves for another type."
			} else if ok.Last.After(n.Last) {
				f.heal(recovery(n, ok))
			}
		}
		findings = append(findings, *f)
	}

	slices.SortFunc(findings, Compare)
	var kept []Finding
	seen, last := map[ID]int{}, map[ID]int{}
	for _, f := range findings {
		if seen[f.ID]++; seen[f.ID] <= namesPerID {
			last[f.ID], kept = len(kept), append(kept, f)
		} else if !f.healed && f.Severity != Info {
			kept[last[f.ID]].MoreNames = append(kept[last[f.ID]].MoreNames, f.Name)
		}
	}
	for id, n := range seen {
		if n > namesPerID {
			kept[last[id]].Evidence += fmt.Sprintf(" The same holds for %s.", phrase.Count(n-namesPerID, "more name"))
		}
	}
	return kept
}

// explainedOtherwise reports whether a finding about the whole workload, or about a hop, covers a failing name.
func (s *subject) explainedOtherwise(n *tally.Name) bool {
	mostly := func(sign tally.Sign) bool { return uint64(n.Signs[sign])*2 > n.Lookups }
	return isLibraryProbe(n.Name) || isReverse(n.Name) && (n.Folded || n.Lookups < persistent) ||
		mostly(tally.Stopped) || mostly(tally.Garbled) || s.lostItsSearch(n) || s.answersDiffer(s.Workload, n) ||
		mostly(tally.Misaddressed) || mostly(tally.Unassembled) || mostly(tally.DroppedOnNode) ||
		n.Outcome == analyze.Failed && (mostly(tally.NoTCP) || s.hasCause(n) || (s.dropping || s.oneWay) && mostly(tally.TimedOut))
}

// unresolved does not say of a whole domain what holds only for some of its names.
func unresolved(n *tally.Name) string {
	switch {
	case !n.Folded:
		return n.Name + " does not resolve"
	case n.Name == tally.OtherName:
		return "some rare names do not resolve"
	}
	return "some names under " + strings.TrimPrefix(n.Name, "*.") + " do not resolve"
}

func failures(n *tally.Name) string {
	subject, verb := n.Name+" was", "not found"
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
