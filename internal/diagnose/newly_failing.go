package diagnose

import (
	"fmt"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// NewlyFailing is the ID of the finding that needs a baseline.
const NewlyFailing ID = "name-newly-failing"

// A Past is how a workload's lookups of a name ended in a baseline.
type Past struct {
	Name              string
	Resolved, Failing uint64
}

// Against adds the names that resolved in a baseline and fail now, and judges again.
func (d *Diagnosis) Against(set *snapshot.Set, baseline map[workload.Ref][]Past) {
	for _, w := range set.Clients() {
		if found := newlyFailing(w, baseline[w.Ref]); len(found) > 0 {
			d.Workloads[w.Ref] = slices.SortedFunc(slices.Values(append(found, d.Workloads[w.Ref]...)), Compare)
		}
	}
	d.Verdict = verdictOn(set, d.Findings())
}

func newlyFailing(w *tally.Workload, baseline []Past) (findings []Finding) {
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
		f := Finding{
			ID: NewlyFailing, Severity: Warning, Subject: w.Ref.String() + " " + n.Name, Affected: []workload.Ref{w.Ref},
			Name: n.Name, Summary: n.Name + " resolved before, and fails now", weight: n.Queries, seen: spanOf(n),
			Evidence: fmt.Sprintf("%s resolved in %s of the baseline. Now %s ended in %s.",
				n.Name, phrase.Count(past.Resolved, "lookup"), phrase.Count(n.Lookups, "lookup"), n.Result),
			Fix:  "Undo what changed since the baseline, or restore the name.",
			Risk: "If it was retired on purpose, this workload still uses it.",
		}
		if n.Outcome == analyze.Failed {
			f.Hop = Unplaced
		} else if n.Signs[tally.BareFirst] > 0 && !tally.IsComplete(n.Name) {
			f.Evidence += fmt.Sprintf(" Under ndots:%d it is asked as written first, and musl stops there.", w.Settings.Ndots)
			f.Fix = "Restore the earlier ndots, or write " + n.Name + " in full."
			f.Risk = "The earlier ndots brings the earlier waste back."
		}
		findings = append(findings, f.asOf(n.Last)) // however long ago a rare name was asked, it has not resolved since
	}
	return findings
}

// failsMore tells a name that has broken from the odd timeout, and from one that failed as often before. resolved may be nil.
func failsMore(failing, resolved *tally.Name, past Past) bool {
	share := 1.0
	if resolved != nil {
		share = float64(failing.Lookups) / float64(failing.Lookups+resolved.Lookups)
		// One that has resolved since can still be broken: old pods go on resolving it during a rollout.
		settled := failing.Outcome == analyze.NotFound && failing.Last.After(resolved.Last)
		if !settled && (share < 0.1 || failing.Lookups < noticeable) {
			return false
		}
	}
	return share > 2*float64(past.Failing)/float64(past.Failing+past.Resolved) || share == 1
}
