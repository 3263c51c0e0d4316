package html

import (
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/patch"
)

// A page has so many cases of each cause, and links to so many workloads from each.
const maxCases, maxLinked = 10, 8

type cause struct {
	report.Cause
	Entries []entry
}

// An entry is a case, with its number on the charts if it has one.
type entry struct {
	report.Case
	Number int
	// New is set if a baseline lacks it.
	New  bool
	Walk *waterfall
	// Commands can be copied. Links lead to its own view, and to its workloads'.
	Commands []command
	Links    []link
}

type command struct{ Purpose, Line string }

type link struct{ Text, URL string }

// addFindings returns the entries that are marked on the charts: the faults, and not the costs.
func (c *content) addFindings(r *report.Report) (marked []entry) {
	add := func(from report.Case) entry {
		e := c.newEntry(from)
		e.New = r.Comparison != nil && from.Active && r.Comparison.IsNew(&from.Finding)
		if (from.Severity != finding.Info || !from.Active) && !from.OnlyCosts {
			e.Number = len(marked) + 1
			marked = append(marked, e)
		}
		return e
	}
	for _, from := range r.Causes(true, maxCases) {
		list, next := &c.Active, cause{Cause: from}
		if from.Severity == finding.Info {
			list = &c.Minor
		}
		for i, each := range from.Cases {
			// A fix is said once for all cases that have it, but one that is for a workload has to name each.
			if each.Fix == "" && i > 0 && each.OnlyCosts {
				each.Fix = phrase.Upper(each.Next) + "."
			}
			next.Entries = append(next.Entries, add(each))
		}
		*list = append(*list, next)
	}
	over := r.Over()
	c.MoreOver = max(0, len(over)-maxCases)
	for _, each := range over[:len(over)-c.MoreOver] {
		c.Over = append(c.Over, add(each))
	}
	return marked
}

func (c *content) newEntry(from report.Case) entry {
	e := entry{Case: from, Walk: waterfallFor(from.Finding, c.Set.Detail.Samples, c.Report.Period)}
	e.Summary = phrase.Upper(e.Summary)
	// A name keeps its case.
	if first, _, _ := strings.Cut(from.Summary, " "); strings.ContainsAny(first, "./-_") || first == from.Name {
		e.Summary = from.Summary
	}
	if len(e.Affected) == 1 {
		ref := e.Affected[0]
		e.Fix = strings.ReplaceAll(e.Fix, "this workload", ref.String())
		if f := c.Diagnosis.Forecasts[ref]; e.Active && e.OnlyCosts && f != nil && f.Safe && len(c.Report.Workloads) > 1 {
			e.Commands = c.patchCommand(ref)
		}
		if e.Active && !e.OnlyCosts && c.OnCluster && !ref.Reserved() {
			e.Commands = append(e.Commands, command{"See its lookups", phrase.Command("dnsprobe", "trace", "-n", ref.Namespace, ref.Target(), "--since", "10m")})
		}
	}
	if strings.HasPrefix(e.Next, "kubectl ") && e.Active && !c.Redacted {
		e.Commands = append(e.Commands, command{"Next", phrase.Command(strings.Fields(e.Next)...)})
	}
	if c.Live != nil {
		e.Links = []link{{"Only this finding", c.findingLink(&e.Finding)}}
		for _, ref := range e.Affected[:min(len(e.Affected), maxLinked)] {
			e.Links = append(e.Links, link{ref.String(), c.workloadLink(ref)})
		}
	}
	return e
}

// findingLink shows some time around a finding, so that its edges can be seen.
func (c *content) findingLink(f *finding.Finding) string {
	first, last := time.Time(f.FirstSeen), time.Time(f.LastSeen)
	margin, since, until := max(30*time.Second, last.Sub(first)/4), c.View.Since, c.View.Until
	if first.Add(-margin).After(time.Time(c.Report.Period.Start)) {
		since = stamp(first.Add(-margin))
	}
	if !f.Active && last.Add(margin).Before(time.Time(c.Report.Period.End)) {
		until = stamp(last.Add(margin))
	}
	return c.Link("finding", string(f.ID), "since", since, "until", until)
}

func stamp(t time.Time) string { return t.Local().Format(time.RFC3339) }

func (c *content) patchCommand(ref workload.Ref) []command {
	if c.Redacted {
		return []command{{Purpose: "A redacted page has no patch, since its names are made up."}}
	}
	single, err := patch.For(ref, c.Diagnosis.Forecasts[ref], c.Template)
	if err != nil {
		return []command{{Purpose: "No patch: " + err.Error() + "."}}
	}
	purpose := "Patch " + ref.String() + ", which restarts its pods"
	if warning := single.Warning(); warning != nil {
		purpose += ". Mind that " + warning.Error()
	}
	return []command{{purpose, single.Command()}}
}

// A workloadPart is what a page about one workload has besides.
type workloadPart struct {
	Patch []command
	Walks []*waterfall
	// Trace is the URL of its lookups, in the live view.
	Trace string
}

func (c *content) newWorkloadPart(ref workload.Ref) *workloadPart {
	const maxWalks = 6
	part := &workloadPart{Trace: "trace?" + View{Workload: ref.String(), Since: c.View.Since, Until: c.View.Until}.Query().Encode()}
	if f := c.Diagnosis.Forecasts[ref]; f != nil && (f.Recommended > 0 || f.AfterRewrite > 0) {
		part.Patch = c.patchCommand(ref)
	}
	samples := slices.DeleteFunc(slices.Clone(c.Set.Detail.Samples), func(l snapshot.Lookup) bool { return l.Client.Workload != ref })
	interest := func(l snapshot.Lookup) int {
		return slices.Index([]bool{snapshot.Troubled(l.Lookup), snapshot.Failed(l.Lookup), l.Lookup.Wasted > 0, true}, true)
	}
	slices.SortStableFunc(samples, func(a, b snapshot.Lookup) int { return interest(a) - interest(b) })
	// Two of each kind, with different names.
	names, kinds := map[string]bool{}, map[int]int{}
	for _, l := range samples {
		if len(part.Walks) < maxWalks && !names[l.Lookup.Name] && kinds[interest(l)] < 2 {
			names[l.Lookup.Name], part.Walks = true, append(part.Walks, newWaterfall(&l, c.Report.Period))
			kinds[interest(l)]++
		}
	}
	return part
}
