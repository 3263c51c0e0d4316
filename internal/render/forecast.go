package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/report"
)

// forecasts writes a table for one workload, or a line for each that has something to gain.
func (p *Printer) forecasts(all []report.Workload) {
	if len(all) == 1 && len(all[0].Ndots) > 1 {
		p.forecast(&all[0])
		return
	}
	all = slices.DeleteFunc(slices.Clone(all), func(w report.Workload) bool {
		return w.Forecast == nil || w.Forecast.Recommended == 0 && w.Forecast.AfterRewrite == 0
	})
	if len(all) == 0 {
		return
	}
	p.heading("Forecast for a lower ndots")
	rows, more := first(p, all, maxRows)
	t := table{layout: "srrs", indent: 2}
	t.add(p.dim, "WORKLOAD", "NDOTS", "QUERIES", "VERDICT")
	for _, w := range rows {
		f, now := w.Forecast, w.Ndots[len(w.Ndots)-1]
		ndots, verdict := f.Recommended, "safe for the names seen in "+seconds(f.ObservedSeconds)
		switch {
		case ndots == 0:
			ndots, verdict = f.AfterRewrite, "first rewrite "+counted(uint64(len(f.Rewrite)), "name", "names")
		case !f.Safe:
			verdict = "uncertain: the view is incomplete"
		case f.Brief:
			verdict = "safe for the names seen in only " + seconds(f.ObservedSeconds)
		}
		t.add(p.plain, w.String(), fmt.Sprintf("%d → %d", now.Ndots, ndots), number(now.Queries)+" → "+number(w.Ndots[ndots-1].Queries), verdict)
	}
	p.table(&t)
	more()
}

func (p *Printer) forecast(w *report.Workload) {
	f := w.Forecast
	observed := seconds(f.ObservedSeconds)
	if f.Brief {
		observed = "only " + observed
	}
	p.heading("Forecast for each ndots, from " + observed + " of observation")
	t := table{layout: "rrsl", indent: 2}
	t.add(p.dim, "NDOTS", "QUERIES", "AT RISK", "")
	for _, row := range slices.Backward(w.Ndots) {
		atRisk, note := strings.Join(row.AtRisk[:min(2, len(row.AtRisk))], ", "), ""
		if len(row.AtRisk) > 2 {
			atRisk += fmt.Sprintf(" and %d more", len(row.AtRisk)-2)
		}
		switch row.Ndots {
		case len(w.Ndots):
			note = "current"
		case f.Recommended:
			note = "recommended"
		}
		if len(row.Cures) > 0 {
			note = strings.TrimPrefix(note+"; cures "+counted(uint64(len(row.Cures)), "failing name", "failing names"), "; ")
		}
		cells := t.add(p.plain, strconv.Itoa(row.Ndots), number(row.Queries), cmp.Or(atRisk, "-"), note)
		if atRisk != "" {
			cells[2].style = p.bad
		}
	}
	p.table(&t)
	if len(f.Caveats) > 0 {
		p.paragraph("  ", "Uncertain: "+strings.Join(f.Caveats, "; ")+".", p.warn)
	}
}
