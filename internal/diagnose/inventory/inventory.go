// Package inventory lists the names that workloads resolve, as they resolved.
//
// A name as written does not say where it leads: wiki may be wiki.corp.example, and legacy.prod a Service.
// So each is listed under the name that answered. It fails where a workload has more names than room: those are folded, and say so.
package inventory

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// An Entry is one workload's lookups that one name answered.
type Entry struct {
	Workload workload.Ref `json:"workload"`
	// Name is as it resolved.
	Name string `json:"name"`
	// Spellings are as the workload wrote it.
	Spellings []string `json:"spellings"`
	// Aliases are the names that it led to.
	Aliases []string `json:"aliases"`
	// Outside is set if it, or one of its Aliases, is not in the cluster's domain. A reverse lookup names no destination, and never has it.
	Outside bool `json:"outside"`
	// Folded is set if Name is *.DOMAIN or (other), and stands for names that were not kept.
	Folded   bool          `json:"folded,omitempty"`
	Lookups  uint64        `json:"lookups"`
	LastSeen snapshot.Time `json:"last_seen"`
}

// List returns the entries of a set, by workload and name.
func List(set *snapshot.Set) []Entry {
	entries, usual := []Entry{}, usualDomain(set)
	for _, w := range slices.SortedFunc(slices.Values(set.Clients()), func(a, b *tally.Workload) int { return a.Ref.Compare(b.Ref) }) {
		_, domain := w.Settings.ClusterDomain()
		byName := entriesOf(w)
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			e := byName[name]
			outside := func(name string) bool { return isOutside(name, cmp.Or(domain, usual)) }
			e.Outside = outside(e.Name) || slices.ContainsFunc(e.Aliases, outside) && !tally.IsReverse(e.Name)
			slices.Sort(e.Spellings)
			slices.Sort(e.Aliases)
			e.Spellings, e.Aliases = slices.Compact(e.Spellings), slices.Compact(e.Aliases)
			entries = append(entries, *e)
		}
	}
	return entries
}

func entriesOf(w *tally.Workload) map[string]*Entry {
	byName := map[string]*Entry{}
	add := func(name string, n *tally.Name, lookups uint64, last time.Time) {
		e := byName[name]
		if e == nil {
			e = &Entry{Workload: w.Ref, Name: name, Spellings: []string{}, Aliases: []string{}}
			byName[name] = e
		}
		if e.Lookups, e.Folded = e.Lookups+lookups, e.Folded || n.Folded; last.After(time.Time(e.LastSeen)) {
			e.LastSeen = snapshot.Time(last)
		}
		if !n.Folded {
			e.Spellings = append(e.Spellings, n.Name)
			e.Aliases = slices.DeleteFunc(append(e.Aliases, n.Aliases...), func(alias string) bool { return alias == name })
		}
	}
	for _, n := range w.Names {
		switch {
		case n.Outcome != analyze.Resolved:
		case n.Folded:
			add(n.Name, n, n.Lookups, n.Last)
		default:
			for _, ending := range n.Endings() {
				add(cmp.Or(completion(w, n), n.Under(ending)), n, ending.Lookups, ending.Last.Time())
			}
		}
	}
	return byName
}

// completion returns the name that a server found by walking the search list itself, as with autopath, or "".
func completion(w *tally.Workload, n *tally.Name) string {
	if n.Signs[tally.Completed] == 0 {
		return ""
	}
	if i := slices.IndexFunc(n.Aliases, func(alias string) bool { return slices.Contains(w.Expansions(n), alias) }); i >= 0 {
		return n.Aliases[i]
	}
	return ""
}

// usualDomain returns the cluster's, for the clients whose search lists do not show it.
func usualDomain(set *snapshot.Set) string {
	for _, w := range set.Total.Workloads {
		if _, domain := w.Settings.ClusterDomain(); domain != "" {
			return domain
		}
	}
	return ""
}

// isOutside errs towards yes, since an allowlist that lacks a name breaks its workload.
func isOutside(name, domain string) bool {
	return !tally.IsReverse(name) && !tally.IsUnder(name, cmp.Or(domain, "cluster.local"))
}

// Holes returns the reasons why a name may be missing. One that only met errors or timeouts may resolve at other times.
func Holes(set *snapshot.Set) []string {
	var unsettled []string
	for _, w := range set.Total.Workloads {
		for _, n := range w.Names {
			if (n.Outcome == analyze.Failed || n.Outcome == analyze.Unknown) && !n.Partial && w.Name(n.Name, analyze.Resolved) == nil && w.Name(n.Name, analyze.NotFound) == nil {
				unsettled = append(unsettled, n.Name)
			}
		}
	}
	if unsettled == nil {
		return coverage.NameHoles(set)
	}
	slices.Sort(unsettled)
	return append(coverage.NameHoles(set), "no answer and no denial was seen for "+phrase.List(slices.Compact(unsettled)))
}
