package text

import (
	"fmt"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
)

// verboseRows is how many rows of a table, or cases of a cause, a verbose report shows. JSON has them all.
const verboseRows = 50

// Report writes a report: the verdict, the findings, and the top of the tables or, if verbose, all.
func (p *Printer) Report(r *report.Report, verbose bool) {
	p.verdict(r.Verdict)
	p.notes(r.Notes(), verbose)
	p.causes(r, verbose)
	p.over(r.Over(), verbose)
	for _, t := range r.Tables() {
		p.reportTable(t, verbose)
	}
}

// Summary writes a report after a trace.
func (p *Printer) Summary(r *report.Report, verbose bool) {
	p.line()
	p.line(p.dim(strings.Repeat("─", p.width)))
	p.Report(r, verbose)
}

func (p *Printer) verdict(v diagnose.Verdict) {
	colour := map[diagnose.Status]style{diagnose.Healthy: p.good, diagnose.Degraded: p.warn, diagnose.Failing: p.bad, diagnose.Unknown: p.warn}[v.Status]
	for i, line := range v.Lines {
		s := p.plain
		if i == 0 {
			s = colour
		}
		p.line(s(phrase.Shorten(Escape(line), p.width)))
	}
}

func (p *Printer) notes(notes []report.Note, verbose bool) {
	const labelWidth = 10
	first := true
	for _, note := range notes {
		if !note.Warning && !verbose {
			continue
		}
		if first {
			p.line()
			first = false
		}
		s := p.plain
		if note.Warning {
			s = p.warn
		}
		p.paragraph(p.bold(note.Label)+strings.Repeat(" ", labelWidth-len(note.Label)), note.Text, s)
	}
}

func (p *Printer) heading(text string) {
	p.line()
	p.paragraph("", text, p.bold)
}

// more says how many items were left out, if any.
func (p *Printer) more(n int, verbose bool) {
	switch {
	case n <= 0:
	case verbose:
		p.line(p.dim(fmt.Sprintf("  and %s more; -o json lists them", phrase.Number(uint64(n)))))
	default:
		p.line(p.dim(fmt.Sprintf("  and %s more; -v lists them", phrase.Number(uint64(n)))))
	}
}

func (p *Printer) reportTable(from report.Table, verbose bool) {
	limit := from.Top
	if verbose {
		limit = verboseRows
	}
	if limit == 0 {
		return
	}
	p.heading(from.Title)
	p.rows(from, limit, 2)
	p.more(len(from.Rows)-limit, verbose)
	if from.Note != "" {
		p.paragraph("  ", from.Note, p.plain)
	}
}

// rows writes a table's header and its first rows.
func (p *Printer) rows(from report.Table, limit, indent int) {
	t := table{indent: indent}
	var header []string
	for _, column := range from.Columns {
		t.layout += map[report.ColumnKind]string{report.Words: "l", report.Numbers: "r", report.Names: "s", report.Targets: "t"}[column.Kind]
		header = append(header, strings.ToUpper(column.Name))
	}
	t.add(p.dim, header...)
	for _, cells := range from.Rows[:min(len(from.Rows), limit)] {
		var row []cell
		for _, c := range cells {
			s := p.plain
			if c.Bad {
				s = p.bad
			}
			row = append(row, cell{Escape(c.Text), s})
		}
		t.rows = append(t.rows, row)
	}
	p.table(&t)
}

// Callers writes who looks a name up.
func (p *Printer) Callers(c *report.Callers) {
	p.paragraph("", c.Answer(), p.bold)
	for _, t := range c.Tables() {
		p.reportTable(t, false)
	}
	p.notes(c.Notes(), true)
}
