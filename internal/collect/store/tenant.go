package store

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// confine takes out of a reading the tallies that an earlier namespace of the tenant's name had a part in.
// It reports whether the total has any, in which they are mixed with the tenant's for good.
func (r *frozen) confine(t workload.Tenant) (mixed bool) {
	own := func(s *tally.Summary) *tally.Summary {
		foreign := func(w *tally.Workload) bool { return w.Ref.Namespace == t.Namespace && !t.Sees(w.Ref, w.Since) }
		if !slices.ContainsFunc(s.Workloads, foreign) {
			return s
		}
		kept := s.Clone(tally.ReportLimits)
		kept.Keep(func(ref workload.Ref) bool { return !foreign(kept.Workload(ref)) })
		return kept
	}
	for i := range r.buckets {
		all := r.buckets[i].tallies.read()
		if kept := own(all); kept != all {
			r.buckets[i].tallies = tallies{open: kept}
		}
	}
	total := own(r.total)
	mixed, r.total = total != r.total, total
	return mixed
}
