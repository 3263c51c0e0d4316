package tally

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/net/publicsuffix"

	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// OtherName stands for names beyond a cap. Parentheses in a real name are escaped.
const OtherName = "(other)"

// Domain returns the registered domain of a name, such as example.co.uk, or "" if it has none.
// For a reverse name, that is taken to be its IPv4 /16 or IPv6 /8.
func Domain(name string) string {
	if IsReverse(name) {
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
	if s.names > s.limits.Names+len(s.Workloads)*minNames {
		s.foldTo(s.limits.Names/2, minNames/2) // half, so that pruning is rare
	}
}

// trim keeps a workload within its own budget, if there is one.
func (s *Summary) trim(w *Workload) {
	if each, had := s.limits.NamesEach, len(w.Names); each > 0 && had > each {
		s.Capture.EvictedNames += w.fold(each*3/4, &s.folder)
		s.names -= had - len(w.Names)
	}
}

// Shrink folds a summary that is unlikely to grow again into its budget for names, with none to spare.
func (s *Summary) Shrink() {
	if s.names > s.limits.Names {
		s.foldTo(s.limits.Names, 1)
	}
	s.folder = Folder{}
	for _, w := range s.Workloads {
		w.rowless, w.index, w.Names = nil, nil, slices.Clone(w.Names)
	}
}

func (s *Summary) foldTo(room, leastEach int) {
	bySize := slices.SortedFunc(slices.Values(s.Workloads), func(a, b *Workload) int { return cmp.Compare(len(a.Names), len(b.Names)) })
	s.names = 0
	for i, w := range bySize {
		evicted := w.fold(max(room/(len(bySize)-i), leastEach), &s.folder)
		s.Capture.EvictedNames += evicted
		room, s.names = room-len(w.Names), s.names+len(w.Names)
	}
}

// minNames is the room that each workload has besides the budget: twice the rows that (other) can take.
const minNames = 2 * 2 * (int(analyze.Unknown) + 1)

// fold reduces the workload to about limit names, and returns how many it
// evicted. The rarest go into their domain, and the rarest domains into (other).
func (w *Workload) fold(limit int, folder *Folder) (evicted uint64) {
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
			delete(w.index, n.key)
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
		return folder.Fold(n.Name)
	})
	pass(limit, func(*Name) string { return OtherName })
	if w.Evicted += evicted; w.rowless == nil {
		w.rowless = new(rowless)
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
func (w *Workload) rowFor(l *analyze.Lookup, folder *Folder) *Name {
	if w.rowless == nil {
		return w.name(l.Name, l.Outcome, l.Partial)
	}
	key := keyOf(l.Name, l.Outcome, l.Partial)
	if n := w.find(key); n != nil {
		return n
	}
	if w.rowless.repeats(l.Name) {
		return w.name(l.Name, l.Outcome, l.Partial)
	}
	w.Evicted++
	return w.foldedName(folder.Fold(l.Name), l.Outcome, l.Partial)
}

// rowless remembers some recent names that got no row. It has no secret seed, so that a capture gives the same report each time.
type rowless [256]uint16

func (s *rowless) repeats(name string) bool {
	hash := xxhash.Sum64String(name)
	slot, mark := &s[hash%uint64(len(s))], uint16(hash>>48)
	repeated := *slot == mark
	*slot = mark
	return repeated
}

// A Folder folds names into their domain. It remembers its answers by the
// name's parent, since siblings are many and the public suffix list is slow.
type Folder struct {
	byParent map[string]string
	// latest is the last answer that the list gave.
	latest string
}

// Fold returns *.DOMAIN for a name under a registered domain, and otherwise [OtherName].
// In a flood of parents, it may miss that a provider has given out domains under its own.
func (f *Folder) Fold(name string) string {
	const maxParents = 1024
	full := len(f.byParent) >= maxParents
	if full && f.latest != OtherName && strings.HasSuffix(name, f.latest[1:]) {
		return f.latest
	}
	_, parent, _ := strings.Cut(name, ".")
	if folded, ok := f.byParent[parent]; ok {
		return folded
	}
	if f.latest = OtherName; f.byParent == nil {
		f.byParent = map[string]string{}
	}
	if domain := Domain(parent); domain != "" {
		f.latest = "*." + domain
	}
	if full {
		clear(f.byParent)
	}
	f.byParent[parent] = f.latest
	return f.latest
}
