package names

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

func aaaaMismatch(s *subject) []finding.Finding {
	var lookups uint64
	// A record that appears between the two queries, or a lost packet, does this now and then.
	names, _ := s.where(func(n *tally.Name) bool {
		shown := uint64(n.Signs[tally.AAAAMismatch])
		if shown*2 <= n.Lookups || s.answersDiffer(s.Workload, n) || s.hasCause(n) {
			return false
		}
		lookups += shown
		return true
	})
	if lookups < noticeable {
		return nil
	}
	return []finding.Finding{{
		ID: "aaaa-mismatch", Hop: finding.AtUpstream, Severity: severityOf(lookups), Weight: lookups, Seen: s.sighted(tally.AAAAMismatch), Name: names[0].Name,
		Summary: "AAAA queries fail for names that exist",
		Evidence: fmt.Sprintf("In %s of %s, A was answered but AAAA got NXDOMAIN, an error or nothing. musl fails such a lookup, and others wait for it.",
			phrase.Count(lookups, "lookup"), listNames(names)),
		Fix:  "Make the server answer AAAA with NODATA for those names, or ask for IPv4 only in the client.",
		Risk: "NODATA for all AAAA queries must be undone before IPv6 is enabled. NXDOMAIN for them is this very fault.",
	}}
}
