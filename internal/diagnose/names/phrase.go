package names

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

func listNames(names []*tally.Name) string {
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
