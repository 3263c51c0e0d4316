package html

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// charts share one axis of time, on which the findings are marked.
type charts struct {
	Charts  []chart
	Columns []column
	Ticks   []tick
	Marks   []mark
	// HasVoid is set if a column has no lookups.
	HasVoid bool
}

type chart struct {
	Title string
	// Scale has the values at its top, its middle and its foot.
	Scale  [3]string
	Series []series
}

type series struct {
	Name, Class string
	// Path is an SVG path, of bars if Filled is set and otherwise of a line.
	Path   string
	Filled bool
	value  func(*column) float64
}

type mark struct {
	entry
	Left, Width float64
	When        string
}

// A column is the lookups that began in one step of the axis.
type column struct {
	Left, Width float64
	// Since and Until are its ends in a URL, and Reading is its values in words.
	Since, Until, Reading string
	Void                  bool

	span                           timespan.Span
	all, notFound, failed, delayed float64
	latencies                      tally.Latencies
}

func (c *column) perSecond(n float64) float64 { return n / c.span.Duration().Seconds() }

func (c *column) quantile(q float64) float64 {
	if latency, ok := c.latencies.Quantile(q); ok {
		return latency.Seconds()
	}
	return math.NaN()
}

// points returns the counts over time. Those of a node or a server are the ledgers', in which steps stand for lookups.
func (c *content) points() (points []snapshot.Point, unit string) {
	if !c.focused() {
		return c.Set.Detail.Points, "lookup"
	}
	for _, f := range c.Diagnosis.Account.Flows(c.focus()) {
		points = append(points, snapshot.Point{Span: f.Span, Outcomes: [analyze.Unknown + 1]uint64{f.Steps}, Failed: f.Failed, Delayed: f.Delayed})
	}
	return points, "step"
}

func (c *content) newCharts(marked []entry) *charts {
	points, unit := c.points()
	whole := timespan.Of(time.Time(c.Report.Period.Start), time.Time(c.Report.Period.End))
	// An agent's totals can be older than the day for which it has points.
	if c.Set.Hub == nil && c.Set.Recent != c.Set.Total {
		whole.First = max(whole.First, whole.Last.Add(-snapshot.Retention))
	}
	if len(points) == 0 || whole.Duration() <= 0 {
		return nil
	}
	a := axis{whole}
	var finest time.Duration
	if !c.focused() && slices.ContainsFunc(c.Set.Nodes, func(n *snapshot.Node) bool { return n.Live }) {
		finest = 10 * time.Second // an agent's narrowest bucket
	}
	all := &charts{Columns: spread(points, a, finest), Ticks: a.ticks()}
	for i := range all.Columns {
		all.Columns[i].describe(c.Report.Period, unit)
		all.HasVoid = all.HasVoid || all.Columns[i].Void
	}

	number := func(v float64) string { return strconv.FormatFloat(v, 'f', -1, 32) }
	total := []series{{Name: "all", Class: "main", value: func(c *column) float64 { return c.perSecond(c.all) }}}
	if !c.focused() {
		total = append(total, series{Name: "not found", Class: "info", value: func(c *column) float64 { return c.perSecond(c.notFound) }})
	}
	all.add("Lookups a second with errors or delays", number,
		series{Name: "waited a second or more, or hang", Class: "warning", Filled: true, value: func(c *column) float64 { return c.perSecond(c.failed + c.delayed) }},
		series{Name: "ended in errors or timeouts", Class: "critical", Filled: true, value: func(c *column) float64 { return c.perSecond(c.failed) }})
	all.add(phrase.Upper(unit)+"s a second", number, total...)
	if !c.focused() {
		all.add("Duration of a lookup", func(s float64) string { return strings.Replace(phrase.Seconds(s), ".0", "", 1) },
			series{Name: "99th percentile", Class: "accent", value: func(c *column) float64 { return c.quantile(0.99) }},
			series{Name: "median", Class: "main", value: func(c *column) float64 { return c.quantile(0.5) }})
	}

	const narrowest = 0.6
	for _, e := range marked {
		m := mark{entry: e, Left: min(a.position(timespan.InstantOf(time.Time(e.FirstSeen))), 100-narrowest)}
		right := a.position(timespan.InstantOf(time.Time(e.LastSeen)))
		if m.When = c.Report.Period.Clock(e.FirstSeen) + " to " + c.Report.Period.Clock(e.LastSeen) + ", over"; e.Active {
			right, m.When = 100, "since "+c.Report.Period.Clock(e.FirstSeen)+", still going on"
		}
		m.Width = max(narrowest, round(right-m.Left))
		all.Marks = append(all.Marks, m)
	}
	return all
}

