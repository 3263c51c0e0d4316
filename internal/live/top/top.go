// Package top shows the live view in a terminal.
package top

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/dnsprobe/dnsprobe/internal/live"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report"
)

type screen int

const (
	overview screen = iota
	servers
	names
	trace
)

// A model is what is on the screen.
type model struct {
	ctx           context.Context
	views         *live.Views
	width, height int
	order         Order

	// list is that of the screen, and workloads that of the overview while another is shown.
	screen          screen
	list, workloads list
	typing          bool
	// subject is the workload of the names or the trace.
	subject workload.Ref

	// state is that of the screen's question, and figures are those of its answer.
	state   live.State
	figures *figures

	tail      *live.Tail
	stopTrace context.CancelFunc
	// lookups are the latest first. The trace follows them until it is paused.
	lookups    []*report.Lookup
	traceState string
	paused     bool
}

// A list is a place in a table.
type list struct {
	filter         string
	cursor, offset int
	// chosen keeps the cursor on a workload while the order changes. It is zero at the top.
	chosen workload.Ref
}

// Run shows some views until the user or ctx ends it.
func Run(ctx context.Context, views *live.Views, order Order, in io.Reader, out io.Writer) error {
	m := &model{ctx: ctx, views: views, order: order}
	m.refresh()
	_, err := tea.NewProgram(m, tea.WithContext(ctx), tea.WithInput(in), tea.WithOutput(out), tea.WithoutSignalHandler(), tea.WithFPS(20)).Run()
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// Print writes the first screen once, with all its rows.
func Print(ctx context.Context, views *live.Views, order Order, out io.Writer) error {
	m := &model{ctx: ctx, views: views, order: order, width: 100}
	m.take(views.Get(ctx, live.Question{}, time.Minute))
	_, err := io.WriteString(out, ansi.Strip(strings.Join(m.whole(), "\n"))+"\n")
	return err
}

type tick struct{}

func (m *model) Init() tea.Cmd {
	return tea.Tick(250*time.Millisecond, func(time.Time) tea.Msg { return tick{} })
}

func (m *model) Update(message tea.Msg) (_ tea.Model, next tea.Cmd) {
	switch message := message.(type) {
	case tick:
		next = m.Init()
	case tea.WindowSizeMsg:
		m.width, m.height = message.Width, message.Height
	case tea.KeyPressMsg:
		switch key := message.String(); {
		case key == "ctrl+c" || key == "q" && !m.typing:
			return m, tea.Quit
		case m.typing:
			m.edit(key, message.Text)
		default:
			m.press(key)
		}
	}
	m.refresh()
	return m, next
}

func (m *model) question() (q live.Question) {
	if m.screen == names || m.screen == trace {
		q.Workload = m.subject.String()
	}
	return q
}

func (m *model) refresh() {
	m.take(m.views.Get(m.ctx, m.question(), 0))
	if m.tail == nil || m.paused {
		return
	}
	var lookups []*report.Lookup
	lookups, m.traceState, _ = m.tail.Take()
	slices.Reverse(lookups)
	m.lookups = append(lookups, m.lookups...)
	m.lookups = m.lookups[:min(len(m.lookups), live.TailLength)]
}

func (m *model) take(state live.State) {
	if state.Answer != nil && state.Answer != m.state.Answer {
		m.figures = newFigures(state.Answer)
	}
	m.state = state
}

func (m *model) edit(key, typed string) {
	switch filter := []rune(m.list.filter); key {
	case "enter":
		m.typing = false
	case "esc":
		m.typing, m.list.filter = false, ""
	case "backspace":
		m.list = list{filter: string(filter[:max(0, len(filter)-1)])}
	default:
		m.list = list{filter: m.list.filter + typed}
	}
}

func (m *model) press(key string) {
	page := max(1, m.height/2)
	if by, moves := map[string]int{"up": -1, "k": -1, "down": 1, "j": 1, "pgup": -page, "pgdown": page, "home": -1 << 30, "end": 1 << 30}[key]; moves {
		m.move(by)
		return
	}
	switch key {
	case "/":
		m.typing = true
	case "s":
		m.order = Orders[(slices.Index(Orders, m.order)+1)%len(Orders)]
	case "space", "p":
		m.paused, m.list.cursor = m.screen == trace && !m.paused, 0
	case "enter", "n":
		m.open(names)
	case "t":
		m.open(trace)
	case "v":
		m.open(servers)
	case "esc":
		if m.list.filter != "" {
			m.list = list{}
		} else {
			m.open(overview)
		}
	}
}

func (m *model) move(by int) {
	rows := m.table().Rows
	m.list.cursor, m.list.chosen = max(0, min(m.cursor(rows)+by, len(rows)-1)), workload.Ref{}
	if m.list.cursor > 0 {
		m.list.chosen = rows[m.list.cursor][0].Workload
	}
	// A row of a trace must not run away from the cursor.
	m.paused = m.paused || m.screen == trace && m.list.cursor > 0
}

// cursor returns its position among some rows.
func (m *model) cursor(rows [][]report.Cell) int {
	if i := slices.IndexFunc(rows, func(row []report.Cell) bool { return row[0].Workload == m.list.chosen }); i >= 0 && m.list.chosen != (workload.Ref{}) {
		return i
	}
	return max(0, min(m.list.cursor, len(rows)-1))
}

func (m *model) open(next screen) {
	ofWorkload := next == names || next == trace
	switch rows := m.table().Rows; {
	case next == m.screen, ofWorkload && (m.screen == servers || m.screen == overview && rows == nil):
		return
	case m.screen == overview:
		if m.workloads = m.list; ofWorkload {
			m.subject = rows[m.cursor(rows)][0].Workload
		}
	case m.screen == trace:
		m.stopTrace()
		m.tail, m.lookups, m.paused = nil, nil, false
	}
	switch m.screen, m.list = next, (list{}); next {
	case overview:
		m.list = m.workloads
	case trace:
		var ctx context.Context
		ctx, m.stopTrace = context.WithCancel(m.ctx)
		m.tail = m.views.Follow(ctx, m.question())
	default:
	}
}
