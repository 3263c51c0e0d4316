package names

import (
	"fmt"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/cluster"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// ndotsTooLow explains a partial cluster name that was asked as written, and not searched afterwards.
func ndotsTooLow(s *subject, n *tally.Name) *finding.Finding {
	// A client that has never searched shows no ndots either.
	ndotsKnown := s.Settings.Source != analyze.SourceTraffic || s.Walks.Searched > 0
	byNdots := ndotsKnown && strings.Count(n.Name, ".") >= s.Settings.Ndots
	if n.Signs[tally.BareOnly] == 0 || !byNdots || !s.needsSearch(n.Name) || s.namespace == "" {
		return nil
	}
	return tooLow(n.Name, fmt.Sprintf(" With ndots:%d it was asked as written, and the client did not search afterwards, as musl does not.", s.Settings.Ndots))
}

// Unsearched returns a workload's names that have failed for that reason, however seldom.
func Unsearched(w *tally.Workload, c *cluster.Cluster) (unsearched []string) {
	s := (&evidence{cluster: c}).subject(w)
	for _, n := range w.Names {
		if n.Outcome == analyze.NotFound && ndotsTooLow(s, n) != nil {
			unsearched = append(unsearched, n.Name)
		}
	}
	return unsearched
}

// ndotsTooLowButResolved finds partial cluster names that leave the cluster before they are searched.
func ndotsTooLowButResolved(s *subject) []finding.Finding {
	names, total := s.where(func(n *tally.Name) bool {
		// With fewer dots, the client ignores ndots, as Erlang does. Raising it would change nothing.
		byNdots := strings.Count(n.Name, ".") >= s.Settings.Ndots
		return n.Outcome == analyze.Resolved && !n.Folded && n.Signs[tally.BareFirst] > 0 && byNdots && s.inCluster(n.Suffix)
	})
	if total.Lookups < noticeable {
		return nil
	}
	longest := names[0].Name
	for _, n := range names {
		if strings.Count(n.Name, ".") > strings.Count(longest, ".") {
			longest = n.Name
		}
	}
	f := tooLow(longest, fmt.Sprintf("With ndots:%d, %s went upstream as written, and resolved in the cluster only after that (%s).",
		s.Settings.Ndots, listNames(names), phrase.Count(total.Lookups, "lookup")))
	f.Name, f.Summary, f.OnlyCosts = longest, longest+" goes upstream before it is searched", true
	f.Severity, f.Weight, f.Seen = severityOf(total.Lookups), total.Wasted, spanOf(names...)
	return []finding.Finding{*f}
}

func tooLow(name, evidence string) *finding.Finding {
	return &finding.Finding{
		ID:       "ndots-too-low",
		Evidence: evidence,
		Fix:      fmt.Sprintf("Write cluster names in full, or raise ndots to %d.", strings.Count(name, ".")+1),
		Risk: "A higher ndots makes external names walk the search list. Left as it is, internal names leak, " +
			"and a namespace named like a top-level domain can get an answer from outside.",
	}
}