// spread shares each point's lookups among the columns that it touches, which are no narrower than finest.
func spread(points []snapshot.Point, a axis, finest time.Duration) (all []column) {
	// A column needs a few lookups, or the chart shows only when each happened to be made.
	const fewest, most, perColumn = 16, 150, 8
	var lookups uint64
	for _, p := range points {
		for _, n := range p.Outcomes {
			lookups += n
		}
	}
	edges := slices.Concat([]timespan.Instant{a.First}, a.multiples(max(finest, a.step(int(min(max(lookups/perColumn, fewest), most))))), []timespan.Instant{a.Last})
	// The rate in a sliver at either end would be mostly chance.
	if n := len(edges); n > 4 && edges[n-1]-edges[n-2] < (edges[2]-edges[1])/2 {
		edges = slices.Delete(edges, n-2, n-1)
	}
	if len(edges) > 4 && edges[1]-edges[0] < (edges[2]-edges[1])/2 {
		edges = slices.Delete(edges, 1, 2)
	}
	edges = slices.Compact(edges)
	for i := 1; i < len(edges); i++ {
		left := a.position(edges[i-1])
		all = append(all, column{span: timespan.Span{First: edges[i-1], Last: edges[i]}, Left: left, Width: round(a.position(edges[i]) - left)})
	}
	for _, p := range points {
		within := p.Clip(a.Span)
		first, _ := slices.BinarySearch(edges[1:len(edges)-1], within.First+1)
		for i := first; i < len(all) && !within.IsZero() && (i == first || all[i].span.First < within.Last); i++ {
			c, share := &all[i], within.ShareIn(all[i].span)
			for _, n := range p.Outcomes {
				c.all += share * float64(n)
			}
			c.notFound += share * float64(p.Outcomes[analyze.NotFound])
			c.failed, c.delayed = c.failed+share*float64(p.Failed), c.delayed+share*float64(p.Delayed)
			c.latencies.Merge(&p.Latencies)
		}
	}
	return all
}

func (c *column) describe(period report.Period, unit string) {
	first, last := c.span.First.Time(), c.span.Last.Time()
	c.Since, c.Until, c.Void = stamp(first), stamp(last.Add(time.Second-1)), c.all == 0
	c.Reading = fmt.Sprintf("%s, for %s: ", period.Clock(report.Time(first)), phrase.Duration(c.span.Duration()))
	count := func(n float64) string { return phrase.Number(uint64(math.Round(n))) }
	if c.Void {
		c.Reading += "no " + unit + "s were seen"
		return
	}
	c.Reading += fmt.Sprintf("%s, %s failed, %s slow or hanging", phrase.Count(uint64(math.Round(c.all)), unit), count(c.failed), count(c.delayed))
	if p99 := c.quantile(0.99); !math.IsNaN(p99) {
		c.Reading += fmt.Sprintf(", %s not found; median %s, p99 %s", count(c.notFound), phrase.Seconds(c.quantile(0.5)), phrase.Seconds(p99))
	}
}

// add draws a chart. A column without lookups has no value, which is not the same as zero.
func (all *charts) add(title string, format func(float64) string, lines ...series) {
	var highest float64
	for _, l := range lines {
		for i := range all.Columns {
			if value := l.value(&all.Columns[i]); value > highest {
				highest = value
			}
		}
	}
	top := roundUp(highest)
	for i, l := range lines {
		var path strings.Builder
		joined := false
		for j := range all.Columns {
			c := &all.Columns[j]
			value := l.value(c)
			switch y := 100 - 100*value/top; {
			case c.Void || math.IsNaN(value) || l.Filled && value == 0:
				joined = false
			case l.Filled:
				fmt.Fprintf(&path, "M%g 100V%.1fh%gV100Z", c.Left, min(y, 98), c.Width) // the least harm still shows
			default:
				fmt.Fprintf(&path, "%s%g %.1fh%g", phrase.Either(joined, "L", "M"), c.Left, y, c.Width)
				joined = true
			}
		}
		lines[i].Path = path.String()
	}
	all.Charts = append(all.Charts, chart{title, [3]string{format(top), format(top / 2), "0"}, lines})
}

// roundUp returns the next number whose half is round too.
func roundUp(v float64) float64 {
	if v <= 0 {
		return 1
	}
	power := math.Pow(10, math.Floor(math.Log10(v)))
	factors := []float64{1, 2, 4, 6, 10}
	return power * factors[max(0, slices.IndexFunc(factors, func(f float64) bool { return f*power >= v }))]
}
