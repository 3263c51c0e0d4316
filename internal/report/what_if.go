package report

import (
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

func (r *Report) changes() []forecast.Change {
	if r.Patched == nil {
		return r.Changes
	}
	return append([]forecast.Change{*r.Patched}, r.Changes...)
}

var changeTitles = map[string]string{forecast.ChangeNdots: "safe ndots patches", forecast.ChangeNodeCache: "a node cache", forecast.ChangeAutopath: "autopath"}

func (r *Report) whatIf() Table {
	t := Table{Title: "What if: the share of queries that would be left", Columns: []Column{
		{"Change", Words}, {"From clients", Numbers}, {"At cluster DNS", Numbers}, {"Risk", Words},
	}}
	if r.Today.Server == 0 {
		return t
	}
	share := func(left, of uint64) Cell { return Cell{Text: phrase.Percent(left, of), Value: float64(left)} }
	for _, c := range r.changes() {
		if len(c.Caveats) > 0 {
			t.Note = "Uncertain: " + c.Caveats[0] + "."
		}
		t.add(text(changeTitles[c.Change]), share(c.Client, r.Today.Client), share(c.Server, r.Today.Server), text(c.Risk).badIf(len(c.Harmed) > 0))
	}
	for _, w := range r.Withheld {
		t.add(text(changeTitles[w.Change]), text("-"), text("-"), text(w.Reason))
	}
	// These changes are not made for one workload, nor in an outage.
	if len(r.Workloads) > 1 && r.Totals.Wasted > 0 && len(r.Findings) == 0 && r.Comparison == nil {
		t.Top = len(t.Rows)
	}
	return t
}

func (r *Report) whatIfNotes() (notes []Note) {
	const maxExceptions = 5
	for _, c := range r.changes() {
		notes = append(notes, Note{"What if", changeTitles[c.Change] + ": " + c.Assumptions, false})
		for _, e := range c.Harmed[:min(len(c.Harmed), maxExceptions)] {
			notes = append(notes, Note{"May harm", e.Workload.String() + ": " + e.Reason + ".", false})
		}
		for _, e := range c.Unhelped[:min(len(c.Unhelped), maxExceptions)] {
			notes = append(notes, Note{"No help", e.Workload.String() + ": " + e.Reason + ".", false})
		}
	}
	return notes
}
