package names

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
)

func brokenAlias(s *subject, n *tally.Name) *finding.Finding {
	f := &finding.Finding{ID: "broken-alias", Risk: "The name itself is right. Changing it in the workload leaves the alias broken for its other users."}
	for _, name := range s.clusterNames(n) {
		service := s.cluster.ServiceNamed(name)
		if service == nil || service.ExternalName == "" {
			continue
		}
		target := strings.TrimSuffix(service.ExternalName, ".")
		f.Evidence = fmt.Sprintf(" %s/svc/%s is an ExternalName Service, and its target %s does not resolve.", service.Namespace, service.Name, target)
		f.Fix = "Correct the Service's externalName, or create " + target + ". It has to be a full name: no search list applies to it."
		if _, err := netip.ParseAddr(target); err == nil {
			f.Evidence += " An address there is taken for a name."
			f.Fix = "Make it a Service without a selector, and give it an EndpointSlice with " + target + "."
		}
		return f
	}
	if n.Dangling == "" {
		return nil
	}
	f.Evidence = " It is an alias for " + n.Dangling + ", which does not resolve."
	f.Fix = "Correct the CNAME record or the ExternalName Service, or create " + n.Dangling + "."
	return f
}

// clusterNames returns the names of Services that a lookup can mean.
func (s *subject) clusterNames(n *tally.Name) []string {
	if uint64(n.Signs[tally.BareOnly]) >= n.Lookups {
		return []string{n.Name}
	}
	return []string{n.Name + "." + s.namespace + ".svc." + s.domain, n.Name + ".svc." + s.domain, n.Name + "." + s.domain, n.Name}
}
