package tally

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Counts are the sizes of some lookups.
type Counts struct {
	Lookups uint64 `json:"lookups"`
	Queries uint64 `json:"queries"`
	Wasted  uint64 `json:"wasted"`
}

// Add adds the counts of o.
func (c *Counts) Add(o Counts) {
	c.Lookups, c.Queries, c.Wasted = c.Lookups+o.Lookups, c.Queries+o.Queries, c.Wasted+o.Wasted
}

// Amplification returns queries per query that was needed, and false if none was.
func (c Counts) Amplification() (float64, bool) {
	if c.Queries <= c.Wasted {
		return 0, false
	}
	return float64(c.Queries) / float64(c.Queries-c.Wasted), true
}

func countsOf(l *analyze.Lookup) Counts { return Counts{1, uint64(l.Queries), uint64(l.Wasted)} }

// A Workload is the tallies of one workload.
type Workload struct {
	Ref workload.Ref
	Counts
	Outcomes [analyze.Unknown + 1]uint64
	// Failed and Delayed count the lookups that were [Hurt]: those that ended in errors or timeouts, and the others.
	Failed, Delayed uint64
	// Partial counts the lookups of clients on other nodes.
	Partial uint64
	// Mesh is set if a pod has a proxy that may answer inside it.
	Mesh        bool
	HostNetwork bool       `json:",omitempty"`
	Containers  Containers `json:",omitempty"`
	// Evicted counts the names that were folded to make room.
	Evicted uint64
	// Forwarded counts the queries that its pods sent as servers.
	Forwarded uint64 `json:",omitempty"`
	// Latencies holds the durations of the lookups whose outcome is known, and how long those have waited that hang.
	Latencies Latencies
	Waits     Waits `json:",omitzero"`
	// Outrunner is a nameserver whose denial has come before another's answer; see [Outrun].
	Outrunner netip.Addr
	// WasteRate is set by [Summary.Rate].
	WasteRate float64

	// Since is when the oldest pod started, and Last when the latest lookup did.
	Since, Last time.Time
	// Settings are those of the latest lookup that had a search list.
	Settings analyze.Settings
	// SearchEnded is set if a walk went through the whole list, so that no suffix can be missing.
	SearchEnded bool
	Walks       Walks
	Remedies    Remedies  `json:",omitzero"`
	Seen        SignTimes `json:",omitzero"`

	Names []*Name
	// index is made when the names are too many to search.
	index map[nameKey]*Name
	// rowless is set once the workload has had more names than room.
	rowless *rowless
}

// add counts a lookup, but not its name.
func (w *Workload) add(l *analyze.Lookup, client *workload.Client) {
	w.Add(countsOf(l))
	w.Outcomes[l.Outcome]++
	hurt := Hurt(l)
	if l.Outcome != analyze.Unknown && !l.Partial || hurt {
		w.Latencies.Observe(l.Duration)
	}
	if hurt && l.Outcome == analyze.Failed {
		w.Failed++
	} else if hurt {
		w.Delayed++
	}
	w.Outrunner = cmp.Or(outrunner(l), w.Outrunner)
	w.Mesh, w.HostNetwork, w.Since = w.Mesh || client.Mesh, w.HostNetwork || client.HostNetwork, earlier(w.Since, client.Started)
	if l.Partial {
		w.Partial++
	} else {
		w.Walks.add(l)
		w.Remedies.add(l)
		w.Waits.add(l)
	}
	if !l.Partial || w.Partial == w.Lookups {
		w.noteSettings(&l.Settings, l.Start)
		w.SearchEnded = w.SearchEnded || len(l.Steps) > 1 && len(l.Steps) > len(l.Settings.Search)
	}
}

func (w *Workload) noteSettings(s *analyze.Settings, at time.Time) {
	// Pods of one workload may have shown more or less of the same list.
	n := len(s.Search)
	lesser := n < len(w.Settings.Search) && (n == 0 || s.Search[n-1] == w.Settings.Search[n-1]) && s.Ndots == w.Settings.Ndots
	if fuller := n > len(w.Settings.Search) && s.Ndots == w.Settings.Ndots; fuller || !lesser && !at.Before(w.Last) {
		w.Settings = *s
	}
	w.Last = later(w.Last, at)
}

