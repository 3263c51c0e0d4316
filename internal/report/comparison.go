package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/names"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A Comparison says what has changed since a baseline.
type Comparison struct {
	Baseline     Period        `json:"baseline_period"`
	Total        Total         `json:"total"`
	Workloads    []Shift       `json:"workloads"`
	NewlyFailing []FailingName `json:"newly_failing"`
	Findings     struct {
		// New includes those that have become worse. One that only chance or a longer period has taken over its threshold is unchanged.
		New       []FindingRef `json:"new"`
		Gone      []FindingRef `json:"gone"`
		Unchanged []FindingRef `json:"unchanged"`
	} `json:"findings"`
	// Warnings say why fewer queries may not be good news.
	Warnings []string `json:"warnings"`

	// silent holds the workloads that should have made lookups, and made none.
	silent []string
}

// A Shift is a workload before and after. It has no rates for a report that lacks it.
type Shift struct {
	Workload workload.Ref `json:"workload"`
	Before   *Rates       `json:"before" jsonschema:"nullable"`
	After    *Rates       `json:"after" jsonschema:"nullable"`
	// Forecast is there if its ndots was lowered: the queries for a lookup that the baseline gave for the new value.
	Forecast *float64 `json:"forecast_queries_per_lookup,omitempty"`
}

// Rates can be compared between periods of any length.
type Rates struct {
	QueriesPerLookup float64 `json:"queries_per_lookup"`
	LookupsPerSecond float64 `json:"lookups_per_second"`
	Failing          float64 `json:"failing_share"`
	Latencies
}

// A FailingName resolved in the baseline.
type FailingName struct {
	Workload workload.Ref `json:"workload"`
	Name     string       `json:"name"`
}

// Lookups that come at random are all absent once in 150 times if five were due, and
// fewer than half once in 200 times if twenty were.
const dueToMiss, dueToHalve = 5, 20

// Compare sets a report's comparison. Its diagnosis has been held against the same baseline.
func (r *Report) Compare(b *Baseline, set *snapshot.Set) {
	c := &Comparison{Baseline: b.Period, Workloads: []Shift{}, NewlyFailing: []FailingName{}, Warnings: []string{}}
	r.Comparison = c
	present := map[workload.Ref]*Workload{}
	for i := range r.Workloads {
		present[r.Workloads[i].Ref] = &r.Workloads[i]
	}
	for _, before := range b.Workloads {
		shift, w := Shift{Workload: before.Ref, Before: &before.Rates}, present[before.Ref]
		if delete(present, before.Ref); w != nil {
			shift.After = new(r.rates(w))
			if ndots := len(w.Ndots); ndots > 0 && ndots < len(before.ByNdots) {
				shift.Forecast = new(float64(before.ByNdots[ndots-1]) / float64(max(1, before.Counts.Lookups)))
			}
			c.warnOfFewer(&before, shift.After, set.Total.Workload(w.Ref), r.seconds(w))
		} else if isSteady(before.Ref) && !before.Stopped && before.Rates.LookupsPerSecond*r.Period.Duration().Seconds() >= dueToMiss {
			c.silent = append(c.silent, before.Ref.String())
			c.Warnings = append(c.Warnings, before.Ref.String()+" makes no lookups any more")
		}
		c.Workloads = append(c.Workloads, shift)
	}
	for _, w := range r.Workloads {
		if present[w.Ref] != nil {
			c.Workloads = append(c.Workloads, Shift{Workload: w.Ref, After: new(r.rates(&w))})
		}
		for _, f := range w.Findings {
			if f.ID == names.NewlyFailing {
				c.NewlyFailing = append(c.NewlyFailing, FailingName{w.Ref, f.Name})
			}
		}
	}
	c.Total = newTotal(c.Workloads)
	slices.SortStableFunc(c.Workloads, func(a, b Shift) int { return cmp.Compare(b.size(), a.size()) })
	c.matchFindings(b, r.findingRefs(), r.flukes(b))
}

