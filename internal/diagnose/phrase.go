package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/summary"
)

// count returns a number with its noun: "1 query", "2 queries".
func count[N uint64 | int](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "y"):
		noun = noun[:len(noun)-1] + "ies"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// list names the first few items: "a, b, c and 4 more".
func list(items []string) string {
	const shown = 3
	switch n := len(items); {
	case n > shown:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), n-shown)
	case n > 1:
		return strings.Join(items[:n-1], ", ") + " and " + items[n-1]
	}
	return strings.Join(items, "")
}

func listNames(names []*summary.Name) string {
	var items []string
	seen := map[string]bool{}
	for _, n := range names {
		if !seen[n.Name] {
			items, seen[n.Name] = append(items, n.Name), true
		}
	}
	return list(items)
}

func sortedSet(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}

func span(d time.Duration) string {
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
