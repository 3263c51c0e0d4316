package store

import (
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// ledgerOf returns the entries that go with some tallies, and uses up those of r.
func (s *Store) ledgerOf(r *frozen, tallies *tally.Summary) ledger.Ledger {
	entries, limits := r.ledger, ledger.FileLimits
	if s.live {
		limits = ledger.AgentLimits
		book := ledger.NewBook(limits, entries)
		for _, l := range r.hanging {
			book.AddLookup(l, pods.ClientOf(l))
		}
		entries = book.Copy().Within(timespan.Of(tallies.Start, tallies.End))
	}
	entries, _ = entries.Fit(limits)
	return entries
}

// markGone marks the pods that are older than any of their workload's that run now. Without a list of those, none is known to be gone.
func markGone(entries ledger.Ledger, running []workload.Presence) ledger.Ledger {
	oldest := map[workload.Ref]timespan.Instant{}
	for _, p := range running {
		oldest[p.Workload] = timespan.InstantOf(p.Since)
	}
	return entries.MarkGone(func(s *ledger.Sender) bool {
		since, runs := oldest[s.Workload]
		return len(running) > 0 && (!runs || since.Sub(s.Started) > time.Second)
	})
}

// conceal takes the names of other workloads out of a ledger.
func (q *Question) conceal(entries ledger.Ledger) ledger.Ledger {
	if !q.Scope.IsAll() || q.Tenant.Confined() {
		entries = snapshot.Conceal(entries, func(s *ledger.Sender) bool {
			return q.Scope.Has(s.Workload) && q.Tenant.Sees(s.Workload, s.Started.Time())
		})
	}
	return entries.WithoutQuietPods(timespan.Forever)
}
