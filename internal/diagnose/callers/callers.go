// Package callers finds the workloads that look a name up, under any spelling.
package callers

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Query is a Service, or else a pattern for names.
type Query struct {
	// Namespace is the Service's, and empty for any.
	Namespace, Service string
	Pattern            snapshot.Glob
	// Within is the only namespace in which callers were looked for, if there is one.
	Within string
	// Unwatched says what the input leaves out, if it is one machine's traffic.
	Unwatched string
}

func (q *Query) String() string {
	if q.Service == "" {
		return string(q.Pattern)
	}
	return strings.TrimPrefix(q.Namespace+"/svc/"+q.Service, "/")
}

// matches reports whether a full name is one of those asked about. A Service's include those of its pods and ports.
func (q *Query) matches(name string) bool {
	part, _, inCluster := strings.Cut(name, ".svc.")
	if q.Service == "" {
		// A cluster name may be given without its domain.
		return q.Pattern.Matches(name) || inCluster && (q.Pattern.Matches(part) || q.Pattern.Matches(part+".svc"))
	}
	labels := strings.Split(part, ".")
	n := len(labels)
	return inCluster && n >= 2 && labels[n-2] == q.Service && (q.Namespace == "" || labels[n-1] == q.Namespace)
}

// A Caller is one workload's lookups.
type Caller struct {
	Workload workload.Ref `json:"workload"`
	// Spellings are the names as it wrote them.
	Spellings []string `json:"spellings"`
	// ThroughAlias is set if one of those is another name, which leads to this one.
	ThroughAlias bool          `json:"through_alias,omitempty"`
	Lookups      uint64        `json:"lookups"`
	LastSeen     snapshot.Time `json:"last_seen"`
}

// Find returns the workloads for which a name resolved, and those whose attempts did not. Both have the latest first.
func Find(set *snapshot.Set, q Query) (resolved, failed []Caller) {
	resolved, failed = []Caller{}, []Caller{}
	for _, w := range set.Total.Workloads {
		found, missed := Caller{Workload: w.Ref}, Caller{Workload: w.Ref}
		for _, n := range w.Names {
			switch direct, alias := q.reaches(w, n); {
			case !direct && !alias:
			case n.Outcome == analyze.Resolved:
				found.add(n, !direct)
			default:
				missed.add(n, !direct)
			}
		}
		resolved, failed = found.appendTo(resolved), missed.appendTo(failed)
	}
	for _, list := range [][]Caller{resolved, failed} {
		slices.SortFunc(list, func(a, b Caller) int {
			return cmp.Or(time.Time(b.LastSeen).Compare(time.Time(a.LastSeen)), a.Workload.Compare(b.Workload))
		})
	}
	return resolved, failed
}

// reaches reports whether a workload's lookups were for the name, or for an alias of it.
func (q *Query) reaches(w *tally.Workload, n *tally.Name) (direct, alias bool) {
	alias = slices.ContainsFunc(n.Aliases, q.matches) || q.matches(n.Dangling)
	switch {
	case q.matches(n.Name):
		return true, false
	case n.Folded:
		return false, false
	case n.Outcome == analyze.Resolved:
		return slices.ContainsFunc(n.Endings(), func(e tally.Ending) bool { return q.matches(n.Under(e)) }), alias
	}
	// A pattern such as *.corp.test would match a step of every failed search.
	exact := q.Service != "" || !strings.ContainsAny(string(q.Pattern), "*?[")
	return exact && slices.ContainsFunc(w.Expansions(n), q.matches), alias
}

func (c *Caller) add(n *tally.Name, throughAlias bool) {
	c.Spellings = append(c.Spellings, n.Name)
	c.Lookups += n.Lookups
	c.ThroughAlias = c.ThroughAlias || throughAlias
	if n.Last.After(time.Time(c.LastSeen)) {
		c.LastSeen = snapshot.Time(n.Last)
	}
}

func (c *Caller) appendTo(list []Caller) []Caller {
	if c.Lookups == 0 {
		return list
	}
	slices.Sort(c.Spellings)
	c.Spellings = slices.Compact(c.Spellings)
	return append(list, *c)
}

// Holes returns the reasons why a caller may be missing.
func Holes(set *snapshot.Set, q Query) []string {
	holes := coverage.NameHoles(set)
	if q.Within != "" {
		holes = append(holes, "callers outside namespace "+q.Within+" were not looked for")
	}
	if q.Unwatched != "" {
		holes = append(holes, q.Unwatched)
	}
	return holes
}
