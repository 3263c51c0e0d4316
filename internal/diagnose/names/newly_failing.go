package names

import (
	"fmt"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// NewlyFailing is the ID of the finding that needs a baseline.
const NewlyFailing finding.ID = "name-newly-failing"

// A Past is how a workload's lookups of a name ended in a baseline.
type Past struct {
	Name              string
	Resolved, Failing uint64
}

// Against finds the names of a workload that resolved in a baseline, and fail now.
func Against(w *tally.Workload, baseline []Past) (findings []finding.Finding) {
	// A name's spelling is read from the wire, and can differ once it fails or ndots changes.
	written, expanded := map[string]Past{}, map[string]Past{}
	for _, past := range baseline {
		written[past.Name] = past
		for _, suffix := range w.Settings.Search {
			expanded[past.Name+"."+suffix] = past
		}
	}
	reported := map[string]bool{}
	for _, n := range judgeable(w) {
		if n.Outcome == analyze.Resolved || n.Folded || reported[n.Name] {
			continue
		}
		past := expanded[n.Name]
		for _, name := range slices.Backward(w.Expansions(n)) {
			if same, ok := written[name]; ok {
				past = same
			}
		}
		if past.Resolved == 0 || !failsMore(n, w.Name(n.Name, analyze.Resolved), past) {
			continue
		}
		reported[n.Name] = true
		f := finding.Finding{
			ID: NewlyFailing, Severity: finding.Warning, Subject: w.Ref.String() + " " + n.Name, Affected: []workload.Ref{w.Ref},
			Name: n.Name, Summary: n.Name + " resolved before, and fails now", Weight: n.Queries, Seen: spanOf(n),
			Evidence: fmt.Sprintf("%s resolved in %s of the baseline. Now %s ended in %s.",
				n.Name, phrase.Count(past.Resolved, "lookup"), phrase.Count(n.Lookups, "lookup"), n.Result),
			Fix:  "Undo what changed since the baseline, or restore the name.",
			Risk: "If it was retired on purpose, this workload still uses it.",
		}
		if n.Outcome == analyze.Failed {
			f.Hop = finding.Unplaced
		} else if n.Signs[tally.BareFirst] > 0 && !tally.IsComplete(n.Name) {
			f.Evidence += fmt.Sprintf(" Under ndots:%d it is asked as written first, and musl stops there.", w.Settings.Ndots)
			f.Fix = "Restore the earlier ndots, or write " + n.Name + " in full."
			f.Risk = "The earlier ndots brings the earlier waste back."
		}
		findings = append(findings, f.AsOf(n.Last)) // however long ago a rare name was asked, it has not resolved since
	}
	return findings
}

// failsMore tells a name that has broken from the odd timeout, and from one that failed as often before. resolved may be nil.
func failsMore(failing, resolved *tally.Name, past Past) bool {
	if failing.Outcome == analyze.Failed && failing.Lookups < noticeable {
		return false
	}
	share := 1.0
	if resolved != nil {
		share = float64(failing.Lookups) / float64(failing.Lookups+resolved.Lookups)
		// One that has resolved since can still be broken: old pods go on resolving it during a rollout.
		settled := failing.Outcome == analyze.NotFound && failing.Last.After(resolved.Last)
		if !settled && (share < 0.1 || failing.Lookups < noticeable || !past.exceeded(failing.Lookups, failing.Lookups+resolved.Lookups)) {
			return false
		}
	}
	return share > 2*float64(past.Failing)/float64(past.Failing+past.Resolved) || share == 1
}

// exceeded reports whether so many failing lookups of so many are more than the past's, beyond a chance of one in a thousand.
func (p Past) exceeded(failing, lookups uint64) bool {
	const beyondChance = 7
	now := locate.Sample{Bad: float64(failing), Trials: float64(lookups)}
	return now.Over(locate.Sample{Bad: float64(p.Failing), Trials: float64(p.Failing + p.Resolved)}) >= beyondChance
}
