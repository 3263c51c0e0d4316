package diagnose

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

func pairLoss(s *subject) []Finding {
	_, lookups := s.showing(tally.PairLoss)
	if lookups < noticeable || s.lossy(s.sighted(tally.PairLoss)) {
		return nil
	}
	return []Finding{s.endIfOver(Finding{
		ID: "pair-loss", Hop: OnPath, Severity: severityOf(lookups), weight: lookups, seen: s.sighted(tally.PairLoss),
		Summary: "lookups lose a query, and wait out a timeout",
		Evidence: fmt.Sprintf("In %s of %s, A and AAAA left one socket together and only one was answered, until a retry after the timeout: "+
			"consistent with the connection-tracking race, or with packets being dropped at random.",
			phrase.Number(lookups), phrase.Count(s.Lookups, "lookup")),
		Fix: "See whether insert_failed grows in conntrack -S on its nodes. If so, use a current kernel or a node cache, " +
			"or on glibc the option single-request-reopen. If not, look for drops on the path and in the servers' socket buffers.",
		Risk: "That option does nothing on musl. Very short timeouts add retries during overload.",
	}, traffic.losses)}
}
