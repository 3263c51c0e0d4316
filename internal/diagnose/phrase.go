package diagnose

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/summary"
)

func listNames(names []*summary.Name) string {
	var items []string
	seen := map[string]bool{}
	for _, n := range names {
		if !seen[n.Name] {
			items, seen[n.Name] = append(items, n.Name), true
		}
	}
	return phrase.List(items)
}

func sortedSet(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}
