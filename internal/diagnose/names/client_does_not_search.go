package names

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
)

func clientDoesNotSearch(s *subject, n *tally.Name) *finding.Finding {
	domain := cmp.Or(s.domain, "CLUSTER-DOMAIN")
	var full string
	switch {
	case uint64(n.Signs[tally.BareOnly]) < n.Lookups:
		return nil
	case !strings.Contains(n.Name, ".") && s.namespace != "":
		full = fmt.Sprintf("%s.%s.svc.%s", n.Name, s.likelyNamespace(n.Name), domain)
	case s.needsSearch(n.Name):
		full = strings.TrimSuffix(n.Name, ".svc") + ".svc." + domain
	default:
		return nil
	}
	return &finding.Finding{
		ID: "client-does-not-search", Unproven: !strings.Contains(n.Name, ".") && s.cluster.Services(n.Name) == nil,
		Evidence: " It was sent as written, under no suffix: consistent with a client that ignores the search list, as nginx's and HAProxy's resolvers do.",
		Fix:      "Give that client the full name, probably " + full + ".",
		Risk:     "The full name holds the cluster domain, so it differs between clusters.",
	}
}

// likelyNamespace returns the workload's own namespace, unless only another has such a Service.
func (s *subject) likelyNamespace(service string) string {
	if found := s.cluster.Services(service); len(found) == 1 {
		return found[0].Namespace
	}
	return s.namespace
}
