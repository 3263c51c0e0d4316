package tally

import (
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Waits divide the time for which lookups waited on DNS, by the kind of step.
type Waits struct {
	// Inside is for the cluster's own names, and Outside for those that it has to forward.
	Inside, Outside Wait `json:",omitzero"`
	// Lost is for the steps in which a query timed out.
	Lost time.Duration `json:",omitempty"`
}

// A Wait is the time that some steps took together.
type Wait struct {
	Steps uint64
	Time  time.Duration
}

// Total returns the whole time.
func (w *Waits) Total() time.Duration { return w.Inside.Time + w.Outside.Time + w.Lost }

func (w *Waits) add(l *analyze.Lookup) {
	_, domain := l.Settings.ClusterDomain()
	for i := range l.Steps {
		step := &l.Steps[i]
		switch waited := step.Waited(); {
		case waited >= minTimeout && hasResult(step, analyze.Timeout):
			w.Lost += waited
		case IsExternal(step.Name, domain):
			w.Outside.add(Wait{1, waited})
		default:
			w.Inside.add(Wait{1, waited})
		}
	}
}

// minTimeout is below the shortest that any client has.
const minTimeout = 200 * time.Millisecond

func hasResult(step *analyze.Step, result analyze.Result) bool {
	return slices.ContainsFunc(step.Queries, func(q analyze.Query) bool { return q.Result == result })
}

func (w *Wait) add(o Wait) { w.Steps, w.Time = w.Steps+o.Steps, w.Time+o.Time }

func (w *Waits) merge(o *Waits) {
	w.Inside.add(o.Inside)
	w.Outside.add(o.Outside)
	w.Lost += o.Lost
}
