package snapshot

import (
	"errors"
	"math"
	"strings"
	"time"
)

var errDuration = errors.New("give a duration like 30s, 5m, 2h or 7d")

// ParseDuration is [time.ParseDuration] in either case, and with days of 24 hours, which come first.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	asHours, daysErr := time.ParseDuration(days + "h")
	d, err := time.ParseDuration(rest)
	// Half of what fits, so that the sum does.
	const maxDays = math.MaxInt64 / 2 / 24
	if daysErr != nil || err != nil || strings.ContainsAny(days, "hmsun") || hasDays && (d < 0 || d > 24*maxDays || asHours.Abs() > maxDays) {
		return 0, errDuration
	}
	if asHours < 0 {
		d = -d
	}
	return 24*asHours + d, nil
}
