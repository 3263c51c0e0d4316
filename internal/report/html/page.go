// Package html writes a report as one HTML file that needs nothing else.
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

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
)

// A page has so many cases of each cause, and rows in each table.
const maxCases, maxRows = 10, 500

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
	//go:embed page.js
	script string

	// html/template keeps markup out. text does the same for characters that would reorder or hide what is around them.
	page = template.Must(template.New("page").Funcs(template.FuncMap{"text": text.Escape}).Parse(layout))
)

type content struct {
	*report.Report
	Style      template.CSS
	Script     template.JS
	ScriptHash string

	// Active holds the causes above info, and Minor the rest.
	Active, Minor []cause
	Over          []entry
	Charts        *charts
	Routes        []route
	Tables        []table
}

type cause struct {
	report.Cause
	Entries []entry
}

// An entry is a case, with its number on the charts if it has one.
type entry struct {
	report.Case
	Number int
	Walk   *waterfall
}

type table struct {
	report.Table
	More int
}

// Write writes a report, which was made from a set that has its [snapshot.Detail].
func Write(w io.Writer, r *report.Report, set *snapshot.Set, d diagnose.Diagnosis) error {
	hash := sha256.Sum256([]byte(script))
	c := content{
		Report: r, Routes: routes(d),
		Style: template.CSS(style), Script: template.JS(script), ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
	}
	var marked []entry
	newEntry := func(from report.Case, mark bool) entry {
		e := entry{Case: from, Walk: waterfallFor(from.Finding, set.Detail.Samples, r.Period)}
		if mark {
			e.Number = len(marked) + 1
			marked = append(marked, e)
		}
		return e
	}
	for _, from := range r.Causes(true, maxCases) {
		list, next := &c.Active, cause{Cause: from}
		if from.Severity == finding.Info {
			list = &c.Minor
		}
		for _, each := range from.Cases {
			next.Entries = append(next.Entries, newEntry(each, from.Severity != finding.Info))
		}
		*list = append(*list, next)
	}
	over := r.Over()
	for _, each := range over[:min(len(over), maxCases)] {
		c.Over = append(c.Over, newEntry(each, true))
	}
	c.Charts = newCharts(set.Detail.Points, r.Period, marked)
	for _, t := range r.Tables() {
		more := max(0, len(t.Rows)-maxRows)
		t.Rows = t.Rows[:len(t.Rows)-more]
		c.Tables = append(c.Tables, table{t, more})
	}
	return page.Execute(w, c)
}
