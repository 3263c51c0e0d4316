package text

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/report"
)

// markdownRows keeps a report within the 65,536 characters that GitHub allows for an issue.
const markdownRows = 15

// Markdown writes a report for an issue tracker, with the tables of GitHub and GitLab.
func (p *Printer) Markdown(r *report.Report, verbose bool) {
	limit := markdownRows
	if verbose {
		limit = verboseRows
	}
	p.line("## ", prose(r.Verdict.Lines[0]))
	p.line()
	for _, line := range r.Verdict.Lines[1:] {
		p.line("- ", prose(line))
	}
	for _, note := range r.Notes() {
		if note.Warning || verbose {
			p.line("- **", note.Label, ":** ", prose(note.Text))
		}
	}

	for _, cause := range r.Causes(verbose, limit) {
		p.line("\n### ", string(cause.Severity), ": ", string(cause.ID), "\n")
		for _, c := range cause.Cases {
			p.line("- ", prose(c.Whom), ": ", prose(c.Evidence))
			for _, advice := range [][2]string{{"Fix", c.Fix}, {"Risk", c.Risk}} {
				if advice[1] != "" {
					p.line("  - **", advice[0], ":** ", prose(advice[1]))
				}
			}
		}
		if cause.More > 0 {
			p.line(fmt.Sprintf("- and %d more", cause.More))
		}
	}
	if over := r.Over(); len(over) > 0 {
		p.line("\n### Over\n")
		for _, c := range over[:min(len(over), limit)] {
			p.line("- **", string(c.ID), "**, ", prose(c.Whom), ": ", prose(c.Evidence))
		}
	}
	for _, t := range r.Tables() {
		if t.Top > 0 || verbose {
			p.markdownTable(t, limit)
		}
	}
}

func (p *Printer) markdownTable(t report.Table, limit int) {
	row := func(cells []string) { p.line("| ", strings.Join(cells, " | "), " |") }
	p.line("\n### ", prose(t.Title), "\n")
	var header, rule []string
	for _, column := range t.Columns {
		alignment := "---"
		if column.Kind == report.Numbers {
			alignment = "--:"
		}
		header, rule = append(header, column.Name), append(rule, alignment)
	}
	row(header)
	row(rule)
	for _, cells := range t.Rows[:min(len(t.Rows), limit)] {
		var texts []string
		for _, c := range cells {
			// A table is split into cells before its code is read.
			texts = append(texts, strings.ReplaceAll(prose(c.Text), "|", `\|`))
		}
		row(texts)
	}
	if len(t.Rows) > limit {
		p.line(fmt.Sprintf("\nand %d more", len(t.Rows)-limit))
	}
	if t.Note != "" {
		p.line("\n", prose(t.Note))
	}
}

var (
	// word splits the punctuation of a sentence from what it surrounds.
	word = regexp.MustCompile(`^(\(?)(.+?)([).,;:]*)$`)
	// harmless matches words and numbers in which no dialect of Markdown finds markup, a link or a mention.
	harmless  = regexp.MustCompile(`^([\pL\d]+(['-][\pL\d]+)*|\d[\d.,:]*[\pL%×]*|-|→)$`)
	backticks = regexp.MustCompile("`+")
)

// prose returns text that stays text. All but plain words go into code spans, because a backslash stops neither links nor mentions.
func prose(text string) string {
	fields := strings.Fields(Escape(text))
	for i, field := range fields {
		parts := word.FindStringSubmatch(field)
		if harmless.MatchString(parts[2]) {
			continue
		}
		fence, padding := "`", ""
		for _, run := range backticks.FindAllString(parts[2], -1) {
			fence, padding = max(fence, run+"`"), " "
		}
		fields[i] = parts[1] + fence + padding + parts[2] + padding + fence + parts[3]
	}
	return strings.Join(fields, " ")
}
