package names

import (
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
)

func partialView(s *subject) []finding.Finding {
	reasons := coverage.ViewLimits(s.Workload)
	if len(reasons) == 0 {
		return nil
	}
	return []finding.Finding{{
		ID: "partial-view", Severity: finding.Info, Seen: spanOf(s.Names...),
		Summary:  "not every step of its lookups shows",
		Evidence: "Not every step of this workload's lookups shows here: " + strings.Join(reasons, "; ") + ".",
		Fix:      "Usually none. For a client on another node, capture on that node too.",
		Risk:     "Its names may look cheaper than they are, so do not lower ndots on this evidence.",
	}}
}
