package render

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// How many rows each section shows. JSON has them all.
const (
	maxWorkloads = 20
	maxRows      = 10
)

// Report writes a report.
func (p *Printer) Report(r *report.Report) {
	p.overview(r)
	if len(r.Workloads) == 0 {
		p.line()
		p.line("No lookups.")
	}
	p.workloads(r.Workloads)
	if len(r.Workloads) == 1 {
		p.names(r.Workloads[0].Names)
	}
	p.hotspots(r.Hotspots, summary.CauseMissing, "NXDOMAIN hotspots: names that do not exist (errors)")
	p.hotspots(r.Hotspots, summary.CauseSearch, "NXDOMAIN hotspots: misses along the search list (a cost)")
	p.servers("Servers", r.Servers)
	p.servers("Upstreams", r.Upstreams)
	p.searchLists(r.SearchLists)
	p.forecasts(r.Workloads)
	p.findings(r)
}

// Summary writes a report after a trace.
func (p *Printer) Summary(r *report.Report) {
	p.line()
	p.line(p.dim(strings.Repeat("─", width)))
	p.Report(r)
}

func (p *Printer) heading(text string) {
	p.line()
	p.line(p.bold(text))
}

// first returns the rows to show, and a function that mentions the others.
func first[T any](p *Printer, rows []T, limit int) ([]T, func()) {
	return rows[:min(len(rows), limit)], func() {
		if len(rows) > limit {
			p.line(p.dim(fmt.Sprintf("  and %s more; -o json lists them", number(uint64(len(rows)-limit)))))
		}
	}
}

func (p *Printer) overview(r *report.Report) {
	field := func(name, text string, s style) { p.paragraph(p.bold(name)+strings.Repeat(" ", 9-len(name)), text, s) }
	if start := time.Time(r.Period.Start); !start.IsZero() {
		field("Period", fmt.Sprintf("%s from %s", seconds(r.Period.Duration().Seconds()), start.Local().Format("2006-01-02 15:04:05 MST"))+lateNodes(r), p.plain)
	}

	var names, unwatched, doubtful []string
	var failed []report.Node
	for _, node := range r.Nodes {
		if node.WatchDown {
			unwatched = append(unwatched, node.Name)
		}
		if node.OnlyRemote {
			doubtful = append(doubtful, node.Name)
		}
		if node.Error != "" {
			failed = append(failed, node)
		}
		if node.Error == "" || !time.Time(node.Start).IsZero() {
			names = append(names, node.Name)
		}
	}
	from := strings.Join(names, ", ")
	if len(names) > 4 {
		from = counted(uint64(len(names)), "node", "nodes")
	}
	c := &r.Capture
	read := counted(c.Packets, "packet", "packets") + " from " + from + "; " + counted(c.Duplicates, "duplicate", "duplicates") + " merged"
	for _, trouble := range []struct {
		n    uint64
		what string
	}{
		{c.CutShort, "cut short"}, {c.Malformed, "malformed"}, {c.Unsupported, "of an unsupported link type"},
		{c.Dropped, "dropped by the kernel"}, {c.Unanswered, "unanswered at the end"},
	} {
		if trouble.n > 0 {
			read += "; " + number(trouble.n) + " " + trouble.what
		}
	}
	if c.Packets == 0 && r.Totals.Queries > 0 {
		read = "the history of " + from
	}
	field("Read", read, p.plain)
	if evicted := evictions(c); evicted != "" {
		field("No room", evicted, p.warn)
	}
	if len(unwatched) > 0 {
		field("Blind", "pods cannot be watched from "+phrase.List(unwatched)+", so new ones there count as (unknown)", p.bad)
	}
	if len(doubtful) > 0 {
		field("Doubt", "only other nodes' queries were seen on "+phrase.List(doubtful)+": its own pods are idle, or their network hides them", p.warn)
	}
	shown, more := first(p, failed, maxRows)
	for _, node := range shown {
		field("Missing", node.Name+": "+string(node.Error), p.bad)
	}
	more()

	t := r.Totals
	totals := fmt.Sprintf("%s, %s, %s wasted", counted(t.Lookups, "lookup", "lookups"), counted(t.Queries, "query", "queries"), number(t.Wasted))
	if t.Amplification != nil {
		totals += ", amplification " + amplification(t.Amplification)
	}
	if t.Forwarded > 0 {
		totals += "; servers forwarded " + number(t.Forwarded)
	}
	field("Totals", totals, p.plain)
}

// lateNodes mentions the nodes that cover much less than a report's period.
func lateNodes(r *report.Report) string {
	var late []string
	for _, node := range r.Nodes {
		covered := time.Time(node.End).Sub(time.Time(node.Start))
		if short := r.Period.Duration() - covered; !time.Time(node.Start).IsZero() && short > max(time.Minute, covered/10) {
			late = append(late, node.Name+" ("+seconds(covered.Seconds())+")")
		}
	}
	if len(late) == 0 {
		return ""
	}
	return "; less on " + phrase.List(late)
}

