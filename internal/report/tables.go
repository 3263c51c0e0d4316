package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// top is how many rows of a table a tired reader needs.
const top = 5

// Tables returns those that have rows.
func (r *Report) Tables() []Table {
	tables := []Table{r.ranking(), r.ownerTable()}
	if r.Comparison != nil {
		tables = slices.Insert(tables, 0, r.Comparison.Table())
	}
	if len(r.Workloads) == 1 {
		tables = append(tables, r.Workloads[0].containers(), r.Workloads[0].NameTable(), r.Workloads[0].forecast())
	} else {
		tables = append(tables, r.forecasts())
	}
	tables = append(tables, r.ServerTable(), r.loadTable(), r.whatIf(),
		r.hotspots(tally.CauseMissing, "NXDOMAIN hotspots: names that do not exist (errors)"),
		r.hotspots(tally.CauseSearch, "NXDOMAIN hotspots: misses along the search list (a cost)"), r.searchLists())
	return slices.DeleteFunc(tables, func(t Table) bool { return len(t.Rows) == 0 })
}

func (r *Report) ranking() Table {
	totals := r.Totals
	t := Table{
		Title: fmt.Sprintf("Workloads by waste: %s, %s, %s wasted", phrase.Count(totals.Lookups, "lookup"), phrase.Count(totals.Queries, "query"), phrase.Number(totals.Wasted)),
		Top:   top,
		Columns: []Column{
			{"Workload", Targets}, {"Lookups", Numbers}, {"Failing", Numbers}, {"Hurt", Numbers}, {"Wasted/s", Numbers}, {"p50", Numbers}, {"p99", Numbers}, {"Top name", Names},
		},
	}
	if totals.Amplification != nil {
		t.Title += ", amplification " + times(totals.Amplification).Text
	}
	if r.Owners != nil {
		t.Columns = append(t.Columns, Column{"Owner", Names})
	}
	var judged, unknown uint64
	for _, w := range r.Workloads {
		name, topName := workloadCell(w.Ref), ""
		if w.Partial {
			name.Text, t.Note = name.Text+" *", "* has clients on a node that was not captured, and those are not judged"
		} else {
			judged, unknown = judged+w.Lookups, unknown+w.Outcomes[analyze.Unknown.String()]
		}
		if len(w.Names) > 0 {
			topName = w.Names[0].Name
		}
		t.add([]Cell{
			name, count(w.Lookups), count(w.Failing()), count(w.Harm.Hurt).badIf(w.Harm.Hurt > 0),
			Rate(w.WasteRate), seconds(w.Median), seconds(w.P99), nameCell(topName), text(cmp.Or(w.Owner, noOwner)),
		}[:len(t.Columns)]...)
	}
	// Any period ends in the middle of a few.
	const few, oneIn = 8, 20
	if unknown >= few && unknown*oneIn >= judged {
		t.Note = strings.TrimSpace(fmt.Sprintf("%s were not seen to end. Those that had waited a second count as hurt, and not as failing. %s", phrase.Count(unknown, "lookup"), t.Note))
	}
	if len(r.Workloads) == 1 {
		t.Note = strings.TrimSpace(r.Workloads[0].waiting() + " " + t.Note)
	}
	return t
}

// waiting says how long a workload waits on DNS, and at which hop.
func (w *Workload) waiting() string {
	if w.Wait.Total == 0 {
		return ""
	}
	return fmt.Sprintf("It waited %s on DNS, %s a lookup: %s.", phrase.Seconds(w.Wait.Total), phrase.Seconds(w.Wait.Total/float64(w.Lookups)), w.Wait.division)
}

// Outcome puts one into words.
func Outcome(word string) string { return strings.ReplaceAll(word, "_", " ") }

func (w *Workload) containers() Table {
	t := Table{Title: "Containers", Top: top, Columns: []Column{{"Container", Words}, {"Lookups", Numbers}, {"Queries", Numbers}, {"Wasted", Numbers}, {"Errors or delays", Numbers}}}
	for _, c := range w.Containers {
		t.add(text(c.Name), count(c.Lookups), count(c.Queries), count(c.Wasted), count(c.Troubled))
	}
	return t
}

// NameTable returns that of its names, with a row for each container that asks.
func (w *Workload) NameTable() Table {
	t := Table{Title: "Names", Top: top, Columns: []Column{{"Name", Names}, {"Outcome", Words}, {"Lookups", Numbers}, {"Queries", Numbers}, {"Wasted", Numbers}}}
	if w.Containers != nil {
		t.Columns = append(t.Columns, Column{"Container", Words})
	}
	for _, n := range w.Names {
		rest := n.Counts
		add := func(c tally.Counts, container string) {
			t.add([]Cell{nameCell(n.Name), text(Outcome(n.Outcome)), count(c.Lookups), count(c.Queries), count(c.Wasted), text(container)}[:len(t.Columns)]...)
			rest = tally.Counts{Lookups: rest.Lookups - c.Lookups, Queries: rest.Queries - c.Queries, Wasted: rest.Wasted - c.Wasted}
		}
		for _, c := range n.Containers {
			add(c.Counts, c.Name)
		}
		if rest.Lookups > 0 || n.Containers == nil {
			add(rest, "-")
		}
	}
	return t
}

