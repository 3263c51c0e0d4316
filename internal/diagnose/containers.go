package diagnose

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// containersOf returns those that made a finding's lookups, so that a sidecar's habits are not put down to the application.
func containersOf(f *finding.Finding, tallies *tally.Summary) (names []string) {
	add := func(all tally.Containers, shows func(tally.Container) bool) {
		for _, c := range all {
			if shows(c) {
				names = append(names, c.Name)
			}
		}
	}
	for _, ref := range f.Affected {
		switch w := tallies.Workload(ref); {
		case w == nil || w.Containers == nil:
		case f.ID == "search-amplification":
			const share = 10 // one that wastes less than a tenth is not worth a look
			add(w.Containers, func(c tally.Container) bool { return c.Wasted*share >= w.Wasted })
		case f.Name != "":
			rows := slices.DeleteFunc(slices.Clone(w.Names), func(n *tally.Name) bool { return n.Name != f.Name && !slices.Contains(f.MoreNames, n.Name) })
			// A name may fail in one container, and resolve in another.
			failing := !f.OnlyCosts && slices.ContainsFunc(rows, func(n *tally.Name) bool { return n.Outcome != analyze.Resolved })
			for _, n := range rows {
				add(n.Containers, func(tally.Container) bool { return !failing || n.Outcome != analyze.Resolved })
			}
		case f.Hurt > 0:
			add(w.Containers, func(c tally.Container) bool { return c.Troubled > 0 })
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
