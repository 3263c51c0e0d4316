package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/live"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

var (
	dim, inverse = ansi.Style{}.Faint(), ansi.Style{}.Reverse(true)
	red, yellow  = ansi.Style{}.ForegroundColor(ansi.Red), ansi.Style{}.ForegroundColor(ansi.Yellow)

	statusStyles = map[diagnose.Status]ansi.Style{
		diagnose.Healthy: ansi.Style{}.Bold().ForegroundColor(ansi.Green), diagnose.Degraded: ansi.Style{}.Bold().ForegroundColor(ansi.Yellow),
		diagnose.Failing: ansi.Style{}.Bold().ForegroundColor(ansi.Red), diagnose.Unknown: ansi.Style{}.Bold(),
	}
)

func styled(style ansi.Style, lines ...string) []string {
	for i, line := range lines {
		lines[i] = style.Styled(line)
	}
	return lines
}

func (m *model) View() tea.View {
	lines := m.frame()
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, m.width, "…")
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	view.AltScreen = true
	return view
}

// frame returns as many lines as the terminal has. The table keeps a third of them.
func (m *model) frame() []string {
	t := m.table()
	cursor := m.cursor(t.Rows)
	top := append([]string{m.title()}, m.verdict()...)
	top = append(top[:min(len(top), max(2, m.height*2/5))], "")
	below := m.below(t, cursor)
	if m.height-len(top)-len(below)-1 < m.height/3 {
		below = nil
	}

	room := max(1, m.height-len(top)-len(below)-2)
	m.list.offset = max(0, min(max(m.list.offset, cursor-room+1), cursor, len(t.Rows)-room))
	lines := m.draw(t)
	if len(t.Rows) > 0 {
		lines[1+cursor] = inverse.Styled(ansi.Strip(lines[1+cursor]))
		lines = slices.Concat(lines[:1], lines[1+m.list.offset:min(len(lines), 1+m.list.offset+room)])
	}
	lines = slices.Concat(top, lines, make([]string, max(0, 1+room-len(lines))), below)
	return append(lines[:max(0, min(len(lines), m.height-1))], m.keys(cursor, len(t.Rows)))
}

// whole returns the overview for a file.
func (m *model) whole() []string {
	lines := slices.Concat(m.verdict(), []string{""}, m.draw(m.table()))
	if m.state.Answer != nil && len(m.figures.servers.Rows) > 0 {
		lines = slices.Concat(lines, []string{m.figures.legend, ""}, m.draw(m.figures.servers))
	}
	return lines
}

func (m *model) title() string {
	subject, freshness := m.views.Start, ""
	if q := m.question(); q.Workload != "" {
		subject = q.Workload
	}
	switch age := "as of " + phrase.Span(m.state.Age.Round(time.Second)) + " ago"; {
	case m.state.Answer == nil || m.state.Refresh == 0:
	case m.state.Err != nil || m.state.Age > 3*m.state.Refresh+10*time.Second:
		freshness = yellow.Styled("STALE, " + age)
	case m.state.Age > 15*time.Second:
		freshness = age
	default:
		freshness = "live"
	}
	left := ansi.Truncate(text.Escape(subject+", from "+m.views.Name), max(0, m.width-ansi.StringWidth(freshness)-1), "…")
	return dim.Styled(left) + strings.Repeat(" ", max(0, m.width-ansi.StringWidth(left+freshness))) + freshness
}

func (m *model) verdict() (lines []string) {
	if err := m.state.Err; err != nil {
		lines = styled(yellow, text.Wrap(fmt.Sprintf("Cannot ask: %v.", err), m.width)...)
	}
	if m.state.Answer == nil {
		if lines == nil {
			lines = []string{cmp.Or(m.state.Progress.String(), "Loading…")}
		}
		return lines
	}
	v := m.state.Answer.Report.Verdict
	lines = append(lines, styled(statusStyles[v.Status], text.Wrap(v.Lines[0], m.width)...)...)
	for _, line := range v.Lines[1:] {
		lines = append(lines, text.Wrap(line, m.width)...)
	}
	for _, notice := range m.state.Notices {
		lines = append(lines, styled(dim, text.Wrap(notice, m.width)...)...)
	}
	return lines
}

