package diagnose

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/summary"
)

func pairLoss(s *subject) []Finding {
	_, lookups := s.showing(summary.PairLoss)
	if lookups < noticeable || s.lossy(s.sighted(summary.PairLoss)) {
		return nil
	}
	return []Finding{{
		ID: "pair-loss", Hop: OnPath, Severity: severityOf(lookups), weight: lookups, seen: s.sighted(summary.PairLoss),
		Summary: "one of each A and AAAA pair is lost now and then",
		Evidence: fmt.Sprintf("In %s of %s, A and AAAA left one socket together and only one was answered, until a retry after the timeout: "+
			"consistent with the connection-tracking race. The insert_failed counter of conntrack -S would confirm it.",
			phrase.Number(lookups), phrase.Count(s.Lookups, "lookup")),
		Fix:  "Use a current kernel or a node cache. On glibc, the option single-request-reopen avoids the race.",
		Risk: "That option does nothing on musl. Very short timeouts add retries during overload.",
	}}
}
