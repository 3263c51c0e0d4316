package render

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/report"
)

// A located finding has what it is about, as it is shown.
type located struct {
	diagnose.Finding
	subject string
}

func (p *Printer) findings(r *report.Report) {
	var all []located
	for _, f := range r.Findings {
		all = append(all, located{f, f.Subject})
	}
	for _, w := range r.Workloads {
		for _, f := range w.Findings {
			all = append(all, located{f, w.String()})
		}
	}
	slices.SortStableFunc(all, func(a, b located) int { return diagnose.Compare(a.Finding, b.Finding) })
	active := all
	if i := slices.IndexFunc(all, func(f located) bool { return !f.Active }); i >= 0 {
		active = all[:i]
	}
	over := all[len(active):]

	if len(active) > 0 {
		p.activeFindings(active, r.Period)
	} else if len(r.Workloads) > 0 {
		p.noFindings(r.Workloads, len(over) > 0)
	}
	if len(over) > 0 {
		p.pastFindings(over, r.Period)
	}
}

func (p *Printer) noFindings(workloads []report.Workload, earlier bool) {
	title := "No findings"
	if earlier {
		title = "No active findings"
	}
	i := slices.IndexFunc(workloads, func(w report.Workload) bool { return !w.Coverage.Complete })
	if i < 0 {
		p.heading(title)
		return
	}
	p.heading(title + " in what was seen, which is not all")
	p.paragraph("  ", workloads[i].String()+": "+strings.Join(workloads[i].Coverage.Holes, "; ")+".", p.warn)
}

func (p *Printer) activeFindings(all []located, period report.Period) {
	p.heading("Findings, worst first (docs/findings.md explains each ID)")
	rows, more := first(p, all, maxWorkloads)
	severities := map[diagnose.Severity]style{diagnose.Critical: p.bad, diagnose.Warning: p.warn, diagnose.Info: p.dim}
	for _, f := range rows {
		p.line()
		p.paragraph("  "+severities[f.Severity](string(f.Severity))+"  "+p.bold(string(f.ID))+"  ", f.subject+", since "+clock(f.FirstSeen, period), p.plain)
		p.paragraph("    ", f.Evidence, p.plain)
		p.spellings(f.Spellings)
		p.paragraph("    "+p.bold("Fix")+"   ", f.Fix, p.plain)
		p.paragraph("    "+p.bold("Risk")+"  ", f.Risk, p.plain)
	}
	more()
}

func (p *Printer) pastFindings(all []located, period report.Period) {
	p.heading("Over, latest first")
	slices.SortStableFunc(all, func(a, b located) int { return time.Time(b.LastSeen).Compare(time.Time(a.LastSeen)) })
	rows, more := first(p, all, maxRows)
	for _, f := range rows {
		p.line()
		p.paragraph("  "+p.bold(string(f.ID))+"  ", f.subject+", "+clock(f.FirstSeen, period)+" to "+clock(f.LastSeen, period), p.plain)
		p.paragraph("    ", f.Evidence, p.dim)
	}
	more()
}

// clock returns a local time, with its date if the period has more than one.
func clock(t report.Time, period report.Period) string {
	day := func(t report.Time) string { return time.Time(t).Local().Format(time.DateOnly) }
	if day(period.Start) == day(period.End) {
		return time.Time(t).Local().Format(time.TimeOnly)
	}
	return time.Time(t).Local().Format(time.DateTime)
}

func (p *Printer) spellings(all []diagnose.Spelling) {
	if len(all) == 0 {
		return
	}
	t := table{layout: "lsrl", indent: 4}
	t.add(p.dim, "", "SPELLING", "QUERIES", "STOPS WORKING")
	for _, s := range all {
		mark, queries := "", strconv.Itoa(s.Queries)
		if s.Current {
			mark = ">"
		}
		if !s.Resolves {
			queries = "fails"
		}
		t.add(p.plain, mark, s.Name, queries, s.Limit)
	}
	p.table(&t)
}
