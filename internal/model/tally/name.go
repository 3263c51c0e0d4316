package tally

import (
	"cmp"
	"hash/maphash"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A nameKey is a hash of a name, its outcome and whether it is partial. With 64
// bits and a secret seed, two of a workload's names do not collide, and its
// table can grow and be pruned without reading them again.
type nameKey uint64

var nameSeed = maphash.MakeSeed()

func keyOf(name string, outcome analyze.Outcome, partial bool) nameKey {
	key := nameKey(maphash.String(nameSeed, name)) + 2*nameKey(outcome)
	if partial {
		key++
	}
	return key
}

// A Name is the tallies of one workload's lookups of one name that had one outcome.
type Name struct {
	Name    string
	Outcome analyze.Outcome
	Partial bool `json:",omitempty"`
	// Folded is set if Name is *.DOMAIN or (other), and stands for names that were evicted.
	Folded bool `json:",omitempty"`

	Counts
	// Missing counts the NXDOMAINs whose cause is [CauseMissing], and Searched the others.
	Missing, Searched uint64
	// Delay is the time spent before the final step.
	Delay       time.Duration
	First, Last time.Time
	// LastWasted is when the latest lookup that wasted queries began.
	LastWasted time.Time `json:",omitzero"`
	// LastPlain is set only once a lookup was not plain; see [Name.Plain].
	LastPlain  timespan.Instant `json:",omitempty"`
	Signs      Signs
	Containers Containers `json:",omitempty"`
	// Mixed is set only once it has resolved in more than one way; see [Name.Endings].
	Mixed []Ending `json:",omitempty"`

	// The rest describes the latest lookup.

	// Suffix is the search suffix at which it, or an earlier one, ended.
	Suffix string `json:",omitempty"`
	// Dangling is as in [analyze.Lookup].
	Dangling string `json:",omitempty"`
	Result   analyze.Result
	// Types is the number of record types asked for at each step.
	Types uint8
	// Type is the first of them.
	Type   uint16
	TTL    uint32
	Answer netip.Addr `json:",omitzero"`
	Asked  netip.Addr `json:",omitzero"`

	// Aliases are those through which it resolved, at any time. The slice is replaced, and never changed.
	Aliases []string `json:",omitempty"`

	client workload.ClientKey
	key    nameKey
}

// NXDomains returns the name's NXDOMAINs of some cause.
func (n *Name) NXDomains(cause string) uint64 {
	if cause == CauseMissing {
		return n.Missing
	}
	return n.Searched
}

// The causes of NXDOMAIN.
const (
	// CauseMissing is an error: the name does not exist.
	CauseMissing = "missing"
	// CauseSearch is a cost: the resolver was trying suffixes.
	CauseSearch = "search"
)

func (n *Name) add(l *analyze.Lookup, client *workload.Client, seen *SignTimes) {
	final := l.FinalStep()
	plain, turns, suffix := n.Plain(), n.turns(), l.Suffix()
	if n.Outcome == analyze.Resolved && !n.Folded && !n.endsAlike(suffix) {
		n.mix(Ending{suffix, 1, timespan.InstantOf(l.Start)})
	}
	n.Add(countsOf(l))
	if l.Missing() {
		n.Missing += uint64(l.NXDomains())
	} else {
		n.Searched += uint64(l.NXDomains())
	}
	n.Delay += final.Offset
	n.addAliases(l.Records.Aliases)
	n.Signs.note(l, client, seen)
	if n.turns() == turns {
		plain = max(plain, timespan.InstantOf(l.Start))
	}
	n.setPlain(plain)
	if client.Key == n.client && l.Start.Sub(n.Last).Abs() < time.Duration(n.TTL)*time.Second/2 {
		n.Signs[Repeated]++
		seen.note(Repeated, l.Start.UnixMicro(), l.Start.UnixMicro())
	}
	n.First = earlier(n.First, l.Start)
	if l.Wasted > 0 {
		n.LastWasted = later(n.LastWasted, l.Start)
	}
	if l.Cached && n.Lookups > 1 {
		n.Last = later(n.Last, l.Start) // its last step says nothing about the answer
	} else if !l.Start.Before(n.Last) {
		n.Last, n.client, n.Suffix, n.Dangling = l.Start, client.Key, cmp.Or(suffix, n.Suffix), l.Dangling
		n.Result, n.TTL, n.Answer, n.Asked, n.Types = final.Result, l.Answer.TTL, l.Answer.Addr, final.Queries[0].Asked, 1
		n.Type = final.Queries[0].Type
		for i := range final.Queries {
			if final.Queries[i].Type != final.Queries[0].Type {
				n.Types = 2
			}
		}
	}
}

// Plain returns when the latest lookup began that neither resolved through a suffix nor was [OnlyIPv6], or zero.
func (n *Name) Plain() timespan.Instant {
	if n.turns() == 0 {
		return timespan.InstantOf(n.Last)
	}
	return n.LastPlain
}

func (n *Name) turns() uint32 { return n.Signs[Suffixed] + n.Signs[OnlyIPv6] }

// setPlain spares the wire a second time for nearly every name.
func (n *Name) setPlain(at timespan.Instant) {
	if n.turns() > 0 {
		n.LastPlain = at
	}
}

// Span returns when the name was looked up.
func (n *Name) Span() timespan.Span { return timespan.Of(n.First, n.Last) }

// MaxAliases bounds those of a name.
const MaxAliases = 12

func (n *Name) addAliases(aliases []string) {
	for _, alias := range aliases {
		if len(n.Aliases) < MaxAliases && !n.Folded && !slices.Contains(n.Aliases, alias) {
			n.Aliases = append(slices.Clip(n.Aliases), alias)
		}
	}
}

// ResolvedAs returns the name that answered: if there were several, the latest that has a suffix.
func (n *Name) ResolvedAs() string { return n.Under(Ending{Suffix: n.soleSuffix()}) }

func (n *Name) merge(o *Name) {
	plain := max(n.Plain(), o.Plain())
	if n.Outcome == analyze.Resolved && !n.Folded && (o.Mixed != nil || !n.endsAlike(o.soleSuffix())) {
		n.mix(o.Endings()...)
	}
	n.Add(o.Counts)
	n.Missing, n.Searched = n.Missing+o.Missing, n.Searched+o.Searched
	n.Delay, n.Folded = n.Delay+o.Delay, n.Folded || o.Folded
	addAll(n.Signs[:], o.Signs[:])
	n.setPlain(plain)
	n.addAliases(o.Aliases)
	n.Containers.add(o.Containers...)
	n.First, n.LastWasted = earlier(n.First, o.First), later(n.LastWasted, o.LastWasted)
	if n.Suffix = cmp.Or(n.Suffix, o.Suffix); !o.Last.Before(n.Last) {
		n.Last, n.client, n.Suffix, n.Dangling = o.Last, o.client, cmp.Or(o.Suffix, n.Suffix), o.Dangling
		n.Result, n.Type, n.Types, n.TTL, n.Answer, n.Asked = o.Result, o.Type, o.Types, o.TTL, o.Answer, o.Asked
	}
}
