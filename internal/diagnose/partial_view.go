package diagnose

import (
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
)

func partialView(s *subject) []Finding {
	reasons := coverage.ViewLimits(s.Workload)
	if len(reasons) == 0 {
		return nil
	}
	return []Finding{{
		ID: "partial-view", Severity: Info, seen: spanOf(s.Names...),
		Summary:  "not every step of its lookups shows",
		Evidence: "Not every step of this workload's lookups shows here: " + strings.Join(reasons, "; ") + ".",
		Fix:      "Usually none. For a client on another node, capture on that node too.",
		Risk:     "Its names may look cheaper than they are, so do not lower ndots on this evidence.",
	}}
}
