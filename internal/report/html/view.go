package html

import (
	"cmp"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
)

// A View narrows what a command was asked about. Each field is as a user would type it, or empty.
type View struct {
	Namespace, Workload   string
	Node, Server, Finding string
	Since, Until          string
	// Name asks who looks that up.
	Name string
}

func (v *View) fields() map[string]*string {
	return map[string]*string{
		"namespace": &v.Namespace, "workload": &v.Workload, "node": &v.Node, "server": &v.Server, "finding": &v.Finding,
		"since": &v.Since, "until": &v.Until, "name": &v.Name,
	}
}

// ParseView reads one from a URL's query.
func ParseView(query url.Values) (v View) {
	for key, field := range v.fields() {
		*field = strings.TrimSpace(query.Get(key))
	}
	return v
}

// Query returns the fields that are set.
func (v View) Query() url.Values {
	query := url.Values{}
	for key, field := range v.fields() {
		if *field != "" {
			query.Set(key, *field)
		}
	}
	return query
}

// Link returns the URL of the page's view with some fields changed, given as keys and values. A page that stands alone has none.
func (c *content) Link(changes ...string) string {
	if c.Live == nil {
		return ""
	}
	v := c.View
	for i := 0; i < len(changes); i += 2 {
		*v.fields()[changes[i]] = changes[i+1]
	}
	return "./?" + v.Query().Encode()
}

func (c *content) workloadLink(ref workload.Ref) string {
	return c.Link("workload", ref.String(), "name", "", "node", "", "server", "")
}

func (c *content) linkOf(cell report.Cell) string {
	switch _, err := netip.ParseAddr(cell.Server); {
	case cell.Workload != workload.Ref{}:
		return c.workloadLink(cell.Workload)
	case err == nil:
		return c.Link("server", cell.Server)
	case cell.Name != "" && !strings.HasPrefix(cell.Name, "("):
		return c.Link("name", strings.NewReplacer(`\`, `\\`, "[", `\[`, "?", `\?`).Replace(cell.Name))
	}
	return ""
}

// A Chip is one way in which a view is narrowed, with the link that undoes it.
type Chip struct{ Label, Value, Undo string }

// Chips returns them all.
func (c *content) Chips() (chips []Chip) {
	for _, key := range []string{"namespace", "workload", "node", "server", "finding", "name", "since", "until"} {
		if value := *c.View.fields()[key]; value != "" {
			chips = append(chips, Chip{key, value, c.Link(key, "")})
		}
	}
	return chips
}

// choices are what a view can be narrowed to.
type choices struct{ Namespaces, Nodes []string }

func (c *content) newChoices() (all choices) {
	namespaces, nodes := map[string]bool{}, map[string]bool{}
	for _, w := range c.Report.Workloads {
		namespaces[w.Namespace] = !w.Reserved() && w.Namespace != ""
	}
	for _, l := range c.Diagnosis.Account.Links(hops.Focus{}) {
		nodes[l.Node] = l.Node != ""
	}
	list := func(set map[string]bool) []string {
		if maps.DeleteFunc(set, func(_ string, listed bool) bool { return !listed }); len(set) < 2 {
			return nil
		}
		return slices.Sorted(maps.Keys(set))
	}
	return choices{list(namespaces), list(nodes)}
}

func (c *content) focus() hops.Focus {
	server, _ := netip.ParseAddr(c.View.Server)
	return hops.Focus{Node: c.View.Node, Server: server}
}

func (c *content) focused() bool { return c.focus() != hops.Focus{} }

// narrowed returns a copy of the report with only the findings and workloads of the view's finding, node and server.
func (c *content) narrowed() *report.Report {
	r, focus, present := *c.Report, c.focus(), map[workload.Ref]bool{}
	if !c.focused() && c.View.Finding == "" {
		return &r
	}
	for _, flow := range c.Diagnosis.Account.Flows(focus) {
		present[flow.Workload] = true
	}
	affected := map[workload.Ref]bool{}
	keep := func(all []finding.Finding) (kept []finding.Finding) {
		for _, f := range all {
			own := f.Hop == finding.InWorkload && !focus.Server.IsValid() && slices.ContainsFunc(f.Affected, func(ref workload.Ref) bool { return present[ref] })
			there := !c.focused() || own || slices.Contains(f.Servers, c.View.Server) || c.Diagnosis.Account.Touches(focus, &f)
			if there && (c.View.Finding == "" || c.View.Finding == string(f.ID)) {
				kept = append(kept, f)
				for _, ref := range f.Affected {
					affected[ref] = true
				}
			}
		}
		return kept
	}
	r.Findings, r.Workloads = keep(r.Findings), slices.Clone(r.Workloads)
	for i := range r.Workloads {
		r.Workloads[i].Findings = keep(r.Workloads[i].Findings)
	}
	if c.View.Finding != "" {
		r.Keep(func(ref workload.Ref) bool { return affected[ref] })
	}
	return &r
}

// focusTables stands in for the report's, since lookups and names are not counted by node or by server.
func (c *content) focusTables(r *report.Report) []report.Table {
	where := strings.TrimSpace(phrase.Either(c.View.Node != "", "on "+c.View.Node, "") + phrase.Either(c.View.Server != "", " at "+c.View.Server, ""))
	sums := map[workload.Ref]hops.Flow{}
	var hurt uint64
	for _, f := range c.Diagnosis.Account.Flows(c.focus()) {
		sum := sums[f.Workload]
		sums[f.Workload], hurt = hops.Flow{Steps: sum.Steps + f.Steps, Failed: sum.Failed + f.Failed, Delayed: sum.Delayed + f.Delayed}, hurt+f.Failed+f.Delayed
	}
	delete(sums, workload.Ref{})
	c.Warnings = append(c.Warnings, report.Note{Label: phrase.Upper(where), Text: phrase.Count(hurt, "lookup") + " hurt. All below is narrowed to that, and the verdict above is not."})

	t := report.Table{Title: "Workloads " + where, Columns: []report.Column{
		{Name: "Workload", Kind: report.Targets}, {Name: "Failed", Kind: report.Numbers}, {Name: "Slow", Kind: report.Numbers},
	}}
	if c.View.Server == "" {
		t.Columns = append(t.Columns, report.Column{Name: "Steps", Kind: report.Numbers})
	} else {
		t.Note = "A server's good answers are not counted by workload, so these are the workloads that had trouble there."
	}
	number := func(n uint64, bad bool) report.Cell {
		return report.Cell{Text: phrase.Number(n), Value: float64(n), Bad: bad && n > 0}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(sums), func(a, b workload.Ref) int {
		return cmp.Or(cmp.Compare(sums[b].Failed+sums[b].Delayed, sums[a].Failed+sums[a].Delayed), cmp.Compare(sums[b].Steps, sums[a].Steps), a.Compare(b))
	}) {
		row := []report.Cell{{Text: ref.String(), Workload: ref}, number(sums[ref].Failed, true), number(sums[ref].Delayed, true), number(sums[ref].Steps, false)}
		t.Rows = append(t.Rows, row[:len(t.Columns)])
	}
	servers := r.ServerTable()
	servers.Rows = slices.DeleteFunc(servers.Rows, func(row []report.Cell) bool { return row[0].Server != c.View.Server || c.View.Node != "" })
	return slices.DeleteFunc([]report.Table{t, servers}, func(t report.Table) bool { return len(t.Rows) == 0 })
}
