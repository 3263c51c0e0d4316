package names

import (
	"fmt"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// isLibraryProbe reports whether a name is one that gRPC asks for in case it exists.
func isLibraryProbe(name string) bool {
	return strings.HasPrefix(name, "_grpc_config.") || strings.HasPrefix(name, "_grpclb._tcp.")
}

func libraryProbes(s *subject) []finding.Finding {
	names, total := s.where(func(n *tally.Name) bool { return n.Outcome != analyze.Resolved && isLibraryProbe(n.Name) })
	if len(names) == 0 {
		return nil
	}
	return []finding.Finding{{
		ID: "library-probes", Severity: finding.Info, Weight: total.Queries, Seen: spanOf(names...),
		Summary: "a library looks for records that are expected to be missing",
		Evidence: fmt.Sprintf("gRPC looked for optional records (%s), as it does beside each address lookup. That they are missing is expected, and cost %s in %s.",
			listNames(names), phrase.Count(total.Queries, "query"), phrase.Count(total.Lookups, "lookup")),
		Fix:  "Turn service config and grpclb lookups off in the client; in Go, with grpc.WithDisableServiceConfig.",
		Risk: "Not where service configuration really is served through DNS.",
	}}
}
