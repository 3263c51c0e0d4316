// Package diagnose turns a set of snapshots into findings and a verdict.
//
// It starts from harm. Package hops accounts for the lookups that errors, loss and delay have hurt, and package names for those
// that a denial or a wrong answer has. What neither explains is counted, and said.
package diagnose

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/cluster"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/names"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A Diagnosis holds findings, worst first, and forecasts.
type Diagnosis struct {
	Verdict   Verdict
	Workloads map[workload.Ref][]finding.Finding
	// Servers are the findings that belong to no one workload.
	Servers []finding.Finding
	// Faults are the active findings that the verdict blames, with those that say the same made one.
	Faults    []finding.Finding
	Harm      map[workload.Ref]Harm
	Forecasts map[workload.Ref]*forecast.Forecast
	// Account has the figures about servers and paths.
	Account *hops.Account
	Cluster *cluster.Cluster
}

// Harm counts the lookups that hurt an application.
type Harm struct {
	Lookups uint64 `json:"lookups"`
	// Hurt is Failed and Slow together.
	Hurt uint64 `json:"hurt"`
	// Failed counts those that ended in errors or timeouts, and those that were denied or wrongly answered with evidence that this mattered.
	Failed uint64 `json:"failed"`
	// Slow counts the others that waited a second or more, or still hang.
	Slow uint64 `json:"slow"`
	// Unexplained counts the hurt lookups that no finding does.
	Unexplained uint64 `json:"unexplained"`
}

// Add adds the counts of o.
func (h *Harm) Add(o Harm) {
	*h = Harm{h.Lookups + o.Lookups, h.Hurt + o.Hurt, h.Failed + o.Failed, h.Slow + o.Slow, h.Unexplained + o.Unexplained}
}

// Diagnose judges a set. The objects may be nil, or lack any kind.
// No change is called safe for a workload that was watched for less than minObservation.
func Diagnose(set *snapshot.Set, objects *workload.Objects, minObservation time.Duration) Diagnosis {
	set.Total.CompleteSearchLists()
	set.Recent.CompleteSearchLists()
	d := Diagnosis{Cluster: cluster.New(objects), Forecasts: map[workload.Ref]*forecast.Forecast{}, Harm: map[workload.Ref]Harm{}}
	for _, w := range set.Total.Workloads {
		d.Forecasts[w.Ref] = forecast.Ndots(set, w, minObservation)
	}
	d.Account = hops.New(set, d.Cluster)
	faults, byName := d.Account.Judge()
	d.Servers, d.Workloads = names.Judge(set, d.Cluster, faults, d.Forecasts)

	denied := harmByWorkload(d.Findings())
	for ref, lookups := range byName {
		d.blameName(ref, lookups)
	}
	for _, f := range faults {
		d.add(f)
	}
	explained := harmByWorkload(d.Findings())
	for _, w := range set.Total.Workloads {
		h := Harm{Lookups: w.Lookups - w.Partial, Failed: w.Failed + denied[w.Ref], Slow: w.Delayed}
		h.Hurt = h.Failed + h.Slow
		h.Unexplained = h.Hurt - min(h.Hurt, explained[w.Ref])
		d.Harm[w.Ref] = h
	}
	d.conclude(set)
	return d
}

func harmByWorkload(findings []finding.Finding) map[workload.Ref]uint64 {
	harm := map[workload.Ref]uint64{}
	for _, f := range findings {
		for ref, n := range f.Harm {
			harm[ref] += n
		}
	}
	return harm
}

// blameName gives the lookups that errors at a suffix or an alias have hurt to the finding about that, if there is one.
func (d *Diagnosis) blameName(ref workload.Ref, lookups uint64) {
	if i := slices.IndexFunc(d.Workloads[ref], func(f finding.Finding) bool {
		return f.ID == "search-stopped-early" || f.ID == "broken-alias" || f.ID == "search-list-broken"
	}); i >= 0 {
		d.Workloads[ref][i].Blame(ref, lookups)
	}
}

// add files a finding about a hop. One that is its workloads' goes to each, with that one's share of the harm.
func (d *Diagnosis) add(f finding.Finding) {
	if !f.OfWorkloads || len(f.Affected) == 0 {
		d.Servers = append(d.Servers, f)
		return
	}
	for _, ref := range f.Affected {
		own := f
		own.Affected, own.Harm, own.Hurt, own.Subject = []workload.Ref{ref}, nil, 0, ref.String()
		if f.ID != "dns-blocked" {
			own.Subject = strings.TrimSpace(ref.String() + " " + strings.TrimSpace(f.Subject))
		}
		own.Blame(ref, f.Harm[ref])
		d.Workloads[ref] = append(d.Workloads[ref], own)
	}
}

// Against adds the names that resolved in a baseline and fail now, and judges again.
func (d *Diagnosis) Against(set *snapshot.Set, baseline map[workload.Ref][]names.Past) {
	for _, w := range set.Clients() {
		d.Workloads[w.Ref] = append(d.Workloads[w.Ref], names.Against(w, baseline[w.Ref])...)
	}
	d.conclude(set)
}

func (d *Diagnosis) conclude(set *snapshot.Set) {
	for _, findings := range append(slices.Collect(maps.Values(d.Workloads)), d.Servers) {
		slices.SortFunc(findings, finding.Compare)
		for i := range findings {
			if f := &findings[i]; f.Hop == finding.InWorkload || len(f.Affected) == 1 {
				f.Containers = containersOf(f, set.Total)
			}
		}
	}
	r := review(set, d.Findings(), d.TotalHarm())
	d.Verdict, d.Faults = r.verdict(), r.faults
}

// Findings returns all of them, worst first.
func (d Diagnosis) Findings() []finding.Finding {
	all := slices.Concat(append(slices.Collect(maps.Values(d.Workloads)), d.Servers)...)
	slices.SortFunc(all, finding.Compare)
	return all
}

// TotalHarm returns that of all workloads.
func (d Diagnosis) TotalHarm() (total Harm) {
	for _, h := range d.Harm {
		total.Add(h)
	}
	return total
}

// RecentHarm returns the errors and delays of the minutes that findings judge.
func RecentHarm(set *snapshot.Set) (recent Harm) {
	for _, w := range set.Recent.Workloads {
		recent.Add(Harm{Lookups: w.Lookups - w.Partial, Hurt: w.Failed + w.Delayed, Failed: w.Failed, Slow: w.Delayed})
	}
	return recent
}
