package store

import (
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
)

const (
	maxMeasurements = 4
	// measurementAfterlife is how long a measurement that has ended waits to be fetched.
	measurementAfterlife = 10 * time.Minute
)

type measurement struct {
	snapshot.Window
	tenant string
}

// Measure prepares for a question about a window that begins now, so that the answer is about exactly that.
//
// Each cuts the buckets that everyone shares. So a tenant has one at a time, no more often than buckets begin anyway, and
// displaces only tenants'. Without it, her answer covers whole buckets, and says so.
func (s *Store) Measure(w snapshot.Window, tenant string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	yields := func(m measurement) bool { return tenant == "" || m.tenant != "" }
	own := slices.IndexFunc(s.measurements, func(m measurement) bool { return tenant != "" && m.tenant == tenant })
	switch oldest := slices.IndexFunc(s.measurements, yields); {
	case own >= 0 && w.Since.Sub(s.measurements[own].Since) < tallyTiers[0].width:
		return
	case own >= 0:
		s.measurements = slices.Delete(s.measurements, own, own+1)
	case len(s.measurements) < maxMeasurements:
	case oldest < 0 || tenant != "" && w.Since.Sub(s.measurements[oldest].Since) < tallyTiers[0].width:
		return
	default:
		s.measurements = slices.Delete(s.measurements, oldest, oldest+1) // its client has most likely gone
	}
	s.measurements = append(s.measurements, measurement{w, tenant})
	s.post()
	s.recut()
}

func (s *Store) recut() {
	s.tallies.cuts = nil
	for _, w := range s.measurements {
		for _, at := range []time.Time{w.Since, w.Until} {
			s.tallies.cut(at)
		}
	}
	if s.journal != nil {
		s.journal.fresh.cuts = s.tallies.cuts
	}
}
