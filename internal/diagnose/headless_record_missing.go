package diagnose

import (
	"fmt"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
)

func headlessRecordMissing(s *subject, n *tally.Name) *Finding {
	part, qualified := s.clusterPart(n.Name)
	labels := strings.Split(part, ".")
	if len(labels) == 2 && !qualified {
		labels = append(labels, s.namespace)
	}
	if len(labels) != 3 {
		return nil
	}
	host, service := labels[0], s.cluster.service(labels[2], labels[1])
	if service == nil || len(s.cluster.endpoints) == 0 {
		return nil
	}
	key := serviceKey{service.Namespace, service.Name}
	about := fmt.Sprintf(" %s/svc/%s", key.namespace, key.name)

	f := &Finding{
		ID:   "headless-record-missing",
		Risk: "Publishing not-ready addresses sends that Service's clients to pods that cannot serve.",
	}
	switch state := s.cluster.endpoint(key, host); {
	case !service.Headless:
		if state == absent {
			return nil
		}
		f.Evidence = about + " is not headless, so DNS need not publish a record for each of its pods."
		f.Fix = "Point the StatefulSet's serviceName at a Service with clusterIP: None."
	case state == absent:
		f.Evidence = fmt.Sprintf("%s exists, but the endpoint %s is absent from it.", about, host)
		f.Fix = "Check that the pod exists and that the Service selects it. Its serviceName or subdomain must be " + key.name + "."
	case state == notReady:
		f.Evidence = fmt.Sprintf("%s has the endpoint %s, but it is not ready.", about, host)
		f.Fix = "Make the pod ready. If peers must find each other first, set publishNotReadyAddresses on a Service used only for that."
	default:
		f.Evidence = fmt.Sprintf("%s has the endpoint %s, and it is ready now: consistent with a record that the DNS provider had not published, or a cached denial.", about, host)
		f.Fix = "Check the DNS provider's view of the endpoint, shorten negative caching for the cluster zone, and retry in the client."
		f.Risk = "Removing the cache altogether sends every external search miss upstream."
	}
	return f
}

type endpointState int

const (
	absent endpointState = iota
	notReady
	ready
)

func (c *cluster) endpoint(service serviceKey, hostname string) (state endpointState) {
	for _, slice := range c.endpoints[service] {
		for _, e := range slice.Items {
			switch {
			case e.Hostname != hostname:
			case e.Ready:
				return ready
			default:
				state = notReady
			}
		}
	}
	return state
}
