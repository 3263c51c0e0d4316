package kube

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// NewService describes a Service.
func NewService(s *corev1.Service) *workload.Service {
	service := &workload.Service{
		Namespace: s.Namespace, Name: s.Name, Selector: s.Spec.Selector,
		Created: s.CreationTimestamp.Time, Headless: s.Spec.ClusterIP == corev1.ClusterIPNone,
		ClusterIPs: parseAddrs(append([]string{s.Spec.ClusterIP}, s.Spec.ClusterIPs...)),
	}
	for _, port := range s.Spec.Ports {
		protocol := strings.ToLower(string(cmp.Or(port.Protocol, corev1.ProtocolTCP)))
		service.Ports, service.DNS = append(service.Ports, workload.Port{Name: port.Name, Protocol: protocol}), service.DNS || port.Port == 53
	}
	if s.Spec.Type == corev1.ServiceTypeExternalName {
		service.ExternalName = s.Spec.ExternalName
	}
	return service
}

// NewEndpoints describes an EndpointSlice.
func NewEndpoints(slice *discoveryv1.EndpointSlice) *workload.Endpoints {
	all := &workload.Endpoints{Namespace: slice.Namespace, Service: slice.Labels[discoveryv1.LabelServiceName], Items: make([]workload.Endpoint, len(slice.Endpoints))}
	for i, from := range slice.Endpoints {
		// A readiness that is not stated means ready.
		e := workload.Endpoint{Hostname: ptr.Deref(from.Hostname, ""), Node: ptr.Deref(from.NodeName, ""), Ready: ptr.Deref(from.Conditions.Ready, true)}
		if addrs := parseAddrs(from.Addresses); len(addrs) > 0 {
			e.Addr = addrs[0]
		}
		if from.TargetRef != nil {
			e.Pod = from.TargetRef.Name
		}
		all.Items[i] = e
	}
	return all
}

func newNode(n *corev1.Node) *workload.Node {
	var texts []string
	for _, address := range n.Status.Addresses {
		texts = append(texts, address.Address)
	}
	return &workload.Node{Name: n.Name, Addrs: parseAddrs(texts)}
}
