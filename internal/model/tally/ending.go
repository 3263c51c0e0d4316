package tally

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// An Ending is the lookups of a name that resolved under one search suffix, or as written.
type Ending struct {
	Suffix  string
	Lookups uint64
	Last    timespan.Instant
}

// MaxEndings bounds those of a name. Kubernetes allows a pod 32 suffixes.
const MaxEndings = 33

// Endings returns those of a name that resolved.
func (n *Name) Endings() []Ending {
	if n.Mixed != nil || n.Lookups == 0 {
		return n.Mixed
	}
	return []Ending{{n.soleSuffix(), n.Lookups, timespan.InstantOf(n.Last)}}
}

// Under returns the full name that an ending stands for.
func (n *Name) Under(e Ending) string {
	if e.Suffix == "" {
		return n.Name
	}
	return n.Name + "." + e.Suffix
}

func (n *Name) soleSuffix() string {
	if n.Signs[Suffixed] == 0 {
		return ""
	}
	return n.Suffix
}

// endsAlike reports whether more lookups that ended at a suffix can be counted without telling them apart.
func (n *Name) endsAlike(suffix string) bool {
	return n.Mixed == nil && (n.Lookups == 0 || n.soleSuffix() == suffix)
}

// mix takes more endings. It comes before their counts do.
func (n *Name) mix(more ...Ending) {
	all := slices.Clone(n.Endings())
	for _, e := range more {
		if i := slices.IndexFunc(all, func(o Ending) bool { return o.Suffix == e.Suffix }); i >= 0 {
			all[i].Lookups, all[i].Last = all[i].Lookups+e.Lookups, max(all[i].Last, e.Last)
		} else if len(all) < MaxEndings {
			all = append(all, e)
		}
	}
	n.Mixed = all
}
