package names

import (
	"fmt"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
)

func wrongClusterDomain(s *subject, n *tally.Name) *finding.Finding {
	service, written, ok := strings.Cut(n.Name, ".svc.")
	if !ok || !strings.Contains(service, ".") || s.domain == "" || written == s.domain || written == "clusterset.local" {
		return nil
	}
	return &finding.Finding{
		ID:       "wrong-cluster-domain",
		Evidence: fmt.Sprintf(" It ends in %s, but this cluster's domain is %s.", written, s.domain),
		Fix:      fmt.Sprintf("Set the chart's cluster domain to %s, or use %s.svc, and reissue certificates that name the old one.", s.domain, service),
		Risk:     fmt.Sprintf("%s.svc fails for a client that does not search, and on musl with ndots below %d.", service, strings.Count(service, ".")+2),
	}
}
