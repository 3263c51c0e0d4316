package workload

import (
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// Objects are what dnsprobe uses of a cluster's state.
type Objects struct {
	Pods      []*Pod
	Services  []*Service
	Endpoints []*Endpoints
	Nodes     []*Node
}

// A Service is what dnsprobe uses of one.
type Service struct {
	Namespace, Name string
	ClusterIPs      []netip.Addr
	Headless        bool
	ExternalName    string
	Created         time.Time
}

// NewService describes a Service.
func NewService(s *corev1.Service) *Service {
	service := &Service{
		Namespace: s.Namespace, Name: s.Name, Created: s.CreationTimestamp.Time, Headless: s.Spec.ClusterIP == corev1.ClusterIPNone,
		ClusterIPs: parseAddrs(append([]string{s.Spec.ClusterIP}, s.Spec.ClusterIPs...)),
	}
	if s.Spec.Type == corev1.ServiceTypeExternalName {
		service.ExternalName = s.Spec.ExternalName
	}
	return service
}

// Endpoints are those in one EndpointSlice.
type Endpoints struct {
	Namespace, Service string
	Items              []Endpoint
}

// An Endpoint is one address behind a Service. Its strings may be empty.
type Endpoint struct {
	Addr                netip.Addr
	Hostname, Pod, Node string
	Ready               bool
}

// NewEndpoints describes an EndpointSlice.
func NewEndpoints(slice *discoveryv1.EndpointSlice) *Endpoints {
	all := &Endpoints{Namespace: slice.Namespace, Service: slice.Labels[discoveryv1.LabelServiceName], Items: make([]Endpoint, len(slice.Endpoints))}
	for i, from := range slice.Endpoints {
		// A readiness that is not stated means ready.
		e := Endpoint{Hostname: ptr.Deref(from.Hostname, ""), Node: ptr.Deref(from.NodeName, ""), Ready: ptr.Deref(from.Conditions.Ready, true)}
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

// A Node is what dnsprobe uses of one.
type Node struct {
	Name  string
	Addrs []netip.Addr
}

func newNode(n *corev1.Node) *Node {
	var texts []string
	for _, address := range n.Status.Addresses {
		texts = append(texts, address.Address)
	}
	return &Node{Name: n.Name, Addrs: parseAddrs(texts)}
}

// DNSConfig returns that of a workload's newest pod, which may be nil.
func (o *Objects) DNSConfig(ref Ref) (*corev1.PodDNSConfig, error) {
	var newest *Pod
	for _, pod := range o.Pods {
		if pod.Workload == ref && (newest == nil || newest.Created.Before(pod.Created)) {
			newest = pod
		}
	}
	if newest == nil {
		return nil, fmt.Errorf("no pod of %s is known, so a patch could not keep its other DNS options; with -r, give --objects", ref)
	}
	return newest.DNSConfig, nil
}
