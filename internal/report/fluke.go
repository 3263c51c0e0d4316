package report

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/names"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// flukes returns, by ID and subject, the findings of which the baseline had as much, near enough, without their being found there.
func (r *Report) flukes(b *Baseline) map[string]bool {
	const (
		// beyondChance is once in twenty times. Each of these has passed a stricter test already, to be a finding.
		beyondChance = 3
		// moreWaste is the growth in queries for each lookup that a change of the names asked does not explain.
		moreWaste = 1.25
	)
	before := map[workload.Ref]*BaselineWorkload{}
	for i := range b.Workloads {
		before[b.Workloads[i].Ref] = &b.Workloads[i]
	}
	// Each workload lists its own share of some faults.
	hurt := map[finding.ID]uint64{}
	for _, f := range r.AllFindings() {
		hurt[f.ID] += f.Hurt
	}
	flukes := map[string]bool{}
	for _, f := range r.AllFindings() {
		now := locate.Sample{Bad: float64(hurt[f.ID]), Trials: float64(r.Harm.Lookups)}
		flukes[string(f.ID)+f.Subject] = f.Hop != finding.InWorkload && f.Hurt > 0 && b.Noise.Bad > 0 && now.Over(b.Noise) < beyondChance
	}
	for i := range r.Workloads {
		w, was := &r.Workloads[i], before[r.Workloads[i].Ref]
		for _, f := range w.Findings {
			switch key := string(f.ID) + f.Subject; {
			case was == nil:
				// One that was idle then has a search list like the others', and has broken nothing by using it.
				flukes[key] = flukes[key] || f.ID == "search-amplification" && !isSteady(w.Ref)
			case f.OnlyCosts:
				flukes[key] = r.rates(w).QueriesPerLookup < was.Rates.QueriesPerLookup*moreWaste || !wastesMore(w.Counts.Counts, was.Counts)
			case f.Hop == finding.InWorkload && f.Name != "":
				then, now := failing(was.Names, f.Name, was.Counts), failing(pasts(w.Names), f.Name, w.Counts.Counts)
				flukes[key] = then.Bad > 0 && now.Over(then) < beyondChance
			}
		}
	}
	return flukes
}

// wastesMore reports whether the wasted share of some queries has grown beyond chance. It counts lookups, whose queries go together.
func wastesMore(now, before tally.Counts) bool {
	const beyondChance = 7 // many workloads are compared
	sample := func(c tally.Counts) locate.Sample {
		return locate.Sample{Bad: float64(c.Lookups) * float64(c.Wasted) / float64(max(1, c.Queries)), Trials: float64(c.Lookups)}
	}
	return sample(now).Over(sample(before)) >= beyondChance
}

// failing returns a workload's lookups, and those of them that were for one name and failed.
func failing(all []names.Past, name string, counts tally.Counts) locate.Sample {
	s := locate.Sample{Trials: float64(counts.Lookups)}
	if i := slices.IndexFunc(all, func(p names.Past) bool { return p.Name == name }); i >= 0 {
		s.Bad = float64(all[i].Failing)
	}
	return s
}
