// Package forecast says what a change would do, by replaying the walks that clients showed.
package forecast

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const (
	// DefaultMinObservation is the least in which a nightly task is sure to have run.
	DefaultMinObservation = 24 * time.Hour
	// briefObservation is too short for even the frequent ones.
	briefObservation = 10 * time.Minute
	// minGain is the share of a workload's queries that is worth the names which a lower value may yet break.
	minGain = 0.02
)

// A Forecast says what a workload's lookups would have cost under each ndots value.
type Forecast struct {
	// Rows run from ndots 1 to the current value.
	Rows []Row `json:"-"`
	// Observed is for how long the workload was watched.
	Observed time.Duration `json:"-"`
	// Wanted is the observation that a safe change takes, if Observed is less.
	Wanted time.Duration `json:"-"`
	// presentOnly is as in [snapshot.Set].
	presentOnly bool
	// Brief is set if the workload was watched for under ten minutes, and so has shown only its commonest names.
	Brief bool `json:"brief_observation,omitempty"`
	// Recommended is the value that saves most with no name at risk, if there is one. A higher value is taken if it saves nearly as much.
	Recommended int `json:"ndots,omitempty"`
	// Safe is set if there is a recommendation, and no caveat about the evidence for it.
	Safe    bool     `json:"safe"`
	Caveats []string `json:"caveats,omitempty"`
	// AfterRewrite would save more than Recommended, once the names in Rewrite are written in full.
	AfterRewrite int      `json:"ndots_after_rewrite,omitempty"`
	Rewrite      []string `json:"rewrite,omitempty"`
}

// A Row is the forecast for one value.
type Row struct {
	Ndots   int    `json:"ndots"`
	Queries uint64 `json:"queries"`
	// AtRisk lists the names that need a suffix, or fail and may come to, and would be asked bare first.
	AtRisk []string `json:"at_risk"`
	// Cures lists the names that fail because the client gives up at a suffix, and would be asked bare first.
	Cures []string `json:"cures,omitempty"`
}

// Ndots returns the forecast for one of a set's workloads, or nil if that is no one resolver, or was not seen whole at all.
// It is safe only if the workload was watched for minObservation.
func Ndots(set *snapshot.Set, w *tally.Workload, minObservation time.Duration) *Forecast {
	current := min(w.Settings.Ndots, tally.MaxNdots)
	if w.Ref.Reserved() || w.Partial == w.Lookups || current < 1 {
		return nil
	}
	seen := coverage.Of(set, w.Ref)
	f := &Forecast{Caveats: seen.Holes, Observed: seen.Observed, Brief: seen.Observed < briefObservation, presentOnly: set.PresentOnly}
	if f.Observed < minObservation {
		f.Wanted = minObservation
		observed := phrase.Duration(f.Observed)
		if seen.Interrupted != "" {
			observed += " without a break (" + seen.Interrupted + ")"
		}
		f.Caveats = slices.Insert(f.Caveats, 0, fmt.Sprintf("it was watched for only %s, and --min-observation is %s", observed, phrase.Span(f.Wanted)))
	}

	var suffixed, stopped []string
	var complete [tally.MaxNdots + 1]uint64 // what the names that need no suffix waste, by their dots
	for _, n := range w.Names {
		switch {
		case n.Partial || n.Folded:
		case n.Signs[tally.Curable] > 0 && isExternal(n, &w.Settings) && !mostlyResolves(w, n):
			stopped = append(stopped, n.Name)
		case needsSearch(w, n):
			suffixed = append(suffixed, n.Name)
		case n.Outcome == analyze.Resolved && n.Signs[tally.BareFirst] == 0:
			complete[min(strings.Count(n.Name, "."), len(complete)-1)] += n.Wasted
		}
	}
	// A window never overrules what is known from outside it.
	if outside := set.Outside.Workload(w.Ref); outside != nil {
		for _, n := range outside.Names {
			if needsSearch(w, n) && !slices.Contains(stopped, n.Name) {
				suffixed = append(suffixed, n.Name)
			}
		}
	}
	slices.Sort(suffixed)
	slices.Sort(stopped)
	suffixed, stopped = slices.Compact(suffixed), slices.Compact(stopped)

	var best Row
	blocked := 0
	for ndots := current; ndots >= 1; ndots-- {
		queries := int64(w.Queries) + w.Walks.Change(ndots)
		row := Row{Ndots: ndots, Queries: uint64(max(0, queries)), AtRisk: goingBareFirst(suffixed, ndots)}
		if ndots < current {
			row.Cures = goingBareFirst(stopped, ndots)
		}
		switch {
		case ndots == current:
			best = row // less than was sent, if earlier pods had a higher value
		case len(row.AtRisk) == 0 && row.improvesOn(best):
			f.Recommended, best = ndots, row
		case len(row.AtRisk) > 0 && complete[ndots] > 0:
			blocked, f.Rewrite = ndots, row.AtRisk
		}
		f.Rows = append(f.Rows, row)
	}
	slices.Reverse(f.Rows)
	f.AfterRewrite, f.Safe = blocked, f.Recommended > 0 && len(f.Caveats) == 0
	return f
}

