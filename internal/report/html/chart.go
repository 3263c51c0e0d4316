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

// columns is how many steps a chart has at most. Positions are in percent.
const columns = 120

// charts share one axis of time, on which the findings are marked.
type charts struct {
	Charts []chart
	Marks  []mark
	Times  [3]string
}

type chart struct {
	Title, Top string
	Lines      []line
}

type line struct {
	Name, Class string
	values      []float64
	// Path is an SVG path.
	Path string
}

type mark struct {
	entry
	Left, Width float64
}

// A column is the lookups in one step of a chart.
type column struct {
	outcomes  [analyze.Unknown + 1]float64
	latencies tally.Latencies
}

func newCharts(points []snapshot.Point, period report.Period, marked []entry) *charts {
	if len(points) == 0 {
		return nil
	}
	// An agent's counts can be older than its points.
	whole := timespan.Of(time.Time(period.Start), time.Time(period.End))
	if earliest := slices.MinFunc(points, func(a, b snapshot.Point) int { return int(a.First - b.First) }); earliest.First > whole.First {
		whole.First = earliest.First
	}
	if whole.Duration() <= 0 {
		return nil
	}
	all, step := spread(points, whole)
	perSecond := func(outcomes ...analyze.Outcome) (values []float64) {
		for _, c := range all {
			var n float64
			for _, outcome := range outcomes {
				n += c.outcomes[outcome]
			}
			values = append(values, n/step.Seconds())
		}
		return values
	}
	quantile := func(q float64) (values []float64) {
		for _, c := range all {
			value := math.NaN()
			if latency, ok := c.latencies.Quantile(q); ok {
				value = latency.Seconds()
			}
			values = append(values, value)
		}
		return values
	}
	number := func(v float64) string { return strconv.FormatFloat(v, 'f', -1, 32) }

	c := &charts{Charts: []chart{
		newChart("Lookups a second", number, line{Class: "main", values: perSecond(analyze.Resolved, analyze.NotFound, analyze.Failed, analyze.Unknown)}),
		newChart("Failures a second", number,
			line{Name: "not found", Class: "warning", values: perSecond(analyze.NotFound)},
			line{Name: "errors and timeouts", Class: "critical", values: perSecond(analyze.Failed)}),
		newChart("Duration of a lookup", phrase.Seconds, line{Name: "p99", Class: "warning", values: quantile(0.99)}, line{Name: "median", Class: "main", values: quantile(0.5)}),
	}}
	for i := range c.Times {
		c.Times[i] = period.Clock(report.Time(whole.First.Add(whole.Duration() * time.Duration(i) / 2).Time()))
	}
	position := func(t report.Time) float64 {
		return math.Round(min(max(1000*float64(timespan.InstantOf(time.Time(t))-whole.First)/float64(whole.Last-whole.First), 0), 995)) / 10
	}
	for _, e := range marked {
		c.Marks = append(c.Marks, mark{e, position(e.FirstSeen), max(0.5, math.Round(10*(position(e.LastSeen)-position(e.FirstSeen)))/10)})
	}
	return c
}

// spread shares each point's lookups among the columns that it touches.
func spread(points []snapshot.Point, whole timespan.Span) (all []column, step time.Duration) {
	// A column needs a few lookups, or the chart shows only when each happened to be made.
	const fewest, perColumn = 10, 8
	var lookups uint64
	for _, p := range points {
		for _, n := range p.Outcomes {
			lookups += n
		}
	}
	all = make([]column, min(max(lookups/perColumn, fewest), columns))
	step = max(time.Microsecond, whole.Duration()/time.Duration(len(all)))
	for _, p := range points {
		within := timespan.Span{First: max(p.First, whole.First), Last: min(p.Last, whole.Last)}
		for i := max(0, int(within.First.Sub(whole.First)/step)); i < len(all); i++ {
			start := whole.First.Add(time.Duration(i) * step)
			share := within.ShareIn(timespan.Span{First: start, Last: start.Add(step)})
			if start > within.Last {
				break
			}
			for outcome, n := range p.Outcomes {
				all[i].outcomes[outcome] += share * float64(n)
			}
			if share > 0 {
				all[i].latencies.Merge(&p.Latencies)
			}
		}
	}
	return all, step
}

func newChart(title string, format func(float64) string, lines ...line) chart {
	var highest float64
	for _, l := range lines {
		for _, value := range l.values {
			if value > highest {
				highest = value
			}
		}
	}
	top := roundUp(highest)
	for i, l := range lines {
		var path strings.Builder
		width := 100 / float64(len(l.values))
		for j, value := range l.values {
			if math.IsNaN(value) {
				continue
			}
			move := "L"
			if j == 0 || math.IsNaN(l.values[j-1]) {
				move = "M"
			}
			fmt.Fprintf(&path, "%s%.1f %.1fH%.1f", move, float64(j)*width, 100-100*value/top, float64(j+1)*width)
		}
		lines[i].Path = path.String()
	}
	return chart{title, format(top), lines}
}

// roundUp returns the next of 1, 2 and 5 times a power of ten.
func roundUp(v float64) float64 {
	if v <= 0 {
		return 1
	}
	power := math.Pow(10, math.Floor(math.Log10(v)))
	factors := []float64{1, 2, 5, 10}
	return power * factors[max(0, slices.IndexFunc(factors, func(f float64) bool { return f*power >= v }))]
}
