package report

import (
	"cmp"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/sizing"
)

// loadTable is in a short report only if it calls for a change, and no fault takes the reader's attention.
func (r *Report) loadTable() Table {
	t := Table{Title: "Load, in queries a second", Note: strings.Join(r.Sizing.Remarks, " "), Columns: []Column{
		{"Address", Words}, {"Is", Words}, {"Node", Names}, {"Mean", Numbers}, {"Peak", Numbers}, {"Mean, one lost", Numbers}, {"Peak, one lost", Numbers},
	}}
	for i, rows := range [][]sizing.Demand{r.Sizing.Replicas, r.Sizing.Upstreams} {
		for _, row := range rows {
			peak, lostMean, lostPeak := count(row.Peak), text("-"), text("-")
			if row.PeakAtLeast {
				peak.Text = "≥" + peak.Text
			}
			if row.OneLost != nil {
				lostMean, lostPeak = Rate(row.OneLost.Mean), count(uint64(row.OneLost.Peak+0.5))
			}
			address := row.Address.String()
			t.add(Cell{Text: address, Server: address}, text([]string{"replica", "upstream"}[i]), text(cmp.Or(row.Node, "all")), Rate(row.Mean), peak, lostMean, lostPeak)
		}
	}
	if r.Sizing.Pressing && r.Verdict.Status == diagnose.Healthy {
		t.Top = top
	}
	return t
}
