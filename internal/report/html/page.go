// Package html writes a report as one HTML file that needs nothing else. The live view is the same page, with links.
//
// Its pictures are drawn here, as SVG and CSS, and not by a chart library in the
// browser. So they print, follow the colour scheme, and show where a tracker strips scripts.
package html

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"regexp"
	"sync"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
	//go:embed live.js
	liveScript string

	// html/template keeps markup out. text does the same for characters that would reorder or hide what is around them.
	// It is parsed when it is first needed, which in an agent is never.
	page = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{"text": text.Escape, "pieces": pieces}).Parse(layout))
	})
)

var piece = regexp.MustCompile(`[^./]*[./]+|[^./]+`)

// pieces cuts a name where a line may break: after its dots and slashes.
func pieces(name string) []string { return piece.FindAllString(text.Escape(name), -1) }

// A Page is what goes on one. It has a report, or callers, or neither.
type Page struct {
	// Report was made from Set, which has its [snapshot.Detail], and from Diagnosis.
	Report    *report.Report
	Set       *snapshot.Set
	Diagnosis diagnose.Diagnosis
	Callers   *report.Callers

	// View is what it shows. Of that, the page itself narrows to the node, the server and the finding.
	View     View
	Redacted bool
	// Template returns a workload's, for its patch. OnCluster is set if commands about that need no more flags.
	Template  func(workload.Ref) (*workload.Template, error)
	OnCluster bool
	// Live is nil for a page that stands alone.
	Live *Live
}

// Live is what a page has besides while a command serves it.
type Live struct {
	// Source says in a few words what the command reads, and Start what it was asked about.
	Source, Start string
	// Moving is set if time passes there.
	Moving bool
	// Age is that of the data, and Refresh when to ask again, if ever. Loading says how far the first answer is.
	Age, Refresh time.Duration
	Loading      string
	// Error is why there is no data, or none newer.
	Error   string
	Notices []string
}

type content struct {
	*Page
	Style      template.CSS
	Script     template.JS
	ScriptHash string

	Title  string
	Status string
	Lines  []string
	// Warnings go below those, and Notes at the end.
	Warnings, Notes []report.Note
	Comparison      *comparison
	// Active holds the causes above info, and Minor the rest.
	Active, Minor []cause
	Over          []entry
	MoreOver      int
	Charts        *charts
	Path          *path
	// A workload's part stands between its own tables and the rest.
	Tables, LaterTables []table
	Workload            *workloadPart
	Choices             choices
}

type comparison struct {
	Notes []report.Note
	Table table
}

// Write writes a page.
func Write(w io.Writer, p *Page) error {
	c := &content{Page: p, Style: template.CSS(style), Script: template.JS(script), Title: "dnsprobe", Status: "info"}
	if p.Live != nil {
		c.Script += template.JS(liveScript)
	}
	hash := sha256.Sum256([]byte(c.Script))
	c.ScriptHash = base64.StdEncoding.EncodeToString(hash[:])
	switch {
	case p.Report != nil:
		c.addReport()
	case p.Callers != nil:
		c.Lines, c.Title = []string{p.Callers.Answer()}, "Callers of "+p.Callers.Name
		c.addNotes(p.Callers.Notes())
		for _, t := range p.Callers.Tables() {
			c.Tables = append(c.Tables, c.table(t))
		}
	}
	if p.Redacted {
		c.Title += " (redacted)"
	}
	return page().Execute(w, c)
}

func (c *content) addReport() {
	r := c.narrowed()
	c.Status, c.Lines = string(r.Verdict.Status), r.Verdict.Lines
	c.Title = phrase.Shorten(c.Lines[0], 80)
	if start := time.Time(r.Period.Start); !start.IsZero() {
		c.Title += " " + start.Local().Format("2006-01-02 15:04")
	}
	if len(r.Workloads) == 1 {
		c.Title = r.Workloads[0].String() + ": " + c.Title
	}
	marked := c.addFindings(r)
	c.Charts, c.Path, c.Choices = c.newCharts(marked), c.newPath(), c.newChoices()

	if r.Comparison != nil {
		c.Comparison = &comparison{r.Comparison.Notes(), c.table(r.Comparison.Table())}
		r.Comparison = nil // it has a place of its own
	}
	c.addNotes(r.Notes())
	tables := r.Tables()
	if c.focused() {
		tables = c.focusTables(r)
	} else if len(r.Workloads) == 1 {
		c.Workload = c.newWorkloadPart(r.Workloads[0].Ref)
	}
	list, servers := &c.Tables, r.ServerTable().Title
	for _, t := range tables {
		if t.Title == servers {
			list = &c.LaterTables
		}
		*list = append(*list, c.table(t))
	}
}

func (c *content) addNotes(notes []report.Note) {
	for _, n := range notes {
		if n.Warning {
			c.Warnings = append(c.Warnings, n)
		} else {
			c.Notes = append(c.Notes, n)
		}
	}
}

// A table has so many rows. One of workloads has more, so that each can be found by sorting.
const maxRows, maxWorkloadRows = 200, 2000

type table struct {
	report.Table
	// Key tells it from the others while its title changes.
	Key   string
	Cells [][]cell
	More  int
}

var figuresAndSpaces = regexp.MustCompile(`(only )?\d.*|\W`)

type cell struct {
	report.Cell
	Kind report.ColumnKind
	Link string
}

func (c *content) table(from report.Table) table {
	t, limit := table{Table: from}, maxRows
	if t.Columns[0].Kind == report.Targets {
		limit = maxWorkloadRows
	}
	t.Key = figuresAndSpaces.ReplaceAllString(t.Title, "-")
	t.More = max(0, len(t.Rows)-limit)
	for _, row := range t.Rows[:len(t.Rows)-t.More] {
		cells := make([]cell, len(row))
		for i, from := range row {
			cells[i] = cell{from, t.Columns[i].Kind, c.linkOf(from)}
		}
		t.Cells = append(t.Cells, cells)
	}
	return t
}
