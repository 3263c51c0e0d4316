// Package snapshot holds what an agent tells: lookups, and snapshots of tallies
// with their coverage. They are all that crosses the wire, and the only input to a diagnosis.
//
// A record never changes once it has been made, so any goroutine may read it.
package snapshot

import (
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// SlowLookup is the duration from which a lookup counts as slow in metrics, logs and the history.
const SlowLookup = time.Second

// A Lookup is a lookup with its client.
type Lookup struct {
	// Number counts the agent's lookups. It is zero for one that is still waiting.
	Number uint64
	Client *workload.Client
	Lookup *analyze.Lookup
}

// Failed reports whether a lookup was not found, or met errors.
func Failed(l *analyze.Lookup) bool {
	return l.Outcome == analyze.NotFound || l.Outcome == analyze.Failed
}

// Valid reports whether a lookup that was decoded is fit to be counted and shown.
func (r *Lookup) Valid() bool {
	l := r.Lookup
	if r.Client == nil || l == nil || len(l.Steps) == 0 || l.Outcome > analyze.Unknown || !strings.HasPrefix(l.Steps[0].Name, l.Name) {
		return false
	}
	queries := 0
	for _, step := range l.Steps {
		if len(step.Queries) == 0 {
			return false
		}
		for _, q := range step.Queries {
			if queries++; q.Result > analyze.Answer || q.Latency < 0 {
				return false
			}
		}
	}
	return queries == l.Queries && l.Wasted >= 0 && l.Wasted <= queries
}

// Gaps are the times up to which a history of lookups is incomplete, or zero.
type Gaps struct {
	// Ordinary is for lookups that resolved promptly, and Notable for those that failed or were slow.
	Ordinary, Notable time.Time `json:",omitzero"`
}
