package store

import (
	"slices"
	"time"
)

// A tier says that buckets up to some age are of some width.
type tier struct {
	age, width time.Duration
	// room is how much a bucket of this tier may hold, in its own unit.
	room int
}

// A bucket is the tallies of a time.
//
// A reader takes buckets under the store's lock, marks them as shared, and reads
// them without it. So a shared bucket is never written to: it is replaced by a copy first.
type bucket[T any] struct {
	start, end time.Time
	tallies    T
	shared     bool
	// sealed is set once it has left the first tier.
	sealed bool
}

// A series is buckets in the order of time, which coarsen with age.
type series[T any] struct {
	tiers   []tier
	buckets []*bucket[T]
	// cuts are times at which buckets have to begin.
	cuts []time.Time
	// merge returns new tallies with the counts of some others, within some room.
	merge func(room int, parts ...T) T
}

// at returns the bucket that holds a time, for writing.
func (s *series[T]) at(t time.Time) *bucket[T] {
	i := len(s.buckets)
	for i > 0 && t.Before(s.buckets[i-1].start) {
		i--
	}
	if i > 0 && t.Before(s.buckets[i-1].end) {
		b := s.buckets[i-1]
		if b.shared {
			b = &bucket[T]{start: b.start, end: b.end, sealed: b.sealed, tallies: s.merge(s.tiers[0].room, b.tallies)}
			s.buckets[i-1] = b
		}
		return b
	}

	width := s.tiers[0].width
	b := &bucket[T]{start: t.Truncate(width), end: t.Truncate(width).Add(width), tallies: s.merge(s.tiers[0].room)}
	limits := slices.Clone(s.cuts)
	if i > 0 {
		limits = append(limits, s.buckets[i-1].end)
	}
	if i < len(s.buckets) {
		limits = append(limits, s.buckets[i].start)
	}
	for _, limit := range limits {
		if limit.After(b.start) && !limit.After(t) {
			b.start = limit
		} else if limit.After(t) && limit.Before(b.end) {
			b.end = limit
		}
	}
	s.buckets = slices.Insert(s.buckets, i, b)
	return b
}

// cut makes sure that a bucket begins at a time that has not been written to yet.
func (s *series[T]) cut(t time.Time) {
	s.cuts = append(s.cuts, t)
	for i, b := range s.buckets {
		if b.start.Before(t) && t.Before(b.end) {
			ended := *b
			ended.end = t
			s.buckets[i] = &ended
		}
	}
}

// tierOf returns the tier for a bucket, and false if it is too old for any.
func (s *series[T]) tierOf(b *bucket[T], now time.Time) (int, bool) {
	i := slices.IndexFunc(s.tiers, func(t tier) bool { return now.Sub(b.end) < t.age })
	return i, i >= 0
}

// coarsen drops the buckets that are too old, and merges neighbours that fall into one of their tier's width.
func (s *series[T]) coarsen(now time.Time) {
	s.buckets = slices.DeleteFunc(s.buckets, func(b *bucket[T]) bool {
		_, kept := s.tierOf(b, now)
		return !kept
	})
	for i := len(s.buckets) - 1; i > 0; i-- {
		earlier, later := s.buckets[i-1], s.buckets[i]
		level, _ := s.tierOf(later, now)
		t := s.tiers[level]
		isCut := func(cut time.Time) bool { return !cut.Before(earlier.end) && !cut.After(later.start) }
		if level > 0 && earlier.start.Truncate(t.width).Equal(later.start.Truncate(t.width)) && !slices.ContainsFunc(s.cuts, isCut) {
			s.join(i, t.room)
		}
	}
}

// growing reports whether a bucket is the latest of its tier, and so the one to which others are being joined.
func (s *series[T]) growing(i int, now time.Time) bool {
	if i+1 == len(s.buckets) {
		return true
	}
	own, _ := s.tierOf(s.buckets[i], now)
	next, _ := s.tierOf(s.buckets[i+1], now)
	return own != next
}

// join merges a bucket with the one before.
func (s *series[T]) join(i, room int) {
	earlier, later := s.buckets[i-1], s.buckets[i]
	s.buckets[i-1] = &bucket[T]{start: earlier.start, end: later.end, sealed: true, tallies: s.merge(room, earlier.tallies, later.tallies)}
	s.buckets = slices.Delete(s.buckets, i, i+1)
}

// share returns all buckets, for reading.
func (s *series[T]) share() []bucket[T] {
	shared := make([]bucket[T], len(s.buckets))
	for i, b := range s.buckets {
		b.shared, shared[i] = true, *b
	}
	return shared
}
