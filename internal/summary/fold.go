package summary

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// OtherName stands for names beyond a cap. Parentheses in a real name are escaped.
const OtherName = "(other)"

// Domain returns the registered domain of a name, such as example.co.uk, or "" if it has none.
// For a reverse name, that is taken to be its IPv4 /16 or IPv6 /8.
func Domain(name string) string {
	if strings.HasSuffix(name, ".in-addr.arpa") || strings.HasSuffix(name, ".ip6.arpa") {
		labels := strings.Split(name, ".")
		return strings.Join(labels[max(0, len(labels)-4):], ".")
	}
	domain, _ := publicsuffix.EffectiveTLDPlusOne(name)
	return domain
}

// prune keeps the names within their budget. Every workload may keep an equal
// share, and what one does not need goes to the others, so a flood of names
// costs only the workload that sent it.
func (s *Summary) prune() {
	if s.names <= s.limits.Names+len(s.Workloads)*minNames {
		return
	}
	bySize := slices.SortedFunc(slices.Values(s.Workloads), func(a, b *Workload) int { return cmp.Compare(len(a.Names), len(b.Names)) })
	room := s.limits.Names / 2 // so that pruning is rare
	s.names = 0
	for i, w := range bySize {
		evicted := w.fold(max(room/(len(bySize)-i), minNames/2))
		s.Capture.EvictedNames += evicted
		room, s.names = room-len(w.Names), s.names+len(w.Names)
	}
}

// minNames is the room that each workload has besides the budget: twice the rows that (other) can take.
const minNames = 2 * 2 * (int(analyze.Unknown) + 1)

// fold reduces the workload to about limit names, and returns how many it
// evicted. The rarest go into their domain, and the rarest domains into (other).
func (w *Workload) fold(limit int) (evicted uint64) {
	if len(w.Names) <= limit {
		return 0
	}
	pass := func(keep int, into func(*Name) string) {
		if len(w.Names) <= keep {
			return
		}
		slices.SortFunc(w.Names, func(a, b *Name) int {
			return cmp.Or(cmp.Compare(b.Lookups, a.Lookups), cmp.Compare(b.Queries, a.Queries))
		})
		rest := slices.Clone(w.Names[keep:])
		w.Names = slices.Delete(w.Names, keep, len(w.Names))
		for _, n := range rest {
			delete(w.names, n.key())
		}
		for _, n := range rest {
			if !n.Folded {
				evicted++
			}
			folded := w.name(nameKey{into(n), n.Outcome, n.Partial})
			folded.merge(n)
			folded.Folded = true
		}
	}
	pass(limit*3/4, func(n *Name) string {
		if n.Folded {
			return n.Name
		}
		if domain := Domain(n.Name); domain != "" {
			return "*." + domain
		}
		return OtherName
	})
	pass(limit, func(*Name) string { return OtherName })
	w.Evicted += evicted
	return evicted
}
