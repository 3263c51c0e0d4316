package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A cluster is the objects that findings refer to, as far as the user may read them.
type cluster struct {
	services  map[string][]*workload.Service // by name
	byAddr    map[netip.Addr]*workload.Service
	endpoints map[serviceKey][]*workload.Endpoints
	// pods holds the running ones, and nodes the names of those.
	pods  map[netip.Addr]*place
	nodes map[netip.Addr]string
	// homes holds each pod's node, and searches the suffixes that each workload's dnsConfig adds.
	homes    map[workload.ClientKey]string
	searches map[workload.Ref][]string
	// nodeResolving lists the host-network workloads that use the node's resolver.
	nodeResolving []string
}

type serviceKey struct{ namespace, name string }

// A place is a pod, with its namespace, and its node.
type place struct{ pod, node string }

func indexCluster(objects *workload.Objects) *cluster {
	c := &cluster{
		services: map[string][]*workload.Service{}, byAddr: map[netip.Addr]*workload.Service{}, endpoints: map[serviceKey][]*workload.Endpoints{},
		pods: map[netip.Addr]*place{}, nodes: map[netip.Addr]string{}, homes: map[workload.ClientKey]string{}, searches: map[workload.Ref][]string{},
	}
	if objects == nil {
		return c
	}
	for _, service := range objects.Services {
		c.services[service.Name] = append(c.services[service.Name], service)
		for _, addr := range service.ClusterIPs {
			c.byAddr[addr] = service
		}
	}
	for _, slice := range objects.Endpoints {
		key := serviceKey{slice.Namespace, slice.Service}
		c.endpoints[key] = append(c.endpoints[key], slice)
		for _, endpoint := range slice.Items {
			if endpoint.Pod != "" {
				c.pods[endpoint.Addr] = &place{slice.Namespace + "/pod/" + endpoint.Pod, endpoint.Node}
			}
		}
	}
	for _, node := range objects.Nodes {
		for _, addr := range node.Addrs {
			c.nodes[addr] = node.Name
		}
	}
	for _, pod := range objects.Pods {
		c.addPod(pod)
	}
	c.nodeResolving = sortedSet(c.nodeResolving)
	return c
}

func (c *cluster) addPod(pod *workload.Pod) {
	if c.homes[pod.Key] = pod.Node; pod.DNSConfig != nil {
		c.searches[pod.Workload] = pod.DNSConfig.Searches
	}
	switch {
	case !pod.Finished.IsZero():
	case !pod.HostNetwork:
		for _, addr := range pod.Addrs {
			c.pods[addr] = &place{pod.Workload.Namespace + "/pod/" + pod.Pod, pod.Node}
		}
	case pod.DNSPolicy != workload.DNSClusterFirstWithHostNet && pod.DNSPolicy != workload.DNSNone:
		c.nodeResolving = append(c.nodeResolving, pod.Workload.String())
	}
}

func (c *cluster) service(namespace, name string) *workload.Service {
	for _, service := range c.services[name] {
		if service.Namespace == namespace {
			return service
		}
	}
	return nil
}

// serviceNamed returns the Service whose own full name this is, or nil.
func (c *cluster) serviceNamed(name string) *workload.Service {
	if labels := strings.SplitN(name, ".", 4); len(labels) == 4 && labels[2] == "svc" {
		return c.service(labels[1], labels[0])
	}
	return nil
}

func (c *cluster) endpointsAt(addr netip.Addr) (all []workload.Endpoint) {
	if service := c.byAddr[addr]; service != nil {
		for _, slice := range c.endpoints[serviceKey{service.Namespace, service.Name}] {
			all = append(all, slice.Items...)
		}
	}
	return all
}

// readyEndpoints counts those of the Service at an address, and reports whether the objects can tell.
func (c *cluster) readyEndpoints(addr netip.Addr) (ready int, known bool) {
	for _, e := range c.endpointsAt(addr) {
		if e.Ready {
			ready++
		}
	}
	return ready, c.byAddr[addr] != nil && len(c.endpoints) > 0
}

func (c *cluster) isEndpoint(service, addr netip.Addr) bool {
	return slices.ContainsFunc(c.endpointsAt(service), func(e workload.Endpoint) bool { return e.Addr == addr && e.Ready })
}

// isStale reports whether an address looks like a Service's, but is none's. No object states their range, so it takes the usual least, a /16.
func (c *cluster) isStale(addr netip.Addr) bool {
	api := c.service("default", "kubernetes")
	return api != nil && c.byAddr[addr] == nil && c.pods[addr] == nil && c.nodes[addr] == "" &&
		slices.ContainsFunc(api.ClusterIPs, func(ip netip.Addr) bool { return ip.Is4() && netip.PrefixFrom(ip, 16).Contains(addr) })
}

// describe returns an address, with what has it if that is known.
func (c *cluster) describe(addr netip.Addr) string {
	switch holder, pod := c.holder(addr), c.pods[addr]; {
	case holder == "":
		return addr.String()
	case pod != nil && pod.node != "":
		return fmt.Sprintf("%s (%s on %s)", addr, holder, pod.node)
	default:
		return fmt.Sprintf("%s (%s)", addr, holder)
	}
}

// holder returns the Service or the pod that has an address, as a target, or "".
func (c *cluster) holder(addr netip.Addr) string {
	if service := c.byAddr[addr]; service != nil {
		return service.Namespace + "/svc/" + service.Name
	}
	if pod := c.pods[addr]; pod != nil {
		return pod.pod
	}
	return ""
}

// nodeOf returns the name of the node that a view is of. A file is known by the pods in it.
func (c *cluster) nodeOf(v *view) string {
	if v.Live {
		return v.Name
	}
	for _, p := range v.clients {
		if p.Client != nil && c.homes[p.Client.Key] != "" {
			return c.homes[p.Client.Key]
		}
	}
	for _, p := range v.served {
		if pod := c.pods[p.Server]; pod != nil && pod.node != "" {
			return pod.node
		}
	}
	return v.Name
}
