package diagnose

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func hostNetworkPolicy(s *subject, n *tally.Name) *Finding {
	if s.Ref != workload.Host || !s.needsSearch(n.Name) && !strings.Contains(n.Name, ".svc.") {
		return nil
	}
	if s.clusterDNS[n.Asked] {
		return nil
	}
	evidence := fmt.Sprintf(" This cluster name went from the node's own address to %s, which is not what pods use: "+
		"consistent with a hostNetwork pod that has the default dnsPolicy.", n.Asked)
	if candidates := s.cluster.nodeResolving; len(candidates) > 0 {
		evidence += " All such pods share the address; the candidates are " + phrase.List(candidates) + "."
	}
	return &Finding{
		ID:       "host-network-policy",
		Evidence: evidence,
		Fix:      "Set dnsPolicy: ClusterFirstWithHostNet on the workload that needs cluster names.",
		Risk:     "Not on a network plugin, or anything else that starts before cluster DNS: it would block new nodes.",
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
