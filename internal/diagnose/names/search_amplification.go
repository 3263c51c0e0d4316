package names

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func searchAmplification(s *subject) []finding.Finding {
	// A lower ndots has ended the waste of a name if the latest pod asks for it as written, or for others and would for this one.
	_, lastBareFirst := s.Seen.Of(tally.BareFirst)
	cured := func(n *tally.Name) bool {
		since := n.Last
		if n.Signs[tally.BareFirst] == 0 {
			since = lastBareFirst.Add(-time.Second)
		}
		return since.After(n.LastWasted) && n.Signs[tally.Suffixed] == 0 && strings.Count(n.Name, ".") >= s.Settings.Ndots
	}
	findings := wastedSearches(s, cured)
	for i := range findings {
		f := &findings[i]
		f.Heal(fmt.Sprintf(" With ndots:%d, those names are now asked as written.", s.Settings.Ndots))
		f.Fix, f.Risk, f.Spellings = "None: the change is in place.", "Raising ndots again would bring the waste back.", nil
	}
	lasting := func(n *tally.Name) bool { return !cured(n) && !s.isCaptured(n) && !s.searchesForLoss(n) }
	return append(findings, wastedSearches(s, lasting)...)
}

// searchesForLoss reports whether a fault on some hop is what sends a name down the search list. A client that loses a query
// goes on to the next suffix, and where many calls for one name hang at once, one that was answered can be given their steps.
func (s *subject) searchesForLoss(n *tally.Name) bool {
	if !s.hasCause(n) {
		return false
	}
	steps, _ := s.Settings.Steps(n.Name, n.ResolvedAs())
	return steps == 1 || mostly(n, tally.TimedOut)
}

// wastedSearches judges the waste of the names that resolved and satisfy match.
func wastedSearches(s *subject, match func(*tally.Name) bool) []finding.Finding {
	const (
		minWasted, minLookups = 40, 10
		// Waste below this share of a workload's queries is not worth a change.
		minShare = 10
	)
	_, resolved := s.where(func(n *tally.Name) bool { return n.Outcome == analyze.Resolved })
	names, total := s.where(func(n *tally.Name) bool { return n.Outcome == analyze.Resolved && n.Wasted > 0 && match(n) })
	if total.Wasted < minWasted/4 {
		return nil
	}
	slices.SortStableFunc(names, func(a, b *tally.Name) int { return cmp.Compare(b.Wasted, a.Wasted) })
	var delay time.Duration
	var inCluster uint64
	var seen timespan.Span
	for _, n := range names {
		delay, seen = delay+n.Delay, seen.Union(timespan.Of(n.First, n.LastWasted))
		if s.inCluster(n.Name) || s.inCluster(n.Suffix) {
			inCluster += n.Wasted
		}
	}

	worst, adding := names[0], ""
	if s.Waits.Lost*10 <= s.Waits.Total() { // or the delay is that of the timeouts
		adding = ", adding " + phrase.Duration(delay/time.Duration(max(1, total.Lookups))) + " to each"
	}
	f := finding.Finding{
		ID: "search-amplification", Severity: finding.Info, Weight: total.Wasted, Seen: seen, Name: worst.Name, OnlyCosts: true,
		Summary: fmt.Sprintf("%s of %s queries are wasted, most for %s", phrase.Number(total.Wasted), phrase.Number(total.Queries), worst.Name),
		Evidence: fmt.Sprintf("%s that resolved wasted %s of %s queries on the search list (%s for external names, %s for cluster names)%s. "+
			"The worst is %s, at %.3g queries a lookup where %d would do.",
			phrase.Count(total.Lookups, "lookup"), phrase.Number(total.Wasted), phrase.Number(total.Queries),
			phrase.Number(total.Wasted-inCluster), phrase.Number(inCluster),
			adding, worst.Name, float64(worst.Queries)/float64(worst.Lookups), worst.Types),
	}
	if total.Wasted >= minWasted && total.Lookups >= minLookups && total.Wasted*minShare >= resolved.Queries {
		f.Severity = finding.Warning
	}
	f.Spellings = s.spellings(worst)

	f.Fix, f.Risk = s.adviseOnWaste(worst)
	return []finding.Finding{f}
}

// adviseOnWaste prefers a lower ndots to another spelling, and any spelling to one with a final dot.
func (s *subject) adviseOnWaste(worst *tally.Name) (fix, risk string) {
	const dotRisk = "A final dot can break certificate checks, Host routing, request signing and NO_PROXY, and none of that shows in DNS."
	fc := s.forecast
	switch {
	case fc != nil && fc.Recommended > 0 && fc.AfterRewrite > 0:
		return fmt.Sprintf("%s %s ndots:%d would save more, but first write %s.", fc.Advice(), fc.Saving(), fc.AfterRewrite, s.rewrites(fc)), fc.Risk()
	case fc != nil && fc.Recommended > 0:
		return fc.Advice() + " " + fc.Saving(), fc.Risk()
	case fc != nil && fc.AfterRewrite > 0:
		return fmt.Sprintf("Respell %s, so that ndots can go down to %d: write %s. Then ask again.", phrase.Count(len(fc.Rewrite), "name"), fc.AfterRewrite, s.rewrites(fc)),
			"A full name holds the cluster domain or the node's suffix, so it differs between clusters."
	}
	switch spelling := s.cheaperSpelling(worst); {
	case spelling == "":
		return "Reuse connections, so that " + worst.Name + " is looked up less often.", "A connection that is kept for good misses a change of address, so give it a maximum age."
	case strings.HasSuffix(spelling, "."):
		return fmt.Sprintf(`Reuse connections, or write %s as "%s" with its final dot. See first that it works wherever the address is used.`, worst.Name, spelling), dotRisk
	default:
		return fmt.Sprintf(`Write %s as "%s", or reuse connections. See first that it works wherever the address is used.`, worst.Name, spelling),
			"A shorter name may not be in the server's certificate, and resolves only from where the search list completes it."
	}
}
