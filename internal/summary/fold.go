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
		evicted := w.fold(max(room/(len(bySize)-i), minNames/2), &s.folder)
		s.Capture.EvictedNames += evicted
		room, s.names = room-len(w.Names), s.names+len(w.Names)
	}
}

// minNames is the room that each workload has besides the budget: twice the rows that (other) can take.
const minNames = 2 * 2 * (int(analyze.Unknown) + 1)

// fold reduces the workload to about limit names, and returns how many it
// evicted. The rarest go into their domain, and the rarest domains into (other).
func (w *Workload) fold(limit int, folder *folder) (evicted uint64) {
	if len(w.Names) <= limit {
		return 0
	}
	pass := func(keep int, into func(*Name) string) {
		if len(w.Names) <= keep {
			return
		}
		slices.SortFunc(w.Names, func(a, b *Name) int {
			if a.Lookups != b.Lookups {
				return cmp.Compare(b.Lookups, a.Lookups)
			}
			return cmp.Compare(b.Queries, a.Queries)
		})
		rest := slices.Clone(w.Names[keep:])
		w.Names = slices.Delete(w.Names, keep, len(w.Names))
		for _, n := range rest {
			delete(w.names, n.key)
		}
		for _, n := range rest {
			if !n.Folded {
				evicted++
			}
			w.foldedName(into(n), n.Outcome, n.Partial).merge(n)
		}
	}
	pass(limit*3/4, func(n *Name) string {
		if n.Folded {
			return n.Name
		}
		return folder.fold(n.Name)
	})
	pass(limit, func(*Name) string { return OtherName })
	if w.Evicted += evicted; w.sightings == nil {
		w.sightings = new(sightings)
	}
	return evicted
}

func (w *Workload) foldedName(name string, outcome analyze.Outcome, partial bool) *Name {
	n := w.name(name, outcome, partial)
	n.Folded = true
	return n
}

// rowFor returns the row that counts a lookup. In a workload that is short of
// room, a name has to come twice to get its own: most never do, and would only
// be evicted again.
func (w *Workload) rowFor(l *analyze.Lookup, folder *folder) *Name {
	if w.sightings == nil {
		return w.name(l.Name, l.Outcome, l.Partial)
	}
	key := keyOf(l.Name, l.Outcome, l.Partial)
	if n := w.names[key]; n != nil {
		return n
	}
	if w.sightings.repeats(key) {
		return w.name(l.Name, l.Outcome, l.Partial)
	}
	w.Evicted++
	return w.foldedName(folder.fold(l.Name), l.Outcome, l.Partial)
}

// sightings remembers some recent names that got no row.
type sightings [256]uint16

func (s *sightings) repeats(key nameKey) bool {
	slot, mark := &s[key%nameKey(len(s))], uint16(key>>48)
	repeated := *slot == mark
	*slot = mark
	return repeated
}

// A folder folds names into their domain. It remembers its answers by the
// name's parent, since siblings are many and the public suffix list is slow.
type folder map[string]string

// fold returns *.DOMAIN for a name under a registered domain, and otherwise [OtherName].
func (f *folder) fold(name string) string {
	const maxParents = 1024
	_, parent, _ := strings.Cut(name, ".")
	folded, ok := (*f)[parent]
	if !ok {
		folded = OtherName
		if domain := Domain(parent); domain != "" {
			folded = "*." + domain
		}
		if *f == nil || len(*f) >= maxParents {
			*f = folder{}
		}
		(*f)[parent] = folded
	}
	return folded
}
