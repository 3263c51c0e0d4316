package workload

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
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
	Selector        map[string]string
}

// NewService describes a Service.
func NewService(s *corev1.Service) *Service {
	service := &Service{
		Namespace: s.Namespace, Name: s.Name, Selector: s.Spec.Selector,
		Created: s.CreationTimestamp.Time, Headless: s.Spec.ClusterIP == corev1.ClusterIPNone,
		ClusterIPs: parseAddrs(append([]string{s.Spec.ClusterIP}, s.Spec.ClusterIPs...)),
	}
	if s.Spec.Type == corev1.ServiceTypeExternalName {
		service.ExternalName = s.Spec.ExternalName
	}
	return service
}

// Pods returns the target that is the Service's pods.
func (s *Service) Pods() (Target, error) {
	if len(s.Selector) == 0 {
		return Target{}, fmt.Errorf("svc/%s has no selector, and so no pods; for who looks it up, use dnsprobe callers", s.Name)
	}
	return Target{Namespace: s.Namespace, Selector: labels.Set(s.Selector).String()}, nil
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

// HasNamespace reports whether any pod or Service is in a namespace.
func (o *Objects) HasNamespace(name string) bool {
	return slices.ContainsFunc(o.Pods, func(p *Pod) bool { return p.Workload.Namespace == name }) ||
		slices.ContainsFunc(o.Services, func(s *Service) bool { return s.Namespace == name })
}

// Service returns the one of some name in a namespace or, if that is empty, in any. It is nil if there is none.
func (o *Objects) Service(namespace, name string) (found *Service, err error) {
	for _, s := range o.Services {
		if s.Name != name || namespace != "" && s.Namespace != namespace {
			continue
		}
		if found != nil {
			return nil, fmt.Errorf("svc/%s is in %s and in %s; choose one with -n", name, found.Namespace, s.Namespace)
		}
		found = s
	}
	return found, nil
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
