package render

import (
	"fmt"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Lookup writes one entry of a trace. Its names are never shortened.
func (p *Printer) Lookup(l *report.Lookup) {
	outcome := p.bad
	switch l.Outcome {
	case analyze.Resolved.String():
		outcome = p.good
	case analyze.Unknown.String():
		outcome = p.dim
	}
	cost := counted(uint64(l.Queries), "query", "queries")
	if l.Wasted > 0 {
		cost += ", " + p.warn(fmt.Sprintf("%d wasted", l.Wasted))
	}
	note := ""
	if l.Cached {
		note = p.dim("  (from the client's cache, as " + Escape(string(l.ResolvedAs)) + ")")
	}
	if l.Partial {
		note = p.dim("  (partial: client on another node)")
	}
	p.line(p.head(l), outcome(l.Outcome), "  ", cost, "  ", seconds(l.DurationSeconds), note)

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
		row := steps.add(s, mark, step.Name, strings.Join(step.Types, "+"), step.Result, step.Server, seconds(step.DurationSeconds), strings.Join(notes, ", "))
		if step.Wasted {
			row[0].style = p.warn
		}
	}
	p.table(&steps)
}

// Waiting writes a line for a lookup that has not ended.
func (p *Printer) Waiting(l *report.Lookup) {
	last := l.Steps[len(l.Steps)-1]
	p.line(p.head(l), p.warn("waiting"), "  for ", last.Server, " to answer ", Escape(last.Name))
}

func (p *Printer) head(l *report.Lookup) string {
	who := l.Client
	switch {
	case l.Pod != "":
		who = l.Workload.Namespace + "/" + string(l.Pod)
	case l.Workload.Reserved():
		who += " " + l.Workload.Name
	}
	return p.dim(time.Time(l.Start).Local().Format("15:04:05.000")) + "  " + Escape(who) + "  " + p.bold(Escape(l.Name)) + "  "
}