// isSteady reports whether a workload is meant to keep running under its name.
func isSteady(ref workload.Ref) bool {
	return ref.Kind != "CronJob" && workload.TemplatePath(ref.Kind) != nil
}

// size orders shifts: by failures, and then by queries.
func (s Shift) size() float64 {
	if s.Before == nil || s.After == nil {
		return 0
	}
	return 1e6*max(0, s.After.Failing-s.Before.Failing) + math.Abs(s.After.QueriesPerLookup-s.Before.QueriesPerLookup)
}

func (c *Comparison) warnOfFewer(before *BaselineWorkload, after *Rates, w *tally.Workload, seconds float64) {
	if was := before.Rates.LookupsPerSecond; was*seconds >= dueToHalve && after.LookupsPerSecond < was/2 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s's lookups fell from %s to %s a second", w.Ref, Rate(was).Text, Rate(after.LookupsPerSecond).Text))
	}
	if w.Evicted > 0 {
		return
	}
	asked := map[string]bool{}
	for _, n := range w.Names {
		for _, name := range append(w.Expansions(n), n.ResolvedAs()) {
			asked[name] = true
		}
	}
	var stopped []string
	for _, past := range before.Names {
		still := asked[past.Name] || slices.ContainsFunc(w.Settings.Search, func(suffix string) bool { return asked[past.Name+"."+suffix] })
		// A name that was asked once or twice may have been needed only at the start.
		if !still && past.Resolved > 2 && float64(past.Resolved)/before.Seconds*seconds >= dueToMiss {
			stopped = append(stopped, past.Name)
		}
	}
	if len(stopped) > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s no longer asks for %s", w.Ref, phrase.List(stopped)))
	}
}

func (c *Comparison) matchFindings(b *Baseline, after []FindingRef, flukes map[string]bool) {
	before, failed := b.Findings, b.failedWithoutSubject()
	type kind struct {
		id       finding.ID
		workload workload.Ref
	}
	left := map[kind][]FindingRef{}
	for _, f := range before {
		left[kind{f.ID, f.Workload}] = append(left[kind{f.ID, f.Workload}], f)
	}
	found := &c.Findings
	found.New, found.Gone, found.Unchanged = []FindingRef{}, []FindingRef{}, []FindingRef{}
	for _, f := range after {
		k := kind{f.ID, f.Workload}
		i := slices.IndexFunc(left[k], func(old FindingRef) bool {
			return old.Subject == f.Subject || old.Subject == "" && old.Server == f.Server
		})
		// A name that newly fails is new even against a baseline that was itself a comparison.
		if (i >= 0 && left[k][i].Severity.AtLeast(f.Severity) || i < 0 && failed[f.Subject] || flukes[string(f.ID)+f.Subject]) && f.ID != names.NewlyFailing {
			found.Unchanged = append(found.Unchanged, f)
		} else {
			found.New = append(found.New, f)
		}
		if i >= 0 {
			left[k] = slices.Delete(left[k], i, i+1)
		}
	}
	for _, f := range before {
		if slices.Contains(left[kind{f.ID, f.Workload}], f) {
			found.Gone = append(found.Gone, f)
		}
	}
}

func (f FindingRef) String() string {
	if f.Workload == (workload.Ref{}) {
		return strings.TrimSuffix(string(f.ID)+" at "+f.Server, " at ")
	}
	return string(f.ID) + " in " + f.Workload.String()
}

