package diagnose

import (
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

// A nameIndex leads from a name on the wire back to the lookups that may have asked it. It is made on first use.
type nameIndex struct {
	summary *summary.Summary
	// askers is by a name's first label, which all its expansions share.
	askers   map[string][]asker
	revealed map[string]string
}

type asker struct {
	workload *summary.Workload
	name     *summary.Name
}

func (a asker) expansions() []string {
	names := []string{a.name.Name}
	for _, suffix := range a.workload.Settings.Search {
		names = append(names, a.name.Name+"."+suffix)
	}
	return names
}

func (x *nameIndex) build() {
	if x.askers != nil {
		return
	}
	x.askers = map[string][]asker{}
	for _, w := range x.summary.Workloads {
		for _, n := range w.Names {
			label, _, _ := strings.Cut(n.Name, ".")
			x.askers[label] = append(x.askers[label], asker{w, n})
		}
	}
}

// reveal returns the name or domain behind one that may be concealed, or "" if no workload here has asked it.
func (x *nameIndex) reveal(name string) string {
	if !record.IsConcealed(name) {
		return name
	}
	if x.build(); x.revealed == nil {
		x.revealed = map[string]string{}
		for _, askers := range x.askers {
			for _, a := range askers {
				for _, expansion := range a.expansions() {
					domain := summary.Domain(expansion)
					x.revealed[record.Conceal(expansion)], x.revealed[record.Conceal(domain)] = expansion, domain
				}
			}
		}
	}
	return x.revealed[name]
}

// asking returns the workloads whose lookups can ask a name.
func (x *nameIndex) asking(name string) (refs []workload.Ref) {
	x.build()
	label, _, _ := strings.Cut(name, ".")
	for _, a := range x.askers[label] {
		if slices.Contains(a.expansions(), name) {
			refs = append(refs, a.workload.Ref)
		}
	}
	slices.SortFunc(refs, workload.Ref.Compare)
	return slices.Compact(refs)
}
