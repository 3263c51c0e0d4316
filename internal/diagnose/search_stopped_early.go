package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func searchStoppedEarly(s *subject) []Finding {
	if s.blocked(s.sighted(summary.Stopped)) {
		return nil
	}
	var lookups uint64
	names, total := s.where(func(n *summary.Name) bool {
		ok := s.Name(n.Name, analyze.Resolved)
		if n.Signs[summary.Stopped] == 0 || isLibraryProbe(n.Name) || ok != nil && ok.First.After(n.Last) {
			return false
		}
		lookups += uint64(n.Signs[summary.Stopped])
		return true
	})
	// A lone stop may be a request that was cancelled.
	if lookups < noticeable {
		return nil
	}
	worst := names[0]
	f := Finding{
		ID: "search-stopped-early", Severity: Warning, weight: total.Queries, seen: spanOf(names...),
		Evidence: fmt.Sprintf("%s of %s ended at a search suffix, and the name itself was never asked. For %s that was %s, which answered %s.",
			phrase.Count(lookups, "lookup"), listNames(names), worst.Name, worst.Suffix, worst.Result),
		Fix:  "Make that suffix answer NXDOMAIN, or remove it from the resolv.conf that kubelet reads once nothing resolves through it. Then recreate the pods.",
		Risk: "Do not use ndots:1 instead: these are the very clients that do not search after the bare name.",
	}
	if worst.Result == analyze.NXDomain {
		f.Evidence += " That is consistent with a resolver that never tries the bare name."
		f.Fix = "Write the name with a final dot, or in a form that the search list completes."
		f.Risk = "A final dot can break certificate checks, Host routing and NO_PROXY."
	} else {
		f.Evidence += " The client behaves like musl."
	}
	if fc := s.forecast; fc != nil && fc.Recommended > 0 && slices.Contains(fc.Rows[fc.Recommended-1].Cures, worst.Name) {
		f.Fix = fmt.Sprintf("Set ndots:%d for this workload. %s To cure the cause: %s", fc.Recommended, fc.Saving(), strings.ToLower(f.Fix[:1])+f.Fix[1:])
		f.Risk = fc.Risk()
	}
	return []Finding{f}
}
