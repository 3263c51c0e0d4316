package tally

import (
	"slices"
	"time"
)

// Shift puts a summary on a clock that is some time ahead.
func (s *Summary) Shift(d time.Duration) {
	shift := func(times ...*time.Time) {
		for _, t := range times {
			if !t.IsZero() {
				*t = t.Add(d)
			}
		}
	}
	shift(&s.Start, &s.End)
	for _, server := range slices.Concat(s.Servers, s.Upstreams) {
		shift(&server.Last)
	}
	for _, l := range s.Loads {
		l.Span = l.Shift(d)
		for i := range l.Seconds {
			l.Seconds[i].At += int64(d / time.Second)
		}
	}
	for _, w := range s.Workloads {
		shift(&w.Since, &w.Last)
		for sign, seen := range w.Seen {
			if seen[1] != 0 {
				w.Seen[sign] = [2]int64{seen[0] + d.Microseconds(), seen[1] + d.Microseconds()}
			}
		}
		for _, n := range w.Names {
			if shift(&n.First, &n.Last, &n.LastWasted); n.LastPlain != 0 {
				n.LastPlain = n.LastPlain.Add(d)
			}
			for i := range n.Mixed {
				n.Mixed[i].Last = n.Mixed[i].Last.Add(d)
			}
		}
	}
}
