package names

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func searchStoppedEarly(s *subject) []finding.Finding {
	// An error at a suffix is only a symptom while a whole hop is failing, or if it has ended with such a fault.
	symptom := slices.ContainsFunc(s.harming(s.sighted(tally.Stopped)), func(f finding.Finding) bool { return f.Where["zone"] == "" && f.Hop != finding.Unplaced })
	var lookups uint64
	names, total := s.where(func(n *tally.Name) bool {
		ok := s.Name(n.Name, analyze.Resolved)
		if n.Signs[tally.Stopped] == 0 || isExpectedType(n) || symptom && !n.Result.Conclusive() || ok != nil && ok.First.After(n.Last) {
			return false
		}
		lookups += uint64(n.Signs[tally.Stopped])
		return true
	})
	// A lone stop may be a request that was cancelled.
	if lookups < noticeable {
		return nil
	}
	worst := names[0]
	f := finding.Finding{
		ID: "search-stopped-early", Severity: finding.Warning, Weight: total.Queries, Seen: spanOf(names...), Name: worst.Name,
		Summary: "the search for " + worst.Name + " stops at " + worst.Suffix,
		Evidence: fmt.Sprintf("%s of %s ended at a search suffix, and the name itself was never asked. For %s that was %s, which answered %s.",
			phrase.Count(lookups, "lookup"), listNames(names), worst.Name, worst.Suffix, worst.Result),
		Fix:  "Make that suffix answer NXDOMAIN, or remove it from the resolv.conf that kubelet reads once nothing resolves through it. Then recreate the pods.",
		Risk: "Do not use ndots:1 instead: these are the very clients that do not search after the bare name.",
	}
	if worst.Result == analyze.NXDomain {
		f.Evidence += " That is consistent with a resolver that never tries the bare name."
		f.Fix = "Write the name in a form that the search list completes or, if it is whole as it is, with a final dot."
		f.Risk = "A final dot can break certificate checks, Host routing and NO_PROXY."
	} else {
		f.Evidence += " The client behaves like musl."
	}
	// The client only makes it worse: whoever gives an error for a suffix is at fault.
	if !worst.Result.Conclusive() {
		f.Hop = finding.Unplaced
		for _, fault := range s.harming(f.Seen) {
			if fault.Hop == finding.AtUpstream && fault.Server != "" {
				f.Hop = finding.AtUpstream
				f.Evidence += " The error comes from the upstream " + fault.Server + "."
				break
			}
		}
	}
	if s.inCluster(worst.Suffix) && worst.Result != analyze.NXDomain {
		if worst.Result == analyze.Refused { // SERVFAIL may be an upstream's, through an alias
			f.Hop = finding.AtServer
		}
		f.Evidence += " Cluster DNS denies a name that it does not have, so that is consistent with a DNS policy, a proxy or a plugin."
		f.Fix = "Allow the names under " + s.domain + " in that policy, or have it deny them with NXDOMAIN."
		f.Risk = "Do not remove that suffix: kubelet adds it, and short Service names need it."
	}
	if fc := s.forecast; fc != nil && fc.Recommended > 0 && slices.Contains(fc.Rows[fc.Recommended-1].Cures, worst.Name) {
		f.Fix = fmt.Sprintf("%s %s To cure the cause: %s", fc.Advice(), fc.Saving(), strings.ToLower(f.Fix[:1])+f.Fix[1:])
		f.Risk = fc.Risk()
	}
	return []finding.Finding{s.blameAll(f, names, tally.Stopped)}
}
