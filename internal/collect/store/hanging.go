package store

import (
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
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

// addHangingPaths adds what has become of their queries so far to a reading's timeline. That copies the slices which it changes.
func (r *frozen) addHangingPaths(cuts []time.Time, now time.Time) {
	if len(r.hanging) == 0 {
		return
	}
	t := newTimeline(liveTimeline)
	t.cuts, t.latest, t.tidied = cuts, snapshot.InstantOf(now), snapshot.InstantOf(now)
	for i := range r.slices {
		t.buckets = append(t.buckets, &r.slices[i])
	}
	for _, l := range r.hanging {
		t.addLookup(l, pods.ClientOf(l))
	}
	r.slices = t.share()
}

// addHanging counts those that began in a question's window. As at the end of a file, their outcome is unknown.
func (r *frozen) addHanging(to *tally.Summary, q *Question) {
	var newest time.Time
	for _, l := range r.hanging {
		newest = maxTime(newest, l.Start)
		if client := pods.ClientOf(l); q.Window.Contains(l.Start) && q.has(client) {
			to.Add(l, client)
			to.Capture.Unanswered += uint64(len(l.FinalStep().Types()))
		}
	}
	if q.Window.Until.IsZero() || q.Window.Until.After(newest) { // the omitted ones are newer still
		to.Capture.EvictedLookups += uint64(r.hangingOmitted)
	}
}