// Table returns each workload before and after.
func (c *Comparison) Table() Table {
	t := Table{Title: "Since the baseline", Top: top, Columns: []Column{
		{"Workload", Targets}, {"Q/lookup", Numbers}, {"Forecast", Numbers}, {"Lookups/s", Numbers}, {"Failing", Numbers}, {"p99", Numbers}, {"", Words},
	}}
	for _, s := range c.Workloads {
		pair := func(format func(*Rates) Cell) Cell {
			cells := [2]Cell{text("-"), text("-")}
			for i, rates := range []*Rates{s.Before, s.After} {
				if rates != nil {
					cells[i] = format(rates)
				}
			}
			return Cell{Text: cells[0].Text + " → " + cells[1].Text, Value: cells[1].Value - cells[0].Value}
		}
		failing := pair(func(r *Rates) Cell { return Percent(&r.Failing) })
		t.add(workloadCell(s.Workload),
			pair(func(r *Rates) Cell {
				return Cell{Text: fmt.Sprintf("%.1f", r.QueriesPerLookup), Value: r.QueriesPerLookup}
			}),
			optional(s.Forecast, func(queries float64) string { return fmt.Sprintf("%.1f", queries) }),
			pair(func(r *Rates) Cell { return Rate(r.LookupsPerSecond) }), failing.badIf(failing.Value > 0),
			pair(func(r *Rates) Cell { return seconds(r.P99) }), s.change())
	}
	return t
}

// change names the largest, if it is worth a look.
func (s Shift) change() Cell {
	const failing, queries = 0.01, 0.1
	const slow = 0.25 // seconds; below that, the P99 of two short periods differs by chance
	switch before, after := s.Before, s.After; {
	case before == nil:
		return text("new")
	case after == nil:
		return text("no lookups")
	case after.Failing > before.Failing+failing:
		return text("fails more").badIf(true)
	case before.P99 != nil && after.P99 != nil && *after.P99 > max(slow, 2**before.P99):
		return text("slower").badIf(true)
	case after.QueriesPerLookup > before.QueriesPerLookup*(1+queries):
		return text("costs more").badIf(true)
	case after.Failing < before.Failing-failing:
		return text("fails less")
	case after.QueriesPerLookup < before.QueriesPerLookup*(1-queries):
		return text("costs less")
	}
	return text("")
}

// IsNew reports whether a finding is.
func (c *Comparison) IsNew(f *finding.Finding) bool {
	return slices.ContainsFunc(c.Findings.New, func(ref FindingRef) bool { return ref.ID == f.ID && ref.Subject == f.Subject })
}

// Notes says when the baseline was, and what has become of its findings.
func (c *Comparison) Notes() (notes []Note) {
	const maxWarnings = 5
	serious := func(refs []FindingRef) (texts []string) {
		for _, f := range refs {
			if f.Severity != finding.Info && !slices.Contains(texts, f.String()) {
				texts = append(texts, f.String())
			}
		}
		return texts
	}
	// A finding is not fixed because its workload has left.
	var fixed, untested []FindingRef
	for _, f := range c.Findings.Gone {
		if slices.ContainsFunc(c.Workloads, func(s Shift) bool { return s.Workload == f.Workload && s.After == nil }) {
			untested = append(untested, f)
		} else {
			fixed = append(fixed, f)
		}
	}
	notes = []Note{
		{"Baseline", phrase.Duration(c.Baseline.Duration()) + " from " + time.Time(c.Baseline.Start).Local().Format("2006-01-02 15:04:05 MST"), true},
		c.totalNote(),
		{"New", cmp.Or(phrase.List(serious(c.Findings.New)), "no finding above info"), true},
		{"Gone", phrase.List(serious(fixed)), true},
		{"Not tested", strings.TrimPrefix(phrase.List(serious(untested))+", for want of lookups", ", for want of lookups"), true},
		{"As before", phrase.List(serious(c.Findings.Unchanged)), true},
	}
	for i, warning := range c.Warnings[:min(len(c.Warnings), maxWarnings)] {
		if i == 0 {
			warning += ". A broken application also sends fewer queries"
		}
		notes = append(notes, Note{"Mind", warning + ".", true})
	}
	if more := len(c.Warnings) - maxWarnings; more > 0 {
		notes = append(notes, Note{"Mind", fmt.Sprintf("and %d more; -o json lists them", more), true})
	}
	return slices.DeleteFunc(notes, func(n Note) bool { return n.Text == "" })
}
