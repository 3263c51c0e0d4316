package patch

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/names"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A Fleet is the ndots that some workloads should have: a lower one where that is safe, and else the one that they have been given.
// So its files are the whole wanted state. They hold no counts, and stay the same until that state changes.
type Fleet struct {
	// changes are in order.
	changes []change
	// unsafe are the workloads whose present ndots puts a name at risk.
	unsafe []workload.Ref
	// namesakes counts the workloads of each kind and name, in any namespace.
	namesakes map[workload.Ref]int

	// Notices are what the user should know besides, the most urgent last.
	Notices []string
}

// NewFleet returns that of the workloads which have templates.
func NewFleet(set *snapshot.Set, d *diagnose.Diagnosis, templates map[workload.Ref]*workload.Template) *Fleet {
	fleet := &Fleet{namesakes: map[workload.Ref]int{}}
	var warnings []string
	var lowered []*forecast.Forecast
	for _, ref := range slices.SortedFunc(maps.Keys(templates), workload.Ref.Compare) {
		fleet.namesakes[workload.Ref{Kind: ref.Kind, Name: ref.Name}]++
		c, f, w := change{Template: templates[ref]}, d.Forecasts[ref], set.Total.Workload(ref)
		present, isSet := c.DNSConfig.Ndots()
		whyNot := patchable(ref, f)
		lower := whyNot == nil && (!isSet || f.Recommended < present)
		if c.ndots = present; lower {
			c.ndots = f.Recommended
		}
		elsewhere := c.outOfReach()
		switch {
		case elsewhere == nil && (lower || isSet):
			if fleet.changes = append(fleet.changes, c); lower {
				lowered = append(lowered, f)
			}
		case lower:
			fleet.Notices = append(fleet.Notices, "left out: "+elsewhere.Error())
		case !isSet && w != nil && w.Wasted > 0:
			fleet.Notices = append(fleet.Notices, "left out: "+whyNot.Error())
		}
		if risky := atRisk(w, d, present); isSet && len(risky) > 0 {
			fleet.unsafe = append(fleet.unsafe, ref)
			warnings = append(warnings, fmt.Sprintf("WARNING: %s has ndots:%d, which is NOT SAFE for %s; write such names in full, or raise its ndots",
				ref, present, phrase.List(risky)))
		}
	}
	fleet.Notices = slices.Concat(fleet.Notices, summary(lowered, len(fleet.changes)-len(lowered)), warnings)
	return fleet
}

// atRisk returns the names that need the search list and are asked as written first, whether or not they have failed yet. The workload may be nil.
func atRisk(w *tally.Workload, d *diagnose.Diagnosis, ndots int) []string {
	if w == nil || d.Forecasts[w.Ref] == nil {
		return nil
	}
	risky := slices.DeleteFunc(names.Unsearched(w, d.Cluster), func(name string) bool { return strings.Count(name, ".") < ndots })
	if rows := d.Forecasts[w.Ref].Rows; ndots >= 1 && ndots <= len(rows) {
		risky = append(risky, rows[ndots-1].AtRisk...)
	}
	slices.Sort(risky)
	return slices.Compact(risky)
}

// outOfReach is [change.handOver] for a file in which each patch names its workload.
func (c change) outOfReach() error {
	if err := c.handOver(); err != nil || apiVersions[c.Kind] != "" {
		return err
	}
	return fmt.Errorf("%s is of no built-in kind; ask for its patch alone", c.Ref)
}

// summary gives the saving of all, and the risk of the one that was watched least.
func summary(lowered []*forecast.Forecast, kept int) []string {
	counts := fmt.Sprintf("%s to lower, and %d to keep as they are.", phrase.Count(len(lowered), "workload"), kept)
	if len(lowered) == 0 {
		return []string{counts}
	}
	var before, after uint64
	briefest := lowered[0]
	for _, f := range lowered {
		if before, after = before+f.Rows[len(f.Rows)-1].Queries, after+f.Rows[f.Recommended-1].Queries; f.Observed < briefest.Observed {
			briefest = f
		}
	}
	return []string{fmt.Sprintf("%s The same lookups would take %s queries, not %s.", counts, phrase.Number(after), phrase.Number(before)), briefest.Risk()}
}

// Empty reports whether no workload has a patch.
func (f *Fleet) Empty() bool { return len(f.changes) == 0 }
