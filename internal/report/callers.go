package report

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/callers"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// Callers says who looks a name up.
type Callers struct {
	Name string `json:"name"`
	Survey
	Callers []callers.Caller `json:"callers"`
	// Failed lists the attempts that did not resolve.
	Failed []callers.Caller `json:"failed"`
}

// NewCallers answers a query from a set.
func NewCallers(set *snapshot.Set, q callers.Query) *Callers {
	c := &Callers{Survey: newSurvey(set, callers.Holes(set, q)), Name: q.String()}
	c.Callers, c.Failed = callers.Find(set, q)
	return c
}

// Answer is the result in a sentence.
func (c *Callers) Answer() string {
	switch {
	case len(c.Callers) > 0:
		return fmt.Sprintf("%s resolved for %s.", c.Name, phrase.Count(len(c.Callers), "workload"))
	case len(c.Failed) > 0:
		return fmt.Sprintf("%s was tried by %s, and was not seen to resolve.", c.Name, phrase.Count(len(c.Failed), "workload"))
	case !c.Coverage.Complete:
		return fmt.Sprintf("No lookup of %s was seen, but some may have been missed.", c.Name)
	case c.presentOnly:
		return fmt.Sprintf("Nobody looked %s up in the %s that were watched, on the nodes that have an agent now.", c.Name, phrase.Seconds(c.Coverage.ObservedSeconds))
	}
	return fmt.Sprintf("Nobody looked %s up in the %s that were watched.", c.Name, phrase.Seconds(c.Coverage.ObservedSeconds))
}

// Tables returns those that have rows.
func (c *Callers) Tables() (tables []Table) {
	for i, list := range [][]callers.Caller{c.Callers, c.Failed} {
		t := Table{
			Title: []string{"Callers", "Attempts that did not resolve"}[i], Top: len(list),
			Columns: []Column{{"Workload", Targets}, {"Lookups", Numbers}, {"Last seen", Words}, {"Written as", Names}},
		}
		for _, caller := range list {
			written := phrase.List(caller.Spellings)
			if caller.ThroughAlias {
				written += " (an alias)"
			}
			t.add(workloadCell(caller.Workload), count(caller.Lookups), text(c.Period.Clock(caller.LastSeen)), text(written))
		}
		if len(list) > 0 {
			tables = append(tables, t)
		}
	}
	return tables
}
