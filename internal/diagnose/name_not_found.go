package diagnose

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// nameNotFound is the finding for a failing name that no other rule explains.
func nameNotFound(n *summary.Name) *Finding {
	f := &Finding{
		ID:   "name-not-found",
		Fix:  "Correct the name in the workload's configuration, or create what it refers to.",
		Risk: "An optional dependency is expected to be missing; then turn the lookup off.",
	}
	switch {
	case n.Outcome == analyze.Failed:
		f.Evidence = fmt.Sprintf(" The last step of the latest one ended in %s.", n.Result)
		f.Fix = "Look at the step that breaks, with dnsprobe trace --failed, and at the server for that zone."
		f.Risk = "Shorter timeouts or more attempts add load to a server that is already in trouble."
	case n.Result == analyze.NoData:
		f.Evidence = " The name exists, but has no record of the type asked for."
	}
	return f
}
