package snapshot

import (
	"errors"
	"strings"
	"time"
)

// A Bound is one end of a window as the user wrote it.
type Bound struct {
	text string
	// One of these is set, if text is.
	ago   time.Duration
	at    time.Time
	clock *time.Time
}

// Parse reads a duration back from the present, an RFC 3339 time, or a local time of day.
func (b *Bound) Parse(text string) error {
	*b = Bound{text: text}
	text = strings.TrimSpace(text)
	if ago, err := ParseDuration(text); err == nil {
		if b.ago = ago; ago < 0 {
			return errors.New("a duration counts back from now, and cannot be negative")
		}
		return nil
	}
	// RFC 3339 allows a space for the T, and either case.
	if at, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1)); err == nil {
		b.at = at
		return nil
	}
	for _, layout := range []string{"15:04", "15:04:05"} {
		if clock, err := time.Parse(layout, text); err == nil {
			b.clock = &clock
			return nil
		}
	}
	return errors.New("give a duration like 30m or 7d, a time of day like 03:00, or a time like 2026-01-05T03:00:00Z")
}

// Bounds are the two ends of a window.
type Bounds struct{ Since, Until Bound }

// IsZero reports whether neither was given.
func (b *Bounds) IsZero() bool { return b.Since.text == "" && b.Until.text == "" }

// EndsEarly reports whether an end was given.
func (b *Bounds) EndsEarly() bool { return b.Until.text != "" }

// NeedPresent reports whether the window depends on when the present is.
func (b *Bounds) NeedPresent() bool {
	return b.Since.text != "" && b.Since.at.IsZero() || b.Until.text != "" && b.Until.at.IsZero()
}

// OnlyDurations reports whether the window is counted back from the present, and so is on any clock.
func (b *Bounds) OnlyDurations() bool {
	return b.Since.at.IsZero() && b.Since.clock == nil && b.Until.at.IsZero() && b.Until.clock == nil
}

// Window returns the window, given the present. A time of day is the latest such that
// has passed, but as the end of a window that has a start, the first after that.
func (b *Bounds) Window(present time.Time) (Window, error) {
	w := Window{b.Since.resolve(present), b.Until.resolve(present)}
	if b.Until.clock != nil && !w.Since.IsZero() {
		w.Until = b.Until.resolve(w.Since).AddDate(0, 0, 1)
	}
	if !w.Until.IsZero() && !w.Until.After(w.Since) {
		return w, errors.New("--until has to be later than --since")
	}
	return w, nil
}

func (b *Bound) resolve(present time.Time) time.Time {
	switch {
	case b.text == "", !b.at.IsZero():
		return b.at
	case b.clock == nil:
		return present.Add(-b.ago)
	}
	year, month, day := present.Local().Date()
	at := time.Date(year, month, day, b.clock.Hour(), b.clock.Minute(), b.clock.Second(), b.clock.Nanosecond(), time.Local)
	if at.After(present) {
		return at.AddDate(0, 0, -1)
	}
	return at
}
