package names

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

func searchLeak(s *subject) []finding.Finding {
	namespace, domain := s.Settings.ClusterDomain()
	var lookups uint64
	names, _ := s.where(func(n *tally.Name) bool {
		if domain == "" || n.Signs[tally.Direct] == 0 || s.Outrunner.IsValid() || !s.isOutside(n.Asked) {
			return false
		}
		lookups += uint64(n.Signs[tally.Direct])
		return true
	})
	if lookups < noticeable {
		return nil
	}
	return []finding.Finding{{
		ID: "search-leak", Severity: severityOf(lookups), Weight: lookups, Seen: spanOf(names...), Name: names[0].Name,
		Summary: "cluster suffixes go to the outside server " + names[0].Asked.String(),
		Evidence: fmt.Sprintf("%s of %s tried %s.svc.%s and the other cluster suffixes at %s, which is outside the cluster. They can never resolve there, and tell it the namespace.",
			phrase.Count(lookups, "lookup"), listNames(names), namespace, domain, names[0].Asked),
		Fix:  "Have the application use the pod's own nameserver. If it needs that server, give it names with a final dot, or an empty search list.",
		Risk: "ndots:1 is no cure: it sends partial cluster names there too.",
	}}
}

// clusterRanges are not private by RFC 1918, but clusters use them for pods and Services.
var clusterRanges = []netip.Prefix{
	netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("34.118.224.0/20"), // GKE's Services
}

// isOutside reports whether an address that denies cluster names is known not to be the cluster's DNS.
func (e *evidence) isOutside(addr netip.Addr) bool {
	c := e.cluster
	switch {
	case len(e.knowsCluster) == 0 && !c.HasServices(), e.knowsCluster[addr], !addr.IsGlobalUnicast(), c.Knows(addr):
		return false
	}
	return c.HasServices() || addr.Is4() && !addr.IsPrivate() && !slices.ContainsFunc(clusterRanges, func(p netip.Prefix) bool { return p.Contains(addr) })
}
