package top

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/live"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
)

const (
	// A trend has so many columns, for the latest minutes or for all of a time that is over.
	trendColumns, trendPeriod = 10, 10 * time.Minute
	bars                      = "▁▂▃▄▅▆▇█"
)

// figures are what the tables show of one answer.
type figures struct {
	workloads []*workloadRow
	servers   report.Table
	// legend says which time each is of.
	legend string
}

type workloadRow struct {
	ref workload.Ref
	// victim is set while one of the verdict's faults affects it.
	victim bool
	// hurt is of the whole period, and hurtLately of the trend's.
	hurt                     uint64
	hurtLately               float64
	lookups, queries, wasted float64
	p99                      report.Cell
	steps, harm              [trendColumns]float64
}

func newFigures(a *live.Answer) *figures {
	latest, period := a.Set.Total, timespan.Of(a.Set.Total.Start, a.Set.Total.End)
	trend := period
	if a.Set.Latest != nil && !a.Final {
		latest, trend.First = a.Set.Latest, max(period.First, period.Last.Add(-trendPeriod))
	}
	over := max(latest.End.Sub(latest.Start), time.Second)
	f := &figures{legend: "Hurt: in " + phrase.Duration(period.Duration()) + ". Rates, P99: " + phrase.Duration(over) +
		". Trend: " + phrase.Duration(trend.Duration()) + "; ! is errors or delays."}

	rows := map[workload.Ref]*workloadRow{}
	for _, w := range a.Report.Workloads {
		row := &workloadRow{ref: w.Ref, hurt: w.Harm.Hurt, p99: p99(nil)}
		if now := latest.Workload(w.Ref); now != nil {
			row.lookups, row.queries, row.wasted = float64(now.Lookups)/over.Seconds(), float64(now.Queries)/over.Seconds(), float64(now.Wasted)/over.Seconds()
			row.p99 = p99(&now.Latencies)
		}
		rows[w.Ref], f.workloads = row, append(f.workloads, row)
	}
	for _, fault := range a.Diagnosis.Faults {
		for _, ref := range fault.Affected {
			if row := rows[ref]; row != nil && !fault.Unproven {
				row.victim = true
			}
		}
	}
	for _, flow := range a.Diagnosis.Account.Flows(hops.Focus{}) {
		if row := rows[flow.Workload]; row != nil {
			row.add(flow, trend)
		}
	}

	f.servers.Columns = []report.Column{
		{Name: "Server", Kind: report.Words}, {Name: "Is", Kind: report.Names},
		{Name: "Queries/s", Kind: report.Numbers}, {Name: "Loss now", Kind: report.Numbers}, {Name: "P99", Kind: report.Numbers},
	}
	f.addServers(a.Report.Servers, latest.Servers, "server", over)
	f.addServers(a.Report.Upstreams, latest.Upstreams, "upstream", over)
	slices.SortStableFunc(f.servers.Rows, func(a, b []report.Cell) int { return cmp.Compare(b[3].Value, a[3].Value) })
	return f
}

func p99(latencies *tally.Latencies) report.Cell {
	if latencies != nil {
		if latency, ok := latencies.Quantile(0.99); ok {
			return report.Cell{Text: phrase.Seconds(latency.Seconds())}
		}
	}
	return report.Cell{Text: "-"}
}

// addServers leaves out those that are no longer asked.
func (f *figures) addServers(all []report.Server, latest tally.Servers, role string, over time.Duration) {
	for _, s := range all {
		addr, _ := netip.ParseAddr(s.Address)
		i := slices.IndexFunc(latest, func(now *tally.Server) bool { return now.Addr == addr })
		if i < 0 {
			continue
		}
		loss := report.Percent(s.Loss)
		loss.Bad = loss.Value >= hops.Budget
		f.servers.Rows = append(f.servers.Rows, []report.Cell{
			{Text: s.Address}, {Text: strings.TrimSpace(role + " " + s.Holder)},
			report.Rate(float64(latest[i].Results.Total()) / over.Seconds()), loss, p99(&latest[i].Latencies),
		})
	}
}

func (row *workloadRow) add(flow hops.Flow, trend timespan.Span) {
	width := (trend.Last-trend.First)/trendColumns + 1
	for i := range timespan.Instant(trendColumns) {
		first := trend.First + i*width
		if within := min(flow.Last, first+width-1) - max(flow.First, first) + 1; within > 0 {
			share := float64(within) / float64(flow.Last-flow.First+1)
			harm := share * float64(flow.Failed+flow.Delayed)
			row.steps[i], row.harm[i], row.hurtLately = row.steps[i]+share*float64(flow.Steps), row.harm[i]+harm, row.hurtLately+harm
		}
	}
}

func (row *workloadRow) trend() string {
	var b strings.Builder
	levels, most := []rune(bars), slices.Max(row.steps[:])
	for i, steps := range row.steps {
		switch {
		case row.harm[i] >= 0.5:
			b.WriteByte('!')
		case steps == 0:
			b.WriteByte(' ')
		default:
			b.WriteRune(levels[int(steps/most*float64(len(levels)-1)+0.5)])
		}
	}
	return b.String()
}

// An Order is that of the workloads: harm, queries or waste.
type Order string

// Orders lists them. Harm puts the victims of active faults first, and then what is recent.
var Orders = []Order{"harm", "queries", "waste"}

// ranking returns the workloads whose names contain some text.
func (f *figures) ranking(order Order, filter string) report.Table {
	slices.SortFunc(f.workloads, func(a, b *workloadRow) (first int) {
		switch order {
		case "harm":
			if a.victim != b.victim {
				return map[bool]int{true: -1, false: 1}[a.victim]
			}
			first = cmp.Or(cmp.Compare(b.hurtLately, a.hurtLately), cmp.Compare(b.hurt, a.hurt))
		case "waste":
			first = cmp.Compare(b.wasted, a.wasted)
		}
		return cmp.Or(first, cmp.Compare(b.queries, a.queries), a.ref.Compare(b.ref))
	})

	t := report.Table{Columns: []report.Column{
		{Name: "Workload", Kind: report.Targets}, {Name: "Hurt", Kind: report.Numbers}, {Name: "Lookup/s", Kind: report.Numbers}, {Name: "Query/s", Kind: report.Numbers},
		{Name: "Waste/s", Kind: report.Numbers}, {Name: "P99", Kind: report.Numbers}, {Name: "Trend", Kind: report.Words},
	}}
	for _, row := range f.workloads {
		if contains(row.ref.String(), filter) {
			t.Rows = append(t.Rows, []report.Cell{
				{Text: row.ref.String(), Workload: row.ref}, {Text: phrase.Number(row.hurt), Bad: row.victim},
				report.Rate(row.lookups), report.Rate(row.queries), report.Rate(row.wasted), row.p99, {Text: row.trend()},
			})
		}
	}
	return t
}

func contains(text, filter string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(strings.TrimSpace(filter)))
}
