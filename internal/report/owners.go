package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// An Ownership is the values of one label. It holds no map, so that it can be redacted.
type Ownership struct {
	Label     string
	Workloads []Owned
}

// Owned is a workload and its owner, which may be empty.
type Owned struct {
	Workload workload.Ref
	Owner    string
}

// An Owner is the workloads that have one value of the label.
type Owner struct {
	// Name is nil for those that lack the label.
	Name Text `json:"owner"`
	tally.Counts
	WasteRate float64 `json:"wasted_per_second"`
	Hurt      uint64  `json:"hurt"`
	// Workloads are ranked as in the report.
	Workloads []workload.Ref `json:"workloads"`
}

// Group gives each workload its owner, and ranks those.
func (r *Report) Group(ownership *Ownership) {
	names, owners := map[workload.Ref]string{}, map[string]Owner{}
	for _, o := range ownership.Workloads {
		names[o.Workload] = o.Owner
	}
	for i := range r.Workloads {
		w := &r.Workloads[i]
		w.Owner = names[w.Ref]
		o := owners[w.Owner]
		o.Add(w.Counts.Counts)
		o.Name, o.WasteRate, o.Hurt, o.Workloads = Text(w.Owner), o.WasteRate+w.WasteRate, o.Hurt+w.Harm.Hurt, append(o.Workloads, w.Ref)
		owners[w.Owner] = o
	}
	r.OwnerLabel = ownership.Label
	r.Owners = slices.SortedFunc(maps.Values(owners), func(a, b Owner) int {
		return cmp.Or(cmp.Compare(b.WasteRate, a.WasteRate), cmp.Compare(b.Queries, a.Queries), cmp.Compare(a.Name, b.Name))
	})
}

const noOwner = "(none)"

func (r *Report) ownerTable() Table {
	t := Table{Title: "Waste by " + r.OwnerLabel, Top: len(r.Owners), Columns: []Column{
		{"Owner", Names}, {"Workloads", Numbers}, {"Lookups", Numbers}, {"Hurt", Numbers}, {"Wasted/s", Numbers}, {"Top workload", Targets},
	}}
	for _, o := range r.Owners {
		t.add(text(cmp.Or(string(o.Name), noOwner)), count(uint64(len(o.Workloads))), count(o.Lookups), count(o.Hurt).badIf(o.Hurt > 0), Rate(o.WasteRate), workloadCell(o.Workloads[0]))
	}
	return t
}