// evictions lists what the tables had no room for.
func evictions(c *summary.Capture) string {
	var all []string
	for _, table := range []struct {
		n    uint64
		what string
	}{
		{c.EvictedLookups, "open lookups"}, {c.EvictedNames, "names"}, {c.EvictedWorkloads, "workloads"}, {c.EvictedPaths, "lost queries by client"},
		{c.EvictedPeers, "clients"}, {c.EvictedAnswers, "cached answers"}, {c.CrowdedQueries, "candidate walks"},
		{c.EvictedStreams, "TCP streams"}, {c.EvictedFragments, "fragments"},
	} {
		if table.n > 0 {
			all = append(all, table.what+" "+number(table.n))
		}
	}
	return strings.Join(all, "; ")
}

func amplification(a *float64) string {
	if a == nil {
		return "-"
	}
	return fmt.Sprintf("%.1f×", *a)
}

func (p *Printer) workloads(all []report.Workload) {
	if len(all) == 0 {
		return
	}
	p.heading("Workloads by wasted queries")
	rows, more := first(p, all, maxWorkloads)
	var most uint64
	for _, w := range rows {
		most = max(most, w.Wasted)
	}
	t := table{layout: "srrrrrl", indent: 2}
	t.add(p.dim, "WORKLOAD", "LOOKUPS", "FAILING", "QUERIES", "AMPL", "WASTED", "")
	partial := false
	for _, w := range rows {
		const barWidth = 14
		name := w.String()
		if w.Partial {
			name, partial = name+" *", true
		}
		failing := w.Outcomes[analyze.NotFound.String()] + w.Outcomes[analyze.Failed.String()]
		bar := strings.Repeat("█", int(math.Ceil(barWidth*float64(w.Wasted)/float64(max(1, most)))))
		row := t.add(p.plain, name, number(w.Lookups), number(failing), number(w.Queries), amplification(w.Amplification), number(w.Wasted), bar)
		if row[6].style = p.warn; failing > 0 {
			row[2].style = p.bad
		}
	}
	p.table(&t)
	more()
	if partial {
		p.line(p.dim("  * partial: has clients on a node that was not captured, and those are not judged"))
	}
}

func (p *Printer) names(all []report.Name) {
	p.heading("Names")
	rows, more := first(p, all, maxRows)
	t := table{layout: "slrrr", indent: 2}
	t.add(p.dim, "NAME", "OUTCOME", "LOOKUPS", "QUERIES", "WASTED")
	for _, n := range rows {
		t.add(p.plain, n.Name, n.Outcome, number(n.Lookups), number(n.Queries), number(n.Wasted))
	}
	p.table(&t)
	more()
}

func (p *Printer) hotspots(all []report.Hotspot, cause, title string) {
	all = slices.DeleteFunc(slices.Clone(all), func(h report.Hotspot) bool { return h.Cause != cause })
	if len(all) == 0 {
		return
	}
	p.heading(title)
	rows, more := first(p, all, maxRows)
	t := table{layout: "ssr", indent: 2}
	t.add(p.dim, "NAME", "WORKLOAD", "NXDOMAIN")
	for _, h := range rows {
		t.add(p.plain, h.Name, h.Workload.String(), number(h.NXDomain))
	}
	p.table(&t)
	more()
}

func (p *Printer) servers(title string, all []report.Server) {
	if len(all) == 0 {
		return
	}
	p.heading(title)
	rows, more := first(p, all, maxRows)
	latency := func(s *float64) string {
		if s == nil {
			return "-"
		}
		return seconds(*s)
	}
	t := table{layout: "srrrrrr", indent: 2}
	t.add(p.dim, "ADDRESS", "QUERIES", "ERRORS", "UNANSWERED", "LOSS NOW", "MEDIAN", "P99")
	for _, s := range rows {
		loss := "-"
		if s.Loss != nil {
			loss = fmt.Sprintf("%.1f%%", *s.Loss*100)
		}
		row := t.add(p.plain, s.Address, number(s.Queries), number(s.Errors), number(s.Unanswered), loss, latency(s.Median), latency(s.P99))
		if s.Loss != nil && *s.Loss > 0 {
			row[3].style, row[4].style = p.bad, p.bad
		}
	}
	p.table(&t)
	more()
}

func (p *Printer) searchLists(all []report.SearchList) {
	if len(all) == 0 {
		return
	}
	p.heading("Search lists")
	rows, more := first(p, all, maxRows)
	for _, list := range rows {
		users := list.Workloads[0].String()
		if n := len(list.Workloads); n > 1 {
			users += " and " + counted(uint64(n-1), "other", "others")
		}
		p.paragraph("  ", fmt.Sprintf("%s (ndots:%d)", strings.Join(list.Search, " "), list.Ndots), p.plain)
		p.paragraph("    ", "from "+list.Source+"; used by "+users, p.dim)
	}
	more()
}