// table returns the screen's, with the rows that pass its filter.
func (m *model) table() (t report.Table) {
	switch a := m.state.Answer; {
	case m.screen == trace:
		t = lookupTable(m.lookups)
	case a == nil:
	case m.screen == overview:
		return m.figures.ranking(m.order, m.list.filter)
	case m.screen == servers:
		t = m.figures.servers
	default:
		if i := slices.IndexFunc(a.Report.Workloads, func(w report.Workload) bool { return w.Ref == m.subject }); i >= 0 {
			t = a.Report.Workloads[i].NameTable()
		}
	}
	t.Rows = slices.DeleteFunc(slices.Clone(t.Rows), func(row []report.Cell) bool {
		return !slices.ContainsFunc(row, func(c report.Cell) bool { return contains(c.Text, m.list.filter) })
	})
	return t
}

// lookupTable gives the first cell of each row the lookup's position as its value.
func lookupTable(lookups []*report.Lookup) report.Table {
	t := report.Table{Columns: []report.Column{
		{Name: "Time", Kind: report.Words}, {Name: "Pod", Kind: report.Names}, {Name: "Name", Kind: report.Targets},
		{Name: "Outcome", Kind: report.Words}, {Name: "Queries", Kind: report.Numbers}, {Name: "Took", Kind: report.Numbers},
	}}
	for i, l := range lookups {
		took := phrase.Seconds(l.DurationSeconds)
		if l.Outcome == live.Waiting {
			took = "-"
		}
		t.Rows = append(t.Rows, []report.Cell{
			{Text: time.Time(l.Start).Local().Format(time.TimeOnly), Value: float64(i)}, {Text: strings.TrimSpace(cmp.Or(string(l.Pod), l.Client) + " " + l.Asker())}, {Text: l.Name},
			{Text: report.Outcome(l.Outcome), Bad: l.Outcome != analyze.Resolved.String() || l.DurationSeconds >= tally.HurtWait.Seconds()}, {Text: fmt.Sprint(l.Queries)}, {Text: took},
		})
	}
	return t
}

func (m *model) draw(t report.Table) []string {
	switch {
	case len(t.Rows) > 0:
	case m.list.filter != "":
		return []string{"Nothing passes the filter. Esc clears it."}
	case m.state.Answer != nil:
		return []string{"No lookups have been seen here."}
	default:
		return []string{""}
	}
	lines := text.TableLines(t, m.width)
	lines[0] = dim.Styled(lines[0])
	for i, row := range t.Rows {
		if slices.ContainsFunc(row, func(c report.Cell) bool { return c.Bad }) {
			lines[1+i] = red.Styled(lines[1+i])
		}
	}
	return lines
}

// below returns what stands under the table: the worst servers, or the steps of the lookup at the cursor.
func (m *model) below(t report.Table, cursor int) []string {
	switch {
	case m.screen == trace && m.paused && len(t.Rows) > 0:
		steps := text.StepLines(m.lookups[int(t.Rows[cursor][0].Value)], m.width)
		return append(steps[max(0, len(steps)-m.height/4):], yellow.Styled("Paused. Space resumes."))
	case m.screen == trace && m.paused:
		return styled(yellow, "Paused. Space resumes.")
	case m.screen == trace:
		return styled(dim, text.Wrap(m.traceState, m.width)...)
	case m.screen != overview || m.state.Answer == nil || len(m.figures.servers.Rows) == 0:
		return nil
	}
	all, shown := m.draw(m.figures.servers), max(1, m.height/6)
	if more := len(all) - 1 - shown; more > 0 {
		all = append(all[:shown], dim.Styled(fmt.Sprintf("and %d more; v shows all", more+1)))
	}
	return append([]string{dim.Styled(m.figures.legend)}, all...)
}

func (m *model) keys(cursor, rows int) string {
	filter := text.Escape(m.list.filter)
	if m.typing {
		return "Filter: " + filter + "█  " + dim.Styled("enter keeps it  esc clears it")
	}
	keys := map[screen]string{
		overview: "s sort: " + string(m.order) + "  enter names  t trace  v servers",
		servers:  "esc back", names: "t trace  esc back", trace: "space pause  ↓ steps  n names  esc back",
	}[m.screen]
	return fmt.Sprintf("%d/%d  ", min(cursor+1, rows), rows) + dim.Styled("q quit  / "+cmp.Or(filter, "filter")+"  "+keys)
}
