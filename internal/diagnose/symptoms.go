package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// This file has the two findings that give an effect on a workload. They stand only where no other gives its cause.

func lookupsFailing(s *subject, others []Finding) []Finding {
	const oneIn = 20 // as the alert
	names, total := s.where(func(n *tally.Name) bool {
		return n.Outcome == analyze.Failed && !s.explainedOtherwise(n) && !hasFinding(others, n)
	})
	if total.Lookups < persistent || total.Lookups*oneIn < s.Lookups {
		return nil
	}
	return []Finding{s.endIfOver(Finding{
		ID: "lookups-failing", Hop: Unplaced, Severity: Warning, weight: total.Queries, seen: spanOf(names...),
		Summary: phrase.Percent(total.Lookups, s.Lookups) + " of a workload's lookups end in errors",
		Evidence: fmt.Sprintf("%s of %s (%s) ended in errors or timeouts, for %s. The packets do not show one cause.",
			phrase.Number(total.Lookups), phrase.Count(s.Lookups, "lookup"), phrase.Percent(total.Lookups, s.Lookups), listNames(names)),
		Fix:  "See at which step and server they end, with dnsprobe trace --failed. dnsprobe report -A adds what the servers' nodes saw.",
		Risk: "Shorter timeouts or more attempts add load to a server that is already in trouble.",
	}, traffic.troubles)}
}

func slowLookups(s *subject, others []Finding) []Finding {
	oneIn, longerThanABurst := uint64(4), 2*time.Second
	if s.Waits.Lost*2 > s.Waits.Total() && !s.lossy(s.sighted(tally.Slow)) {
		// A timeout takes seconds, which hurts even if it is rare.
		oneIn, longerThanABurst = 20, steady
	}
	var lookups uint64
	names, _ := s.where(func(n *tally.Name) bool {
		if n.Signs[tally.Slow] == 0 || n.Outcome == analyze.Failed || s.hasCause(n) {
			return false
		}
		lookups += uint64(n.Signs[tally.Slow])
		return true
	})
	delays := slices.ContainsFunc(others, func(f Finding) bool {
		return (f.Severity != Info || f.healed) && slices.Contains([]ID{"pair-loss", "aaaa-mismatch", "replies-undelivered", "truncated-without-tcp"}, f.ID)
	})
	if lookups < persistent || lookups*oneIn < s.Lookups || delays || s.sighted(tally.Slow).Duration() < longerThanABurst {
		return nil
	}
	return []Finding{s.endIfOver(Finding{
		ID: "slow-lookups", Hop: Unplaced, Severity: Warning, weight: lookups, seen: s.sighted(tally.Slow),
		Summary: phrase.Percent(lookups, s.Lookups) + " of a workload's lookups are slow",
		Evidence: fmt.Sprintf("%s of %s (%s) waited %s or more on DNS, for %s. The mean wait is %s: %s.",
			phrase.Number(lookups), phrase.Count(s.Lookups, "lookup"), phrase.Percent(lookups, s.Lookups), tally.SlowWait, listNames(names),
			phrase.Duration(s.Waits.Total()/time.Duration(s.Lookups)), s.timing.divide(&s.Waits)),
		Fix:  "See which step and server take the time, with dnsprobe trace. dnsprobe report -A adds what the servers' nodes saw.",
		Risk: "A shorter timeout turns slow lookups into failed ones.",
	}, traffic.troubles)}
}

// hasFinding reports whether a warning is about a name already.
func hasFinding(findings []Finding, n *tally.Name) bool {
	return n.Lookups >= persistent && !n.Folded || slices.ContainsFunc(findings, func(f Finding) bool { return f.Subject == n.Name && (f.Severity != Info || f.healed) })
}
