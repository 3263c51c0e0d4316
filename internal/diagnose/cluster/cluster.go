// Package cluster indexes the objects that findings refer to. A user may read only some of them, or none, so absence proves little.
package cluster

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A Cluster is that index.
type Cluster struct {
	// services holds them by name, and spaces by namespace.
	services, spaces map[string][]*workload.Service
	byAddr           map[netip.Addr]*workload.Service
	endpoints        map[name][]workload.Endpoint
	// places holds the pods by address, and nodes the names of those.
	places     map[netip.Addr]place
	nodes      map[netip.Addr]string
	pods       map[name]*workload.Pod
	byWorkload map[workload.Ref][]*workload.Pod
	// HostPods are those on the host network.
	HostPods []*workload.Pod
	// Nodes are the names of those.
	Nodes []string
	// DNS are the Services that have port 53.
	DNS []*workload.Service
}

type name struct{ namespace, name string }

// A place is a pod and its node.
type place struct {
	name
	node string
}

// New indexes some objects, which may be nil.
func New(objects *workload.Objects) *Cluster {
	c := &Cluster{
		services: map[string][]*workload.Service{}, spaces: map[string][]*workload.Service{},
		byAddr: map[netip.Addr]*workload.Service{}, endpoints: map[name][]workload.Endpoint{},
		places: map[netip.Addr]place{}, nodes: map[netip.Addr]string{}, pods: map[name]*workload.Pod{}, byWorkload: map[workload.Ref][]*workload.Pod{},
	}
	if objects == nil {
		return c
	}
	for _, service := range objects.Services {
		c.services[service.Name] = append(c.services[service.Name], service)
		c.spaces[service.Namespace] = append(c.spaces[service.Namespace], service)
		for _, addr := range service.ClusterIPs {
			c.byAddr[addr] = service
		}
		if service.DNS {
			c.DNS = append(c.DNS, service)
		}
	}
	for _, node := range objects.Nodes {
		c.Nodes = append(c.Nodes, node.Name)
		for _, addr := range node.Addrs {
			c.nodes[addr] = node.Name
		}
	}
	// An address is last that of the pod which has it now.
	for _, finished := range []bool{true, false} {
		for _, pod := range objects.Pods {
			if pod.Finished.IsZero() != finished {
				c.addPod(pod)
			}
		}
	}
	for _, slice := range objects.Endpoints {
		key := name{slice.Namespace, slice.Service}
		c.endpoints[key] = append(c.endpoints[key], slice.Items...)
		for _, e := range slice.Items {
			if e.Pod != "" {
				c.places[e.Addr] = place{name{slice.Namespace, e.Pod}, e.Node}
			}
		}
	}
	return c
}

func (c *Cluster) addPod(pod *workload.Pod) {
	key := name{pod.Workload.Namespace, pod.Pod}
	c.pods[key], c.byWorkload[pod.Workload] = pod, append(c.byWorkload[pod.Workload], pod)
	if pod.HostNetwork && pod.Finished.IsZero() {
		c.HostPods, c.Nodes = append(c.HostPods, pod), append(c.Nodes, pod.Node)
	} else if !pod.HostNetwork {
		for _, addr := range pod.Addrs {
			c.places[addr] = place{key, pod.Node}
		}
	}
}

// HasServices reports whether any are known.
func (c *Cluster) HasServices() bool { return len(c.services) > 0 }

// HasAllServices reports whether those of every namespace seem to be.
func (c *Cluster) HasAllServices() bool {
	return c.Service("default", "kubernetes") != nil && len(c.DNS) > 0
}

// HasEndpoints reports whether any EndpointSlice is known.
func (c *Cluster) HasEndpoints() bool { return len(c.endpoints) > 0 }

// Services returns those of one name, in any namespace.
func (c *Cluster) Services(name string) []*workload.Service { return c.services[name] }

// ServicesIn returns those of a namespace.
func (c *Cluster) ServicesIn(namespace string) []*workload.Service { return c.spaces[namespace] }

// Service returns one, or nil.
func (c *Cluster) Service(namespace, name string) *workload.Service {
	for _, service := range c.services[name] {
		if service.Namespace == namespace {
			return service
		}
	}
	return nil
}

