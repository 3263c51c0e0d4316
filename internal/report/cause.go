package report

import (
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A Cause is the active findings of one kind and severity, as people see them.
type Cause struct {
	ID       finding.ID
	Severity finding.Severity
	Cases    []Case
	// More counts the cases that were left out.
	More int
}

// A Case is one of those. Its fix and its risk are empty if an earlier case has the same.
type Case struct {
	finding.Finding
	// Whom names the workloads that suffer, since when, and how many of their lookups were hurt.
	Whom string
}

// Causes returns the active findings, worst first, with or without those that are only info.
// It takes so many cases of each.
func (r *Report) Causes(info bool, limit int) (causes []Cause) {
	said := map[string]bool{}
	once := func(paragraph string) string {
		if said[paragraph] {
			return ""
		}
		said[paragraph] = true
		return paragraph
	}
	for _, f := range r.AllFindings() {
		if !f.Active || f.Severity == finding.Info && !info {
			continue
		}
		i := slices.IndexFunc(causes, func(c Cause) bool { return c.ID == f.ID && c.Severity == f.Severity })
		if i < 0 {
			i, causes = len(causes), append(causes, Cause{ID: f.ID, Severity: f.Severity})
		}
		if len(causes[i].Cases) == limit {
			causes[i].More++
			continue
		}
		causes[i].Cases = append(causes[i].Cases, Case{f, strings.TrimPrefix(whom(f)+", since "+r.Period.Clock(f.FirstSeen)+hurt(f), ", ")})
	}
	for _, cause := range causes {
		for i := range cause.Cases {
			c := &cause.Cases[i]
			c.Fix, c.Risk = once(c.Fix), once(c.Risk)
		}
	}
	return causes
}

// Over returns the findings that are over, worst first.
func (r *Report) Over() (cases []Case) {
	for _, f := range r.AllFindings() {
		if !f.Active {
			cases = append(cases, Case{f, strings.TrimPrefix(whom(f)+", "+r.Period.Clock(f.FirstSeen)+" to "+r.Period.Clock(f.LastSeen)+hurt(f), ", ")})
		}
	}
	return cases
}

func whom(f finding.Finding) string {
	var names []string
	for _, ref := range f.Affected {
		names = append(names, ref.String())
	}
	if f.Containers != nil {
		return phrase.List(names) + " (container " + phrase.List(f.Containers) + ")"
	}
	return phrase.List(names)
}

func hurt(f finding.Finding) string {
	if f.HurtAffected() == 0 {
		return ""
	}
	return ", " + phrase.Number(f.HurtAffected()) + " hurt"
}
