package snapshot

import "time"

// An Instant is a time in microseconds since the Unix epoch, or zero for none.
// A timeline has thousands, and a [time.Time] is three times the size.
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

// A Span is the first and the last of some events. The zero value has none.
type Span struct{ First, Last Instant }

// SpanOf returns the span between two times.
func SpanOf(first, last time.Time) Span { return Span{InstantOf(first), InstantOf(last)} }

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

// wholeSeconds returns the shortest span of whole seconds that holds this one.
func (s Span) wholeSeconds() Span {
	const second = Instant(time.Second / time.Microsecond)
	return Span{s.First / second * second, (s.Last + second - 1) / second * second}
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

// A Window is the period that a question is about. A zero time leaves that end open.
type Window struct {
	Since, Until time.Time `json:",omitzero"`
}

// IsZero reports whether the window is all of time.
func (w Window) IsZero() bool { return w.Since.IsZero() && w.Until.IsZero() }

// Contains reports whether a time is in the window.
func (w Window) Contains(t time.Time) bool {
	return !t.Before(w.Since) && (w.Until.IsZero() || t.Before(w.Until))
}

// Overlaps reports whether any time from start to before end is in the window.
func (w Window) Overlaps(start, end time.Time) bool {
	return end.After(w.Since) && (w.Until.IsZero() || start.Before(w.Until))
}

// Clip returns the part of the window that lies between two times. It ends before it begins if there is none.
func (w Window) Clip(start, end time.Time) Window {
	if w.Since.Before(start) {
		w.Since = start
	}
	if w.Until.IsZero() || w.Until.After(end) {
		w.Until = end
	}
	return w
}

// Time is written in UTC to the microsecond, or as null if it is zero.
type Time time.Time

// MarshalJSON is part of [encoding/json.Marshaler].
func (t Time) MarshalJSON() ([]byte, error) {
	if time.Time(t).IsZero() {
		return []byte("null"), nil
	}
	return time.Time(t).UTC().AppendFormat(nil, `"2006-01-02T15:04:05.000000Z"`), nil
}

// UnmarshalJSON is part of [encoding/json.Unmarshaler].
func (t *Time) UnmarshalJSON(data []byte) error { return (*time.Time)(t).UnmarshalJSON(data) }

// Equal reports whether both are the same instant.
func (t Time) Equal(o Time) bool { return time.Time(t).Equal(time.Time(o)) }
