package html

import (
	"math"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// An axis is a span of time, across the page. Positions on it are in percent.
type axis struct{ timespan.Span }

type tick struct {
	Left  float64
	Label string
}

const day = 24 * time.Hour

// steps are those that people count time in.
var steps = []time.Duration{
	time.Second / 8, time.Second / 4, time.Second / 2, time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 6 * time.Hour, 12 * time.Hour,
}

func round(percent float64) float64 { return math.Round(100*percent) / 100 }

func (a axis) position(at timespan.Instant) float64 {
	return round(min(max(100*float64(at-a.First)/float64(a.Last-a.First), 0), 100))
}

// step returns the least that cuts the axis into so many parts at most.
func (a axis) step(parts int) time.Duration {
	least := a.Duration() / time.Duration(parts)
	for _, step := range steps {
		if step >= least {
			return step
		}
	}
	return (least + day - 1).Truncate(day)
}

// multiples returns the times within the axis that are round on the local clock.
func (a axis) multiples(step time.Duration) (all []timespan.Instant) {
	_, seconds := a.First.Time().Local().Zone()
	offset := time.Duration(seconds) * time.Second
	for at := a.First.Time().Add(offset).Truncate(step).Add(step - offset); at.Before(a.Last.Time()); at = at.Add(step) {
		all = append(all, timespan.InstantOf(at))
	}
	return all
}

func (a axis) ticks() (ticks []tick) {
	const most = 8 // a phone shows every other one
	step, layout := max(time.Second, a.step(most)), time.TimeOnly
	switch {
	case step >= day:
		layout = "Jan 2"
	case a.Duration() > day+2*time.Hour:
		layout = "Mon 15:04"
	case step >= time.Minute:
		layout = "15:04"
	}
	for _, at := range a.multiples(step) {
		ticks = append(ticks, tick{a.position(at), at.Time().Local().Format(layout)})
	}
	if ticks == nil {
		return []tick{{0, a.First.Time().Local().Format(time.TimeOnly)}}
	}
	return ticks
}
