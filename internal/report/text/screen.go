package text

import (
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/report"
)

// This file has plain lines for a screen of some width.

// TableLines returns a table's header, and a line for each row. Names are shortened to fit, as far as they can be.
func TableLines(t report.Table, width int) []string {
	return lines(width, func(p *Printer) { p.rows(t, len(t.Rows), 0) })
}

// Wrap returns some text.
func Wrap(text string, width int) []string {
	return lines(width, func(p *Printer) { p.paragraph("", text, p.plain) })
}

// StepLines returns the steps of a lookup, as a trace has them.
func StepLines(l *report.Lookup, width int) []string {
	return lines(width, func(p *Printer) { p.steps(l) })
}

func lines(width int, write func(*Printer)) []string {
	const narrowest = 20
	var b strings.Builder
	p := New(&b)
	p.width = max(width, narrowest)
	write(p)
	_ = p.Flush() // a builder takes all
	return strings.Split(strings.TrimSuffix(b.String(), "\n"), "\n")
}
