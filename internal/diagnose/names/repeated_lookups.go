package names

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

func repeatedLookups(s *subject) []finding.Finding {
	const minRepeats = 50
	names, _ := s.where(func(n *tally.Name) bool { return !n.Folded && n.Signs[tally.Repeated] >= minRepeats })
	if len(names) == 0 {
		return nil
	}
	worst := names[0]
	return []finding.Finding{{
		ID: "repeated-lookups", Severity: finding.Info, Weight: worst.Queries, Seen: s.sighted(tally.Repeated),
		Summary: "names are looked up again within their TTL",
		Evidence: fmt.Sprintf("One pod looks up %s again and again. For %s, %s of %s came while the last result was still good (TTL %ds): "+
			"consistent with connections that are not reused, or retries with no back-off.",
			listNames(names), worst.Name, phrase.Number(uint64(worst.Signs[tally.Repeated])), phrase.Count(worst.Lookups, "lookup"), worst.TTL),
		Fix:  "Reuse connections up to a maximum age, cache for the TTL, and back off after failures.",
		Risk: "Unlimited connection age or caching defeats failover that works through DNS.",
	}}
}
