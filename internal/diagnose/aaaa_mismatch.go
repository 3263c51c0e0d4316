package diagnose

import (
	"fmt"
	"net/netip"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

const noDataRisk = "NODATA for all AAAA queries must be undone before IPv6 is enabled. NXDOMAIN for them is this very fault."

func aaaaMismatch(s *subject) []Finding {
	var lookups uint64
	// A record that appears between the two queries, or a lost packet, does this now and then.
	names, _ := s.where(func(n *tally.Name) bool {
		shown := uint64(n.Signs[tally.AAAAMismatch])
		if shown*2 <= n.Lookups || s.answersDiffer(s.Workload, n) || s.hasCause(n) {
			return false
		}
		lookups += shown
		return true
	})
	if lookups < noticeable {
		return nil
	}
	return []Finding{{
		ID: "aaaa-mismatch", Hop: AtUpstream, Severity: severityOf(lookups), weight: lookups, seen: s.sighted(tally.AAAAMismatch), Name: names[0].Name,
		Summary: "AAAA queries fail for names that exist",
		Evidence: fmt.Sprintf("In %s of %s, A was answered but AAAA got NXDOMAIN, an error or nothing. musl fails such a lookup, and others wait for it.",
			phrase.Count(lookups, "lookup"), listNames(names)),
		Fix:  "Make the server answer AAAA with NODATA for those names, or ask for IPv4 only in the client.",
		Risk: noDataRisk,
	}}
}

// failsOnlyAAAA reports whether an upstream that answers has lost AAAA queries and hardly any others. By chance, half of the lost would be.
func failsOnlyAAAA(sum *snapshot.Flow) bool {
	return sum.Answered >= minLostQueries && sum.AAAA >= 2*minLostQueries && sum.AAAA*20 >= sum.Lost*19
}

func (h *hops) upstreamWithoutAAAA(upstream netip.Addr, sum *snapshot.Flow) Finding {
	return Finding{
		ID: "aaaa-mismatch", Hop: AtUpstream, Severity: Warning,
		Summary:  "the upstream " + upstream.String() + " fails AAAA queries",
		Evidence: fmt.Sprintf("The upstream %s %s, and those were for AAAA. musl fails such a lookup, and others wait for it.", h.cluster.describe(upstream), fateOf(sum)),
		Fix:      "Make the upstream, or a firewall before it, answer AAAA. Until then, CoreDNS's template plugin can answer those with NODATA.",
		Risk:     noDataRisk,
	}
}
