package text

import (
	"strconv"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/report"
)

// A short report has so many causes, cases of each, and findings that are over.
const shortCauses, shortCases, shortOver = 5, 2, 3

func (p *Printer) causes(r *report.Report, verbose bool) {
	maxCauses, maxCases := shortCauses, shortCases
	if verbose {
		maxCauses, maxCases = verboseRows, verboseRows
	}
	causes := r.Causes(verbose, maxCases)
	severities := map[finding.Severity]style{finding.Critical: p.bad, finding.Warning: p.warn, finding.Info: p.dim}
	for _, cause := range causes[:min(len(causes), maxCauses)] {
		p.line()
		lead := severities[cause.Severity](string(cause.Severity)) + "  " + p.bold(string(cause.ID))
		if len(cause.Cases) > 1 {
			p.line(lead)
			lead = ""
		}
		for i, c := range cause.Cases {
			if i > 0 && !verbose {
				p.paragraph("  ", c.Whom+": "+c.Summary+".", p.plain)
			} else {
				p.paragraph(lead+"  ", c.Whom, p.plain)
				p.paragraph("    ", c.Evidence, p.plain)
			}
			if verbose || len(r.Workloads) == 1 {
				p.spellings(c.Spellings)
			}
			p.advice("Fix ", c.Fix)
			p.advice("Risk", c.Risk)
		}
		p.more(cause.More, verbose)
	}
	p.more(len(causes)-maxCauses, verbose)
}

func (p *Printer) advice(label, text string) {
	if text != "" {
		p.paragraph("    "+p.bold(label)+"  ", text, p.plain)
	}
}

func (p *Printer) over(all []report.Case, verbose bool) {
	if len(all) == 0 {
		return
	}
	limit := shortOver
	if verbose {
		limit = verboseRows
	}
	p.heading("Over, worst first")
	for _, c := range all[:min(len(all), limit)] {
		p.paragraph("  "+p.bold(string(c.ID))+"  ", c.Whom, p.plain)
		p.paragraph("    ", c.Evidence, p.dim)
	}
	p.more(len(all)-limit, verbose)
}

func (p *Printer) spellings(all []finding.Spelling) {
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