// ServiceNamed returns the one whose own full name this is, or nil.
func (c *Cluster) ServiceNamed(name string) *workload.Service {
	if labels := strings.SplitN(name, ".", 4); len(labels) == 4 && labels[2] == "svc" {
		return c.Service(labels[1], labels[0])
	}
	return nil
}

// ServiceAt returns the one that has an address, or nil.
func (c *Cluster) ServiceAt(addr netip.Addr) *workload.Service { return c.byAddr[addr] }

// Endpoints returns those of a Service, which may be nil.
func (c *Cluster) Endpoints(s *workload.Service) []workload.Endpoint {
	if s == nil {
		return nil
	}
	return c.endpoints[name{s.Namespace, s.Name}]
}

// ReadyEndpoints counts those of a Service, which may be nil, and reports whether the objects can tell.
func (c *Cluster) ReadyEndpoints(s *workload.Service) (ready int, known bool) {
	for _, e := range c.Endpoints(s) {
		if e.Ready {
			ready++
		}
	}
	return ready, s != nil && c.HasEndpoints()
}

// IsEndpoint reports whether an address is a ready one of the Service at another.
func (c *Cluster) IsEndpoint(service, addr netip.Addr) bool {
	return slices.ContainsFunc(c.Endpoints(c.byAddr[service]), func(e workload.Endpoint) bool { return e.Addr == addr && e.Ready })
}

// Pod returns one, or nil.
func (c *Cluster) Pod(namespace, pod string) *workload.Pod { return c.pods[name{namespace, pod}] }

// PodAt returns the one that has an address, or nil.
func (c *Cluster) PodAt(addr netip.Addr) *workload.Pod { return c.pods[c.places[addr].name] }

// Pods returns a workload's. For the host network, they are all that may have made its lookups.
func (c *Cluster) Pods(ref workload.Ref) []*workload.Pod {
	if ref == workload.Host {
		return c.HostPods
	}
	return c.byWorkload[ref]
}

// NodeOf returns the node that has an address, or whose pod has, or "".
func (c *Cluster) NodeOf(addr netip.Addr) string {
	if node := c.nodes[addr]; node != "" {
		return node
	}
	return c.places[addr].node
}

// Knows reports whether a Service, a pod or a node has an address.
func (c *Cluster) Knows(addr netip.Addr) bool { return c.Holder(addr) != "" || c.nodes[addr] != "" }

// IsStale reports whether an address looks like a Service's, but is none's. No object states their range, so it takes the usual least, a /16.
func (c *Cluster) IsStale(addr netip.Addr) bool {
	api := c.Service("default", "kubernetes")
	return api != nil && !c.Knows(addr) && slices.ContainsFunc(api.ClusterIPs, func(ip netip.Addr) bool { return ip.Is4() && netip.PrefixFrom(ip, 16).Contains(addr) })
}

// IsNear reports whether an address may be in the cluster's ranges: in the same /16, or /48, as one that is known.
func (c *Cluster) IsNear(addr netip.Addr) bool {
	near := netip.PrefixFrom(addr, 16)
	if addr.Is6() {
		near = netip.PrefixFrom(addr, 48)
	}
	return slices.ContainsFunc(slices.AppendSeq(slices.Collect(maps.Keys(c.byAddr)), maps.Keys(c.places)), near.Contains)
}

// Holder returns the Service or the pod that has an address, as a target, or "".
func (c *Cluster) Holder(addr netip.Addr) string {
	if service := c.byAddr[addr]; service != nil {
		return service.String()
	}
	if p, ok := c.places[addr]; ok {
		return p.namespace + "/pod/" + p.name.name
	}
	return ""
}

// Describe returns an address, with what has it if that is known.
func (c *Cluster) Describe(addr netip.Addr) string {
	switch holder, node := c.Holder(addr), c.places[addr].node; {
	case holder == "":
		return addr.String()
	case node != "":
		return fmt.Sprintf("%s (%s on %s)", addr, holder, node)
	default:
		return fmt.Sprintf("%s (%s)", addr, holder)
	}
}

// Brief is [Cluster.Describe] for the verdict, with only the name of a pod.
func (c *Cluster) Brief(addr netip.Addr) string {
	if p, ok := c.places[addr]; ok {
		return fmt.Sprintf("%s (%s)", addr, p.name.name)
	}
	return addr.String()
}