func (f *Forecast) observed() string {
	if f.Brief {
		return "only " + phrase.Seconds(f.ObservedSeconds)
	}
	return phrase.Seconds(f.ObservedSeconds)
}

func (f *Forecast) standing() string {
	if f.Safe {
		return "recommended"
	}
	return "best so far"
}

func (w *Workload) forecast() Table {
	if len(w.Ndots) < 2 {
		return Table{}
	}
	f := w.Forecast
	t := Table{
		Title: "Forecast for each ndots, from " + f.observed() + " of observation", Top: len(w.Ndots),
		Columns: []Column{{"ndots", Numbers}, {"Queries", Numbers}, {"At risk", Names}, {"", Words}},
	}
	for _, row := range slices.Backward(w.Ndots) {
		var notes []string
		switch row.Ndots {
		case len(w.Ndots):
			notes = append(notes, "current")
		case f.Recommended:
			notes = append(notes, f.standing())
		}
		if len(row.Cures) > 0 {
			notes = append(notes, "cures "+phrase.Count(len(row.Cures), "failing name"))
		}
		t.add(count(uint64(row.Ndots)), count(row.Queries), text(cmp.Or(phrase.List(row.AtRisk), "-")).badIf(len(row.AtRisk) > 0), text(strings.Join(notes, "; ")))
	}
	if len(f.Caveats) > 0 {
		t.Note = "Uncertain: " + strings.Join(f.Caveats, "; ") + "."
	}
	return t
}

// forecasts has a row for each workload that has something to gain.
func (r *Report) forecasts() Table {
	t := Table{Title: "Forecast for a lower ndots", Columns: []Column{{"Workload", Targets}, {"ndots", Numbers}, {"Queries", Numbers}, {"Verdict", Names}}}
	for _, w := range r.Workloads {
		f := w.Forecast
		if f == nil || f.Recommended == 0 && f.AfterRewrite == 0 {
			continue
		}
		now, ndots, verdict := w.Ndots[len(w.Ndots)-1], f.Recommended, "safe for the names seen in "+f.observed()
		switch {
		case ndots == 0:
			ndots, verdict = f.AfterRewrite, "first rewrite "+phrase.Count(len(f.Rewrite), "name")
		case f.Wanted > 0:
			verdict = "uncertain: watched for " + phrase.Seconds(f.ObservedSeconds) + " of " + phrase.Span(f.Wanted)
		case !f.Safe:
			verdict = "uncertain: the view is incomplete"
		}
		then := w.Ndots[ndots-1].Queries
		t.add(workloadCell(w.Ref), Cell{Text: fmt.Sprintf("%d → %d", now.Ndots, ndots), Value: float64(ndots)},
			Cell{Text: phrase.Number(now.Queries) + " → " + phrase.Number(then), Value: float64(now.Queries) - float64(then)}, text(verdict))
	}
	return t
}

// ServerTable returns that of the servers and upstreams.
func (r *Report) ServerTable() Table {
	t := Table{Title: "Servers and upstreams", Top: top, Columns: []Column{
		{"Address", Words}, {"Queries", Numbers}, {"Errors", Numbers}, {"Timeouts", Numbers}, {"Loss now", Numbers}, {"p50", Numbers}, {"p99", Numbers}, {"Is", Words},
	}}
	add := func(s Server, role string) {
		t.add(Cell{Text: s.Address, Server: s.Address}, count(s.Queries), count(s.Errors), count(s.Unanswered), Percent(s.Loss).badIf(s.Loss != nil && *s.Loss > 0),
			seconds(s.Median), seconds(s.P99), text(role))
	}
	// The worst upstreams belong in the top too.
	split := min(len(r.Servers), top-min(len(r.Upstreams), 2))
	for _, s := range r.Servers[:split] {
		add(s, "server")
	}
	for _, s := range r.Upstreams {
		add(s, "upstream")
	}
	for _, s := range r.Servers[split:] {
		add(s, "server")
	}
	return t
}

func (r *Report) hotspots(cause, title string) Table {
	t := Table{Title: title, Columns: []Column{{"Name", Names}, {"Workload", Targets}, {"NXDOMAIN", Numbers}}}
	for _, h := range r.Hotspots {
		if h.Cause == cause {
			t.add(nameCell(h.Name), workloadCell(h.Workload), count(h.NXDomain))
		}
	}
	return t
}

func (r *Report) searchLists() Table {
	t := Table{Title: "Search lists", Columns: []Column{{"Suffixes", Names}, {"ndots", Numbers}, {"From", Names}, {"Workloads", Numbers}}}
	for _, list := range r.SearchLists {
		t.add(text(strings.Join(list.Search, " ")), count(uint64(list.Ndots)), text(list.Source), count(uint64(len(list.Workloads))))
	}
	return t
}
