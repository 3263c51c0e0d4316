package names

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// srvPortMissing: an SRV name is for a port that its Service lacks. Programs try such names in case they exist,
// so it counts only if the workload has found that Service in no other way.
func srvPortMissing(s *subject, n *tally.Name) *finding.Finding {
	port, service := s.srvTarget(n)
	if service == nil || isLibraryProbe(n.Name) || slices.Contains(service.Ports, port) {
		return nil
	}
	full := service.Name + "." + service.Namespace + ".svc." + s.domain
	var tried []string
	for _, other := range s.names {
		if resolved := "." + other.ResolvedAs(); other.Outcome == analyze.Resolved && strings.HasSuffix(resolved, "."+full) {
			return nil
		}
		if p, same := s.srvTarget(other); same == service {
			tried = append(tried, p.SRV())
		}
	}
	slices.SortFunc(tried, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	var names []string
	for _, p := range service.Ports {
		names = append(names, cmp.Or(p.Name, "one without a name"))
	}
	return &finding.Finding{
		ID: "srv-port-missing", Summary: fmt.Sprintf("%s has no port for %s", service, tried[0]),
		Evidence: fmt.Sprintf(" %s has no port named %s. It has %s.", service, port.Name, cmp.Or(phrase.List(names), "none")),
		Fix:      fmt.Sprintf("Name the Service's port as the client expects, or give the client that port's name. It tried %s.", phrase.List(tried)),
		Risk:     "Whatever else refers to the port by its name, such as an Ingress or a ServiceMonitor, has to change with it.",
	}
}

// srvTarget returns the port and the Service that a name such as _https._tcp.web is for. The Service is nil if there is none.
func (s *subject) srvTarget(n *tally.Name) (port workload.Port, service *workload.Service) {
	for _, name := range s.clusterNames(n) {
		if labels := strings.SplitN(name, ".", 3); n.Type == dns.TypeSRV && len(labels) == 3 && service == nil {
			port = workload.Port{Name: strings.TrimPrefix(labels[0], "_"), Protocol: strings.TrimPrefix(labels[1], "_")}
			service = s.cluster.ServiceNamed(labels[2])
		}
	}
	return port, service
}
