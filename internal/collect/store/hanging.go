package store

import (
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A lookup is counted when it ends, which in an outage takes up to a minute of timeouts.
// Until then, snapshots include it as it stands, so that the outage shows within seconds.

// MaxHanging bounds those lookups.
const MaxHanging = 512

type lookupKey struct {
	client netip.Addr
	start  int64
}

func keyOfLookup(l *analyze.Lookup) lookupKey { return lookupKey{l.Client, l.Start.UnixNano()} }

// SetHanging replaces the lookups that are waiting for a response, and says how many more there are. It keeps them.
func (s *Store) SetHanging(lookups []*analyze.Lookup, omitted int) {
	hanging := make(map[lookupKey]*analyze.Lookup, len(lookups))
	for _, l := range lookups {
		hanging[keyOfLookup(l)] = l
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hanging, s.hangingOmitted = hanging, omitted
}

// addHanging counts those that began in a question's window. As at the end of a file, their outcome is unknown.
func (r *frozen) addHanging(to *tally.Summary, q *Question) {
	var newest time.Time
	for _, l := range r.hanging {
		newest = maxTime(newest, l.Start)
		if q.Window.Contains(l.Start) && q.has(pods.ClientOf(l)) {
			addHanging(to, l)
		}
	}
	if q.Window.Until.IsZero() || q.Window.Until.After(newest) { // the omitted ones are newer still
		to.Capture.EvictedLookups += uint64(r.hangingOmitted)
	}
}

func addHanging(to *tally.Summary, l *analyze.Lookup) {
	to.Add(l, pods.ClientOf(l))
	to.Capture.Unanswered += uint64(len(l.FinalStep().Types()))
}
