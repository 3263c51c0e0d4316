package report

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A Total is all workloads together, before and after.
type Total struct {
	Before Traffic `json:"before"`
	After  Traffic `json:"after"`
	// Forecast is what the baseline gives for today's lookups, under the ndots that each workload has now. It is nil unless one was lowered.
	Forecast *Traffic `json:"forecast" jsonschema:"nullable"`
}

// Traffic is what some workloads send.
type Traffic struct {
	QueriesPerSecond float64 `json:"queries_per_second"`
	LookupsPerSecond float64 `json:"lookups_per_second"`
}

// add takes a workload's rates, which may be nil.
func (l *Traffic) add(r *Rates) {
	if r != nil {
		l.QueriesPerSecond += r.QueriesPerLookup * r.LookupsPerSecond
		l.LookupsPerSecond += r.LookupsPerSecond
	}
}

func (l *Traffic) perLookup() float64 { return l.QueriesPerSecond / max(l.LookupsPerSecond, 1e-9) }

func newTotal(shifts []Shift) (t Total) {
	var forecast Traffic
	for _, s := range shifts {
		t.Before.add(s.Before)
		t.After.add(s.After)
		if s.Forecast == nil {
			forecast.add(s.After) // nothing was said of it, so it cannot differ
			continue
		}
		forecast.add(&Rates{QueriesPerLookup: *s.Forecast, LookupsPerSecond: s.After.LookupsPerSecond})
		t.Forecast = &forecast
	}
	return t
}

func (c *Comparison) totalNote() Note {
	t, forecast, failing := &c.Total, "", "No name newly fails."
	if t.Forecast != nil {
		forecast = fmt.Sprintf(", where %s were forecast", Rate(t.Forecast.QueriesPerSecond).Text)
	}
	var names []string
	for _, n := range c.NewlyFailing {
		names = append(names, n.Name+" in "+n.Workload.String())
	}
	if names != nil {
		failing = "Newly failing: " + phrase.List(names) + "."
	}
	return Note{"Total", fmt.Sprintf("%s → %s queries a second%s; %.1f → %.1f for a lookup. %s",
		Rate(t.Before.QueriesPerSecond).Text, Rate(t.After.QueriesPerSecond).Text, forecast, t.Before.perLookup(), t.After.perLookup(), failing), true}
}
