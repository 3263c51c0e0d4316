package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/summary"
)

func partialView(s *subject) []Finding {
	reasons := blindSpots(s.Workload)
	if len(reasons) == 0 {
		return nil
	}
	return []Finding{{
		ID: "partial-view", Severity: Info,
		Evidence: "Not every step of this workload's lookups shows here: " + strings.Join(reasons, "; ") + ".",
		Fix:      "Usually none. For a client on another node, capture on that node too.",
		Risk:     "Its names may look cheaper than they are, so do not lower ndots on this evidence.",
	}}
}

// blindSpots returns the reasons why a workload's lookups are not seen whole.
func blindSpots(w *summary.Workload) (reasons []string) {
	if w.Partial > 0 {
		reasons = append(reasons, fmt.Sprintf("%s came from another node, and were seen only where they reached this node's server", count(w.Partial, "lookup")))
	}
	if i := slices.IndexFunc(w.Names, func(n *summary.Name) bool { return n.Signs[summary.Completed] > 0 && !n.Partial }); i >= 0 {
		reasons = append(reasons, "the first step for "+w.Names[i].Name+" was answered with an alias for a later one, consistent with autopath or a proxy")
	}
	if w.Mesh {
		reasons = append(reasons, "its pods have a mesh proxy, which may answer inside the pod")
	}
	return reasons
}
