package names

import (
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// expectedName is the note for one that programs usually go on without.
func expectedName(s *subject, n *tally.Name) *finding.Finding {
	why := s.expected(n)
	if why == "" {
		return nil
	}
	return &finding.Finding{
		ID: "name-not-found", Severity: finding.Info, Unproven: true,
		Evidence: " It is " + why + ", and programs usually go on without that.",
		Fix:      "If the program needs it, create the record. Otherwise turn the lookup off, or leave it.",
		Risk:     "A record that is made up to quiet this can send traffic to the wrong place.",
	}
}

// nameNotFound is the finding for a failing name that no other rule explains.
func nameNotFound(s *subject, n *tally.Name) *finding.Finding {
	f := &finding.Finding{
		ID: "name-not-found", Unproven: true,
		Fix:  "Correct the name in the workload's configuration, or create what it refers to.",
		Risk: "An optional dependency is expected to be missing; then turn the lookup off.",
	}
	_, answered := s.answered(n)
	switch meant := s.nearMiss(n); {
	case lacksOneType(n):
		f.Evidence = " The name exists, but has no record of the type asked for."
		f.Fix = "Create that record, or stop asking for it."
		if !answered.IsZero() {
			f.Severity, f.Evidence = finding.Info, f.Evidence+" It resolves for another type."
		}
	case answered.Widen(apart).Overlaps(n.Span()) && !answered.IsZero():
		f.Summary, f.MayBeDNS = s.typed(n)+" resolves only at times", true
		f.Evidence = " It resolved meanwhile too, so it is no misspelling: consistent with caches that have yet to expire, or with servers that disagree."
		f.Fix = "Ask again in a minute, when caches have expired. If it goes on, ask each replica for it with dig."
	case n.Result == analyze.NoData:
		f.Evidence = " The name exists, but has no address."
	case meant != "" && !n.Folded:
		f.Unproven, f.Evidence = false, " It is a near miss of "+meant+", which exists."
		f.Fix = "Write " + meant + ", if that is what was meant."
	}
	return f
}

// lacksOneType reports whether lookups that were not found asked for one type, and met a name that exists without it.
func lacksOneType(n *tally.Name) bool {
	return n.Outcome == analyze.NotFound && n.Types == 1 && !n.Folded && n.Missing+n.Searched+n.Lookups <= n.Queries
}

// resolved returns the lookups of a name that resolved, or nil. A full name that does is counted under its shortest spelling.
func (s *subject) resolved(name string) *tally.Name {
	for _, suffix := range s.Settings.Search {
		if stem, ok := strings.CutSuffix(name, "."+suffix); ok {
			if n := s.Name(stem, analyze.Resolved); n != nil && n.Suffix == suffix {
				return n
			}
		}
	}
	return s.Name(name, analyze.Resolved)
}
