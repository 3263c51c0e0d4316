// Package timespan has times and spans of time that are small enough to keep by the thousand.
package timespan

import (
	"cmp"
	"math"
	"time"
)

// An Instant is a time in microseconds since the Unix epoch, or zero for none.
// A ledger has thousands, and a [time.Time] is three times the size.
type Instant int64

// InstantOf converts a time.
func InstantOf(t time.Time) Instant {
	if t.IsZero() {
		return 0
	}
	return Instant(t.UnixMicro())
}

// Time converts back.
func (i Instant) Time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(i)).UTC()
}

// Add returns the instant d later.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d.Microseconds()) }

// Sub returns the time from o to i.
func (i Instant) Sub(o Instant) time.Duration { return time.Duration(i-o) * time.Microsecond }

// Second returns the second in which the instant lies, counted as it is.
func (i Instant) Second() int64 { return int64(i) / 1e6 }

// A Span is the first and the last of some events. The zero value has none.
type Span struct{ First, Last Instant }

// Of returns the span between two times.
func Of(first, last time.Time) Span { return Span{InstantOf(first), InstantOf(last)} }

// IsZero reports whether the span has no events.
func (s Span) IsZero() bool { return s == Span{} }

// Duration returns its length.
func (s Span) Duration() time.Duration { return s.Last.Sub(s.First) }

// Union returns the span of the events of both.
func (s Span) Union(o Span) Span {
	switch {
	case s.IsZero():
		return o
	case o.IsZero():
		return s
	}
	return Span{min(s.First, o.First), max(s.Last, o.Last)}
}

// Overlaps reports whether the spans have an instant in common.
func (s Span) Overlaps(o Span) bool {
	return !s.IsZero() && !o.IsZero() && s.First <= o.Last && o.First <= s.Last
}

// Widen returns the span with some slack at both ends.
func (s Span) Widen(slack time.Duration) Span { return Span{s.First.Add(-slack), s.Last.Add(slack)} }

// Shift returns the span on a clock that is some time ahead.
func (s Span) Shift(d time.Duration) Span {
	if s.IsZero() {
		return s
	}
	return Span{s.First.Add(d), s.Last.Add(d)}
}

// Clip returns the part of the span that is within o, or the zero span.
func (s Span) Clip(o Span) Span {
	if !s.Overlaps(o) {
		return Span{}
	}
	return Span{max(s.First, o.First), min(s.Last, o.Last)}
}

// Compare orders spans by their start, and then by their end.
func Compare(a, b Span) int {
	return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Last, b.Last))
}

// ShareIn returns the share of the span's events that fall within o, if they are evenly spread.
func (s Span) ShareIn(o Span) float64 {
	switch {
	case !s.Overlaps(o):
		return 0
	case s.First == s.Last:
		return 1
	}
	return float64(min(s.Last, o.Last)-max(s.First, o.First)) / float64(s.Last-s.First)
}

// Forever is later than any instant that a [time.Duration] can reach from the epoch.
const Forever Instant = math.MaxInt64 / 1000

// All is the span that holds every instant.
var All = Span{1, Forever}
