package workload

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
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
	Ports           []Port
	// DNS is set if one of those is 53.
	DNS bool
}

// A Port is one of a Service's, as its SRV record has it: in lower case.
type Port struct{ Name, Protocol string }

// SRV returns the first two labels of that record's name.
func (p Port) SRV() string { return "_" + p.Name + "._" + p.Protocol }

// String returns the Service as a target.
func (s *Service) String() string { return s.Namespace + "/svc/" + s.Name }

// Pods returns the target that is the Service's pods.
func (s *Service) Pods() (Target, error) {
	if len(s.Selector) == 0 {
		return Target{}, fmt.Errorf("svc/%s has no selector, and so no pods; for who looks it up, use dnsprobe callers", s.Name)
	}
	var terms []string
	for _, key := range slices.Sorted(maps.Keys(s.Selector)) {
		terms = append(terms, key+"="+s.Selector[key])
	}
	return Target{Namespace: s.Namespace, Selector: strings.Join(terms, ",")}, nil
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

// A Node is what dnsprobe uses of one.
type Node struct {
	Name  string
	Addrs []netip.Addr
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