// merge adds the tallies of o, and returns the number of names that this added.
func (w *Workload) merge(o *Workload) int {
	w.Add(o.Counts)
	addAll(w.Outcomes[:], o.Outcomes[:])
	w.Walks.merge(&o.Walks)
	w.Remedies.merge(&o.Remedies)
	w.Waits.merge(&o.Waits)
	w.Failed, w.Delayed, w.Outrunner = w.Failed+o.Failed, w.Delayed+o.Delayed, cmp.Or(o.Outrunner, w.Outrunner)
	w.Seen.merge(&o.Seen)
	w.Latencies.Merge(&o.Latencies)
	w.Forwarded += o.Forwarded
	w.Partial, w.Evicted, w.WasteRate = w.Partial+o.Partial, w.Evicted+o.Evicted, w.WasteRate+o.WasteRate
	w.Mesh, w.HostNetwork, w.Since = w.Mesh || o.Mesh, w.HostNetwork || o.HostNetwork, earlier(w.Since, o.Since)
	w.Containers.add(o.Containers...)
	w.noteSettings(&o.Settings, o.Last)
	w.SearchEnded = w.SearchEnded || o.SearchEnded

	before := len(w.Names)
	for _, n := range o.Names {
		w.name(n.Name, n.Outcome, n.Partial).merge(n)
	}
	return len(w.Names) - before
}

// Name returns the tallies of the lookups of a name that had some outcome and were seen whole, or nil.
func (w *Workload) Name(name string, outcome analyze.Outcome) *Name {
	return w.find(keyOf(name, outcome, false))
}

// Expansions returns the names that the workload's lookups of a name can ask.
func (w *Workload) Expansions(n *Name) []string {
	names := []string{n.Name}
	if uint64(n.Signs[BareOnly]) < n.Lookups {
		for _, suffix := range w.Settings.Search {
			names = append(names, n.Name+"."+suffix)
		}
	}
	return names
}

// NeedsSearch reports whether a name resolved through a search suffix, or failed and may come to:
// its Service has not been made yet, say. A client that asks such a name bare first may never find it.
func (w *Workload) NeedsSearch(n *Name) bool {
	switch {
	case n.Outcome == analyze.Resolved:
		return n.Signs[Suffixed] > 0
	case uint64(n.Signs[BareFirst]) == n.Lookups:
		return false
	}
	hasSuffix := func(suffix string) bool { return strings.HasSuffix(n.Name, "."+suffix) }
	return !slices.ContainsFunc(w.Settings.Search, hasSuffix) && mayBePartial(n.Name)
}

// mayBePartial reports whether a name could be the beginning of a longer one. Many a namespace is also a
// top-level domain, such as prod and dev, so only those that no one would call a namespace rule that out.
func mayBePartial(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	if slices.Contains([]string{"com", "net", "org", "edu", "gov", "arpa", "local"}, last) {
		return false
	}
	suffix, _ := publicsuffix.PublicSuffix(name)
	return !strings.Contains(suffix, ".") // as co.uk does
}

func (w *Workload) find(key nameKey) *Name {
	if w.index != nil {
		return w.index[key]
	}
	if i := slices.IndexFunc(w.Names, func(n *Name) bool { return n.key == key }); i >= 0 {
		return w.Names[i]
	}
	return nil
}

func (w *Workload) name(name string, outcome analyze.Outcome, partial bool) *Name {
	key := keyOf(name, outcome, partial)
	if w.index == nil && len(w.Names) > minNames {
		w.index = make(map[nameKey]*Name, len(w.Names))
		for _, n := range w.Names {
			w.index[n.key] = n
		}
	}
	n := w.find(key)
	if n == nil {
		n = &Name{Name: name, Outcome: outcome, Partial: partial, key: key}
		if w.Names = append(w.Names, n); w.index != nil {
			w.index[key] = n
		}
	}
	return n
}

// CompleteSearchLists gives the node's suffixes to the workloads whose inferred
// lists stop at the cluster domain because their walks never went further. It
// takes those that all whole lists in that domain agree on.
func (s *Summary) CompleteSearchLists() {
	const clusterSuffixes = 3
	domainOf := func(w *Workload) string {
		if _, domain := w.Settings.ClusterDomain(); len(w.Settings.Search) >= clusterSuffixes {
			return domain
		}
		return ""
	}
	shared := map[string][]string{}
	for _, w := range s.Workloads {
		if domain := domainOf(w); domain != "" && w.SearchEnded {
			tail := w.Settings.Search[clusterSuffixes:]
			if known, ok := shared[domain]; ok {
				tail = slices.DeleteFunc(slices.Clone(known), func(suffix string) bool { return !slices.Contains(tail, suffix) })
			}
			shared[domain] = tail
		}
	}
	for _, w := range s.Workloads {
		if !w.SearchEnded && w.Settings.Source == analyze.SourceTraffic && len(w.Settings.Search) == clusterSuffixes {
			w.Settings.Search = slices.Concat(w.Settings.Search, shared[domainOf(w)])
		}
	}
}
