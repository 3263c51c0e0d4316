package snapshot

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Detail is what a report needs only for its pictures.
type Detail struct {
	// Points may overlap, and differ in length.
	Points  []Point
	Samples []Lookup
}

// A Point is the lookups that began in some time.
type Point struct {
	timespan.Span
	Outcomes [analyze.Unknown + 1]uint64
	// Failed and Delayed are as in [tally.Workload], and so is Latencies.
	Failed, Delayed uint64
	Latencies       tally.Latencies
}

// Add takes the counts of a workload.
func (p *Point) Add(w *tally.Workload) {
	p.Merge(&Point{Outcomes: w.Outcomes, Failed: w.Failed, Delayed: w.Delayed, Latencies: w.Latencies})
}

// Merge takes those of another point.
func (p *Point) Merge(o *Point) {
	for outcome, n := range o.Outcomes {
		p.Outcomes[outcome] += n
	}
	p.Failed, p.Delayed = p.Failed+o.Failed, p.Delayed+o.Delayed
	p.Latencies.Merge(&o.Latencies)
}

// AddLookup counts one.
func (p *Point) AddLookup(l *analyze.Lookup) {
	p.Outcomes[l.Outcome]++
	hurt := tally.Hurt(l)
	if l.Outcome != analyze.Unknown && !l.Partial || hurt {
		p.Latencies.Observe(l.Duration)
	}
	if hurt && l.Outcome == analyze.Failed {
		p.Failed++
	} else if hurt {
		p.Delayed++
	}
}

// Troubled reports whether a lookup failed, was slow, or lost a query.
func Troubled(l *analyze.Lookup) bool {
	refused := func(q analyze.Query) bool { return q.Result == analyze.Refused }
	return l.Outcome == analyze.Failed || slices.ContainsFunc(l.Steps, func(s analyze.Step) bool {
		return ledger.IsLate(s.Waited(), tally.IsExternal(s.Name, "")) || slices.ContainsFunc(s.Queries, refused)
	})
}

// merge keeps a cluster's worth of samples from growing with its nodes.
func (d *Detail) merge(o *Detail) {
	const maxMerged = 32 * maxSamples
	d.Points = append(d.Points, o.Points...)
	d.Samples = append(d.Samples, o.Samples[:min(len(o.Samples), maxMerged-len(d.Samples))]...)
}

func (d *Detail) valid() bool {
	return !slices.ContainsFunc(d.Samples, func(l Lookup) bool { return !l.Valid() })
}
