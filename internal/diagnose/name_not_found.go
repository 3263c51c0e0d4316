package diagnose

import (
	"fmt"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// nameNotFound is the finding for a failing name that no other rule explains.
func nameNotFound(s *subject, n *tally.Name) *Finding {
	f := &Finding{
		ID:   "name-not-found",
		Fix:  "Correct the name in the workload's configuration, or create what it refers to.",
		Risk: "An optional dependency is expected to be missing; then turn the lookup off.",
	}
	switch resolved := s.resolved(n.Name); {
	case n.Outcome == analyze.Failed:
		f.Evidence = fmt.Sprintf(" The last step of the latest one ended in %s.", n.Result)
		if n.Result.Conclusive() {
			f.Evidence = " In the latest one, the step that broke was not the last."
		}
		f.Fix = "Look at the step that breaks, with dnsprobe trace --failed, and at the server for that zone."
		f.Risk = "Shorter timeouts or more attempts add load to a server that is already in trouble."
	case resolved != nil && !n.Folded && vanished(n, resolved) && resolved.Last.Before(n.Last):
		f.Evidence = " It resolved before, so it is no misspelling."
		f.Fix = "Restore the record or the Service, or stop asking for it."
		f.Risk = "It may have been retired on purpose. Denials are cached, so it comes back only after some time."
		if len(s.cluster.services) == 0 && s.inCluster(resolved.ResolvedAs()) {
			f.mayBeDNS = true
			f.Evidence += " Without the cluster's objects, a Service that was deleted looks the same as one that cluster DNS has lost."
			f.Fix = "Check that the Service still exists, which --objects does for a capture. If it does, check the DNS pods' logs and the Corefile's kubernetes plugin."
		}
	case lacksOneType(n):
		f.Evidence = " The name exists, but has no record of the type asked for."
		f.Fix = "Create that record, or stop asking for it."
	case n.Result == analyze.NoData:
		f.Evidence = " The name exists, but has no address."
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
