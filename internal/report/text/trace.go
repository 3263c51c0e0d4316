package text

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Lookup writes one entry of a trace. Its names are never shortened.
func (p *Printer) Lookup(l *report.Lookup) {
	p.headline(l, "")
	p.steps(l)
}

// Brief writes a lookup on one line.
func (p *Printer) Brief(l *report.Lookup) {
	answer := ""
	if l.Answer != nil && len(l.Answer.Addresses) > 0 {
		answer = "  " + describeAnswer(&report.Answer{Addresses: l.Answer.Addresses, Omitted: l.Answer.Omitted}, 1)
	}
	p.headline(l, answer)
}

func (p *Printer) headline(l *report.Lookup, note string) {
	outcome := p.bad
	switch l.Outcome {
	case analyze.Resolved.String():
		outcome = p.good
	case analyze.Unknown.String():
		outcome = p.dim
	}
	cost := phrase.Count(l.Queries, "query")
	if l.Wasted > 0 {
		cost += ", " + p.warn(fmt.Sprintf("%d wasted", l.Wasted))
	}
	if l.Cached {
		note = p.dim("  (from the client's cache, as " + Escape(string(l.ResolvedAs)) + ")")
	}
	if l.Partial {
		note = p.dim("  (partial: client on another node)")
	}
	p.line(p.head(l), outcome(l.Outcome), "  ", cost, "  ", phrase.Seconds(l.DurationSeconds), note)
}

func (p *Printer) steps(l *report.Lookup) {
	steps := table{layout: "lllllrl", indent: 4}
	for _, step := range l.Steps {
		mark, s := "final", p.plain
		if step.Wasted {
			mark, s = "wasted", p.dim
		}
		var notes []string
		if step.Queries > len(step.Types) {
			notes = append(notes, fmt.Sprintf("%d queries", step.Queries))
		}
		if step.TCP {
			notes = append(notes, "TCP")
		}
		if step.Fate != "" {
			notes = append(notes, step.Fate)
		}
		row := steps.add(s, mark, step.Name, strings.Join(step.Types, "+"), step.Result, step.Server, phrase.Seconds(step.DurationSeconds), strings.Join(notes, ", "))
		if step.Wasted {
			row[0].style = p.warn
		}
	}
	p.table(&steps)
	if a := l.Answer; a != nil && len(a.Addresses)+len(a.Aliases) > 0 {
		p.paragraph("    "+p.good("answer")+"  ", fmt.Sprintf("%s, for %ds", describeAnswer(a, shownAddresses), a.TTL), p.plain)
	}
}

// shownAddresses fit a line. JSON has more.
const shownAddresses = 4

func describeAnswer(a *report.Answer, limit int) string {
	var addresses []string
	for _, addr := range a.Addresses[:min(len(a.Addresses), limit)] {
		addresses = append(addresses, addr.String())
	}
	text := strings.Join(addresses, " ")
	if more := len(a.Addresses) - len(addresses) + a.Omitted; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return strings.TrimSuffix(strings.Join(append(slices.Clone(a.Aliases), text), " → "), " → ")
}

// Waiting writes a line for a lookup that has not ended.
func (p *Printer) Waiting(l *report.Lookup) {
	last := l.Steps[len(l.Steps)-1]
	p.line(p.head(l), p.warn("waiting"), "  for ", last.Server, " to answer ", Escape(last.Name))
}

func (p *Printer) head(l *report.Lookup) string {
	return p.dim(time.Time(l.Start).Local().Format("15:04:05.000")) + "  " + Escape(strings.TrimSpace(l.Who()+" "+l.Asker())) + "  " + p.bold(Escape(l.Name)) + "  "
}
