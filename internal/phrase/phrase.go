// Package phrase puts numbers and lists into sentences.
package phrase

import (
	"fmt"
	"strings"
	"time"
)

// Count returns a number with its noun: "1 query", "2 queries".
func Count[N uint64 | int](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "y"):
		noun = noun[:len(noun)-1] + "ies"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// List names the first few items: "a, b, c and 4 more".
func List(items []string) string {
	const shown = 3
	switch n := len(items); {
	case n > shown:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), n-shown)
	case n > 1:
		return strings.Join(items[:n-1], ", ") + " and " + items[n-1]
	}
	return strings.Join(items, "")
}

// Duration rounds to what a reader can use.
func Duration(d time.Duration) string {
	switch {
	case d >= time.Minute:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	default:
		d = d.Round(100 * time.Microsecond)
	}
	return d.String()
}

// Percent returns the share of a whole, as "12%". It is never 0% or 100% unless that is exact.
func Percent[N uint64 | float64 | time.Duration](part, whole N) string {
	share := 100 * float64(part) / max(float64(whole), 1e-9)
	if part > 0 && part < whole {
		share = min(max(share, 1), 99)
	}
	return fmt.Sprintf("%.0f%%", share)
}
