package report

import (
	"fmt"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A Survey is what a list of callers or of names rests on.
type Survey struct {
	Period   Period   `json:"period"`
	Coverage Coverage `json:"coverage"`
	// presentOnly is as in [snapshot.Set].
	presentOnly bool
}

func newSurvey(set *snapshot.Set, holes []string) Survey {
	s := Survey{Period{Time(set.Total.Start), Time(set.Total.End)}, Coverage{Complete: len(holes) == 0, Holes: orEmpty(holes)}, set.PresentOnly}
	for _, node := range set.Nodes {
		if !node.Start.IsZero() {
			s.Coverage.Nodes++
		}
	}
	s.Coverage.ObservedSeconds = coverage.Unbroken(set).Seconds() // a client can be on any node
	return s
}

// gappy returns the length of the period before its unbroken end, or zero if that is no more than agents start apart.
func (s *Survey) gappy() time.Duration {
	before := s.Period.Duration() - time.Duration(s.Coverage.ObservedSeconds*float64(time.Second))
	if before <= snapshot.WindowSlack {
		return 0
	}
	return before
}

// Notes says how far the list can be trusted.
func (s *Survey) Notes() (notes []Note) {
	if end := time.Time(s.Period.End); !end.IsZero() {
		seen := fmt.Sprintf("%s up to %s, on %s", phrase.Seconds(s.Coverage.ObservedSeconds),
			end.Local().Format("2006-01-02 15:04:05 MST"), phrase.Count(s.Coverage.Nodes, "node"))
		if before := s.gappy(); before > 0 {
			seen += ", and with gaps the " + phrase.Duration(before) + " before that"
		}
		notes = append(notes, Note{"Seen", seen, false})
	}
	for _, hole := range s.Coverage.Holes {
		notes = append(notes, Note{"Not seen", hole, true})
	}
	return append(notes, Note{"Mind", "A client that holds a connection or knows an address makes no lookup, and a nightly job may not have run yet.", false})
}