// improvesOn goes by the rows alone, so that the recommendation stays the same once it has been followed.
func (r Row) improvesOn(higher Row) bool {
	saved := float64(higher.Queries) - float64(r.Queries)
	return saved > 0 && (saved >= minGain*float64(higher.Queries) || len(r.Cures) > len(higher.Cures))
}

// needsSearch is [tally.Workload.NeedsSearch], but for a failing name that has also been seen to resolve as written.
func needsSearch(w *tally.Workload, n *tally.Name) bool {
	resolved := w.Name(n.Name, analyze.Resolved)
	return w.NeedsSearch(n) && (n.Outcome == analyze.Resolved || resolved == nil)
}

// goingBareFirst returns the names that have at least ndots dots.
func goingBareFirst(names []string, ndots int) []string {
	return slices.DeleteFunc(append([]string{}, names...), func(name string) bool { return strings.Count(name, ".") < ndots })
}

// mostlyResolves tells a name that has met an outage from one that its search list breaks.
func mostlyResolves(w *tally.Workload, failing *tally.Name) bool {
	resolved := w.Name(failing.Name, analyze.Resolved)
	return resolved != nil && resolved.Lookups > uint64(resolved.Signs[tally.BareFirst])+failing.Lookups
}

// isExternal reports whether a name at which a walk gave up is likely to exist as written:
// the cluster's own suffixes have all denied it, or it ends in a public suffix.
func isExternal(n *tally.Name, settings *analyze.Settings) bool {
	_, domain := settings.ClusterDomain()
	return tally.IsComplete(n.Name) || !tally.IsUnder(n.Suffix, domain) && !strings.HasSuffix(n.Name, ".svc")
}

// Advice is the next step towards the recommendation, in a sentence. It is to make the change only if that is safe.
func (f *Forecast) Advice() string {
	switch {
	case f.Safe:
		return fmt.Sprintf("Set ndots:%d for this workload only.", f.Recommended)
	case f.Wanted > 0:
		return fmt.Sprintf("Watch for %s before choosing ndots:%d.", phrase.Span(f.Wanted), f.Recommended)
	}
	return fmt.Sprintf("Close the blind spots before choosing ndots:%d.", f.Recommended)
}

// Saving describes the recommendation's effect.
func (f *Forecast) Saving() string {
	row := f.Rows[f.Recommended-1]
	text := fmt.Sprintf("The same lookups would take %s queries, not %s.", phrase.Number(row.Queries), phrase.Number(f.Rows[len(f.Rows)-1].Queries))
	if len(row.Cures) > 0 {
		text += fmt.Sprintf(" It should also cure %s, which would be asked as written before the suffix that stops the search.", phrase.List(row.Cures))
	}
	return text
}

// Risk says how far the recommendation can be trusted.
func (f *Forecast) Risk() string {
	if !f.Safe {
		return "Not certain: " + strings.Join(f.Caveats, "; ") + ". A name that needs the search list may have gone unseen."
	}
	observation := phrase.Duration(f.Observed) + " of observation"
	if f.Brief {
		observation = "only " + observation + ", which is short"
	}
	if f.presentOnly {
		observation += ", on the nodes that have an agent now"
	}
	return fmt.Sprintf("Safe for every name seen in %s. A rare job may use others: a cluster name with that many dots would be asked bare first, and fail on musl.",
		observation)
}
