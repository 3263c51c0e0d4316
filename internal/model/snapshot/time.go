package snapshot

import "time"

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
