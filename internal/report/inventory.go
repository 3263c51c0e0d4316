package report

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/inventory"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// An Inventory says what some workloads resolve.
type Inventory struct {
	Survey
	// OnlyOutside is set if the cluster's own names are left out.
	OnlyOutside bool `json:"only_outside,omitempty"`
	// Baseline is the period of an earlier list, if its names are left out.
	Baseline *Period           `json:"baseline_period,omitempty"`
	Names    []inventory.Entry `json:"names"`
	// doubtful is set if that one was incomplete.
	doubtful bool
}

// NewInventory lists a set's names. unwatched says what the input leaves out, if anything.
func NewInventory(set *snapshot.Set, onlyOutside bool, unwatched string) *Inventory {
	holes := inventory.Holes(set)
	if unwatched != "" {
		holes = append(holes, unwatched)
	}
	names := slices.DeleteFunc(inventory.List(set), func(e inventory.Entry) bool { return onlyOutside && !e.Outside })
	return &Inventory{Survey: newSurvey(set, holes), OnlyOutside: onlyOutside, Names: names}
}

// ReadInventory reads the output of names -o json.
func ReadInventory(r io.Reader) (*Inventory, error) {
	const remedy = "save one with dnsprobe names -o json"
	var saved Inventory
	switch err := readSaved(r, &saved, "list of names", remedy); {
	case err != nil:
		return nil, err
	case saved.Names == nil:
		return nil, errors.New("it is JSON, but no list of names; " + remedy)
	case saved.Baseline != nil:
		return nil, errors.New("it has only the names that were new then; save one without --baseline")
	}
	return &saved, nil
}

// Since keeps the names that a baseline lacks, or in which it had a workload stay inside the cluster. A folded one may hide any.
func (v *Inventory) Since(baseline *Inventory) {
	type key struct {
		workload workload.Ref
		name     string
	}
	wasOutside := map[key]bool{}
	for _, e := range baseline.Names {
		wasOutside[key{e.Workload, strings.ToLower(strings.TrimSuffix(e.Name, "."))}] = e.Outside
	}
	v.Baseline, v.doubtful = &baseline.Period, !baseline.Coverage.Complete
	v.Names = slices.DeleteFunc(v.Names, func(e inventory.Entry) bool {
		outside, known := wasOutside[key{e.Workload, e.Name}]
		return known && !e.Folded && (outside || !e.Outside)
	})
}

// Answer is the result in a sentence.
func (v *Inventory) Answer() string {
	names, workloads, kind := map[string]bool{}, map[workload.Ref]bool{}, "name"
	for _, e := range v.Names {
		names[e.Name], workloads[e.Workload] = true, true
	}
	if v.OnlyOutside {
		kind = "outside " + kind
	}
	if v.Baseline != nil {
		kind = "new " + kind
	}
	answer := fmt.Sprintf("%s resolved %s", phrase.Count(len(workloads), "workload"), phrase.Count(len(names), kind))
	if len(v.Names) == 0 {
		answer = "No " + kind + " was seen to resolve"
	}
	switch {
	case !v.Coverage.Complete:
		return answer + ", and the list is incomplete."
	case v.presentOnly:
		return answer + ", on the nodes that have an agent now."
	}
	return answer + "."
}

// Notes says how far the list can be trusted.
func (v *Inventory) Notes() []Note {
	if v.doubtful {
		return append(v.Survey.Notes(), Note{"Baseline", "it was incomplete, so some of these names may be older", true})
	}
	return v.Survey.Notes()
}
