// Package phrase puts numbers and lists into sentences.
package phrase

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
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
	return Number(uint64(n)) + " " + noun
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

// Span writes a duration that someone chose, without the units that are zero: 24h, and not 24h0m0s.
func Span(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Percent returns the share of a whole, as "12%". It is never 0% or 100% unless that is exact.
func Percent[N uint64 | float64 | time.Duration](part, whole N) string {
	share := 100 * float64(part) / max(float64(whole), 1e-9)
	if part > 0 && part < whole {
		share = min(max(share, 1), 99)
	}
	return fmt.Sprintf("%.0f%%", share)
}

// Clock returns a local time within a period, with its date if the period has more than one.
func Clock(t, start, end time.Time) string {
	if start.Local().Format(time.DateOnly) == end.Local().Format(time.DateOnly) {
		return t.Local().Format(time.TimeOnly)
	}
	return t.Local().Format(time.DateTime)
}

// Shorten takes the middle out of a text that has more characters than limit.
func Shorten(text string, limit int) string {
	runes := []rune(text)
	if len(runes) <= limit {
		return text
	}
	return string(runes[:limit/2]) + "…" + string(runes[len(runes)-(limit-1)/2:])
}

// Number writes thousands apart.
func Number(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Seconds writes a time for a table, in which like values should have like lengths.
func Seconds(s float64) string {
	switch {
	case s >= 60:
		return time.Duration(s * float64(time.Second)).Round(time.Second).String()
	case s >= 1:
		return fmt.Sprintf("%.1fs", s)
	case s >= 0.1:
		return fmt.Sprintf("%.0fms", s*1000)
	}
	return fmt.Sprintf("%.1fms", s*1000)
}

// Upper makes a clause the beginning of a sentence.
func Upper(clause string) string {
	if clause == "" {
		return ""
	}
	return strings.ToUpper(clause[:1]) + clause[1:]
}

var plainWord = regexp.MustCompile(`^[\w./=:,@%+-]+$`)

// Command joins words so that a POSIX shell reads each as it is.
func Command(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Progress says how much of some work is done, of a total that is zero if unknown.
func Progress(what string, done, total int64, unit string) string {
	amount := Number(uint64(done))
	if total > 0 {
		amount += " of " + Number(uint64(total))
	}
	return what + ": " + amount + " " + unit
}

// Either chooses between two wordings.
func Either(is bool, yes, no string) string {
	if is {
		return yes
	}
	return no
}
