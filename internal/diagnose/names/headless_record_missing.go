package names

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// headlessRecordMissing explains a headless Service's own name, or that of one of its pods.
func headlessRecordMissing(s *subject, n *tally.Name) *finding.Finding {
	if !s.cluster.HasEndpoints() {
		return nil
	}
	for _, name := range s.clusterNames(n) {
		if service := s.cluster.ServiceNamed(name); service != nil && service.Headless {
			return s.headlessWithoutPods(service)
		}
		host, rest, _ := strings.Cut(name, ".")
		if service := s.cluster.ServiceNamed(rest); service != nil && rest == service.Name+"."+service.Namespace+".svc."+s.domain {
			return s.podRecordMissing(n, service, host)
		}
	}
	return nil
}

const publishingRisk = "Publishing not-ready addresses sends that Service's clients to pods that cannot serve."

func (s *subject) headlessWithoutPods(service *workload.Service) *finding.Finding {
	f := &finding.Finding{ID: "headless-record-missing", Risk: publishingRisk, Unproven: true}
	switch ready, _ := s.cluster.ReadyEndpoints(service); {
	case ready > 0:
		return nil
	case s.cluster.Endpoints(service) == nil:
		f.Severity = finding.Info
		f.Evidence = fmt.Sprintf(" %s is headless and has no pods, as when it is scaled to zero. Its name exists only while it has some.", service)
		f.Fix = "None, if that is meant. Otherwise check the Service's selector."
	default:
		f.Evidence = fmt.Sprintf(" %s is headless, and none of its pods is ready.", service)
		f.Fix = "Make a pod of that Service ready."
	}
	return f
}

func (s *subject) podRecordMissing(n *tally.Name, service *workload.Service, host string) *finding.Finding {
	f := &finding.Finding{ID: "headless-record-missing", Risk: publishingRisk}
	endpoints := s.cluster.Endpoints(service)
	named := slices.IndexFunc(endpoints, func(e workload.Endpoint) bool { return e.Hostname == host })
	// An endpoint has its pod's host name only if the pod's subdomain is the Service.
	nameless := slices.ContainsFunc(endpoints, func(e workload.Endpoint) bool { return e.Hostname == "" && e.Pod == host })
	switch {
	case !service.Headless && named < 0 && !nameless:
		return nil
	case !service.Headless:
		f.Evidence = fmt.Sprintf(" %s is not headless, so DNS need not publish a record for each of its pods.", service)
		f.Fix = "Point the StatefulSet's serviceName at a Service with clusterIP: None."
	case named < 0 && nameless:
		f.Summary = fmt.Sprintf("%s.%s has no record, for its subdomain", host, service.Name)
		f.Evidence = fmt.Sprintf(" %s selects the pod %s, but that pod's subdomain is not %s, so it gets no record there.", service, host, service.Name)
		f.Fix = fmt.Sprintf("Set the StatefulSet's serviceName, or the pod's subdomain, to %s.", service.Name)
		f.Risk = "serviceName cannot be edited: delete the StatefulSet with --cascade=orphan, and create it again. Its pods then need a restart."
	case named < 0:
		// A balancer keeps spare slots, and peers go on asking for one that was scaled away.
		f.Unproven = true
		f.Evidence = fmt.Sprintf(" %s exists, but the endpoint %s is absent from it.", service, host)
		f.Fix = "Check that the pod exists and that the Service selects it. Its serviceName or subdomain must be " + service.Name + "."
	case !endpoints[named].Ready:
		f.Unproven = n.Span().Duration() < longestCache // any rollout does that for a moment
		f.Evidence = fmt.Sprintf(" %s has the endpoint %s, but it is not ready.", service, host)
		f.Fix = "Make the pod ready. If peers must find each other first, set publishNotReadyAddresses on a Service used only for that."
	default:
		f.Unproven = n.Span().Duration() < longestCache
		f.Evidence = fmt.Sprintf(" %s has the endpoint %s, and it is ready now: consistent with a record that the DNS provider had not published, or a cached denial.", service, host)
		f.Fix = "Check the DNS provider's view of the endpoint, shorten negative caching for the cluster zone, and retry in the client."
		f.Risk = "Removing the cache altogether sends every external search miss upstream."
	}
	return f
}
