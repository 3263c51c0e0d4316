package names

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func (s *subject) onHost() bool { return s.Ref == workload.Host || s.HostNetwork }

func hostNetworkPolicy(s *subject, n *tally.Name) *finding.Finding {
	if !s.onHost() || !s.needsSearch(n.Name) && !strings.Contains(n.Name, ".svc.") {
		return nil
	}
	// A pod that is told apart has its own search list, which shows its policy.
	if _, domain := s.Settings.ClusterDomain(); s.clusterDNS[n.Asked] || s.HostNetwork && domain != "" {
		return nil
	}
	evidence := fmt.Sprintf(" This cluster name went from the node's own address to %s, which is not what pods use: "+
		"consistent with a hostNetwork pod that has the default dnsPolicy.", n.Asked)
	var candidates []string
	for _, pod := range s.cluster.HostPods {
		if pod.DNSPolicy != workload.DNSClusterFirstWithHostNet && pod.DNSPolicy != workload.DNSNone {
			candidates = append(candidates, pod.Workload.String())
		}
	}
	if candidates = sortedSet(candidates); len(candidates) > 0 && s.Ref == workload.Host {
		evidence += " All such pods share the address; the candidates are " + phrase.List(candidates) + "."
	}
	return &finding.Finding{
		ID:       "host-network-policy",
		Evidence: evidence,
		Fix:      "Set dnsPolicy: ClusterFirstWithHostNet on the workload that needs cluster names.",
		Risk:     "Not on a network plugin, or anything else that starts before cluster DNS: it would block new nodes.",
	}
}

// wrongDNSPolicy: a pod that has the node's resolver asks for a name that only cluster DNS has.
func wrongDNSPolicy(s *subject, n *tally.Name) *finding.Finding {
	usesNode := func(pod *workload.Pod) bool { return pod.DNSPolicy == workload.DNSDefault }
	clusterName := s.needsSearch(n.Name) || strings.Contains(n.Name, ".svc.") || s.cluster.Service(s.namespace, n.Name) != nil
	if s.onHost() || !clusterName || !slices.ContainsFunc(s.cluster.Pods(s.Ref), usesNode) {
		return nil
	}
	return &finding.Finding{
		ID: "wrong-dns-policy", Summary: "a pod with dnsPolicy: Default asks for cluster names",
		Evidence: fmt.Sprintf(" Its pods have dnsPolicy: Default, so they ask the node's resolver %s, which knows no Service.", n.Asked),
		Fix:      "Set dnsPolicy: ClusterFirst on that workload, or take the field out.",
		Risk:     "A longer name is no cure. Leave it as it is on cluster DNS itself, and on anything that starts before that.",
	}
}

// clusterDNS returns the addresses at which cluster names were asked through a
// cluster's search list, or were found, and those at which they were found.
func clusterDNS(s *tally.Summary) (asked, found map[netip.Addr]bool) {
	asked, found = map[netip.Addr]bool{}, map[netip.Addr]bool{}
	for _, w := range s.Workloads {
		_, domain := w.Settings.ClusterDomain()
		for _, n := range w.Names {
			if n.Outcome == analyze.Resolved && strings.Contains(n.Name+"."+n.Suffix, ".svc.") {
				asked[n.Asked], found[n.Asked] = true, true
			} else if domain != "" && w.Ref != workload.Host && n.Wasted > 0 {
				asked[n.Asked] = true
			}
		}
	}
	return asked, found
}
