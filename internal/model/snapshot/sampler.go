package snapshot

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// These bound a detail's samples.
const namesPerKind, maxSamples = 6, 512

// A Sampler keeps a few lookups of each kind for each workload.
type Sampler struct {
	Samples []Lookup
	kinds   map[sampleKind][]int // positions in Samples
}

type sampleKind struct {
	workload           workload.Ref
	outcome            analyze.Outcome
	troubled, wasteful bool
}

// Add takes a lookup if its name is new to its kind or, with latest, in place of the one that had it.
func (s *Sampler) Add(l *analyze.Lookup, client *workload.Client, latest bool) {
	kind := sampleKind{client.Workload, l.Outcome, Troubled(l), l.Wasted > 0}
	own := s.kinds[kind]
	i := slices.IndexFunc(own, func(i int) bool { return s.Samples[i].Lookup.Name == l.Name })
	room := maxSamples
	if !kind.troubled {
		room /= 2
	}
	switch {
	case l.Partial:
	case i < 0 && len(own) < namesPerKind && len(s.Samples) < room:
		if s.kinds == nil {
			s.kinds = map[sampleKind][]int{}
		}
		s.kinds[kind], s.Samples = append(own, len(s.Samples)), append(s.Samples, Lookup{Client: client, Lookup: l.Clone()})
	case latest && len(own) > 0:
		s.Samples[own[max(0, i)]] = Lookup{Client: client, Lookup: l.Clone()}
	}
}
