package diagnose

import (
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
	corev1 "k8s.io/api/core/v1"

	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A cluster is the objects that findings refer to, as far as the user may read them.
type cluster struct {
	services  map[string][]*workload.Service // by name
	endpoints map[serviceKey][]*workload.Endpoints
	// pods names the running pods by address.
	pods map[netip.Addr]string
	// nodeResolving lists the host-network workloads that use the node's resolver.
	nodeResolving []string
}

type serviceKey struct{ namespace, name string }

func indexCluster(objects *workload.Objects) *cluster {
	c := &cluster{services: map[string][]*workload.Service{}, endpoints: map[serviceKey][]*workload.Endpoints{}, pods: map[netip.Addr]string{}}
	if objects == nil {
		return c
	}
	for _, service := range objects.Services {
		c.services[service.Name] = append(c.services[service.Name], service)
	}
	for _, slice := range objects.Endpoints {
		key := serviceKey{slice.Namespace, slice.Service}
		c.endpoints[key] = append(c.endpoints[key], slice)
		for _, endpoint := range slice.Items {
			if endpoint.Pod != "" {
				c.pods[endpoint.Addr] = slice.Namespace + "/" + endpoint.Pod
			}
		}
	}
	for _, pod := range objects.Pods {
		switch {
		case !pod.Finished.IsZero():
		case !pod.HostNetwork:
			for _, addr := range pod.Addrs {
				c.pods[addr] = pod.Workload.Namespace + "/" + pod.Pod
			}
		case pod.DNSPolicy != corev1.DNSClusterFirstWithHostNet && pod.DNSPolicy != corev1.DNSNone:
			c.nodeResolving = append(c.nodeResolving, pod.Workload.String())
		}
	}
	c.nodeResolving = sortedSet(c.nodeResolving)
	return c
}

func (c *cluster) service(namespace, name string) *workload.Service {
	for _, service := range c.services[name] {
		if service.Namespace == namespace {
			return service
		}
	}
	return nil
}

// describe returns an address, with its pod if that is known.
func (c *cluster) describe(addr netip.Addr) string {
	if pod, ok := c.pods[addr]; ok {
		return addr.String() + " (pod " + pod + ")"
	}
	return addr.String()
}

// clusterPart returns the labels of a name before ".svc" or ".svc.DOMAIN", and whether it ends so.
func (s *subject) clusterPart(name string) (string, bool) {
	if part, ok := strings.CutSuffix(name, ".svc"); ok {
		return part, true
	}
	return strings.CutSuffix(name, ".svc."+s.domain)
}

// inCluster reports whether a name is the cluster domain or under it.
func (s *subject) inCluster(name string) bool {
	return s.domain != "" && (name == s.domain || strings.HasSuffix(name, "."+s.domain))
}

// needsSearch reports whether a name is a cluster name that only a search can complete.
func (s *subject) needsSearch(name string) bool {
	labels := strings.Split(name, ".")
	n := len(labels)
	if n > 2 && labels[n-1] == "svc" {
		return true
	}
	if n != 2 && n != 3 {
		return false
	}
	// Another namespace such as dev or app is a top-level domain too, and then it takes a Service to tell.
	namespace := labels[n-1]
	_, isTLD := publicsuffix.PublicSuffix(namespace)
	return s.cluster.service(namespace, labels[n-2]) != nil || namespace == s.namespace || s.namespaces[namespace] && !isTLD
}

// namespaces returns those that a summary shows to exist.
func namespaces(s *summary.Summary) map[string]bool {
	found := map[string]bool{"default": true, "kube-system": true}
	for _, w := range s.Workloads {
		own, _ := w.Settings.ClusterDomain()
		found[own], found[w.Ref.Namespace] = true, true
		for _, n := range w.Names {
			if service, _, ok := strings.Cut(n.Name+"."+n.Suffix, ".svc."); ok && n.Outcome == analyze.Resolved {
				found[service[strings.LastIndexByte(service, '.')+1:]] = true
			}
		}
	}
	return found
}

// UsesObjects reports whether a cluster's objects could make the findings for a set more specific.
func UsesObjects(set *record.Set) bool {
	return slices.ContainsFunc(set.Total.Workloads, func(w *summary.Workload) bool { return w.Outcomes[analyze.NotFound] >= noticeable }) ||
		slices.ContainsFunc(set.Nodes, func(node *record.Node) bool { return len(findSilences(node)) > 0 })
}
