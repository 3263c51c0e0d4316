package names

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// walksPastAnswer reports whether a name's client does so by habit. Under loss, the odd lookup of any client seems to.
func (s *subject) walksPastAnswer(n *tally.Name) bool {
	return mostly(n, tally.PastAnswer) || n.Signs[tally.PastAnswer] > 0 && !s.hasCause(n)
}

func searchPastAnswer(s *subject) []finding.Finding {
	names, _ := s.where(s.walksPastAnswer)
	var lookups uint64
	for _, n := range names {
		lookups += uint64(n.Signs[tally.PastAnswer])
	}
	if lookups < noticeable {
		return nil
	}
	return []finding.Finding{{
		ID: "search-past-answer", Severity: finding.Info, Weight: s.Walks.PastQueries, Seen: s.sighted(tally.PastAnswer),
		Summary: "the search for AAAA goes on past the answer",
		Evidence: fmt.Sprintf("In %s of %s, the name resolved for one address family, and the search for the other went on "+
			"through the rest of the list. That took %s of the workload's %s, and nothing failed. gRPC, curl and Envoy search so.",
			phrase.Count(lookups, "lookup"), listNames(names), phrase.Number(s.Walks.PastQueries), phrase.Count(s.Queries, "query")),
		Fix: "Ask for one family only: curl -4 or CURLOPT_IPRESOLVE, and dns_lookup_family: V4_ONLY in Envoy. " +
			"gRPC asks for both in one walk with GRPC_DNS_RESOLVER=native. A lower ndots does not stop this; a full name with a final dot does.",
		Risk: "IPv4 only has to be undone before a move to IPv6. gRPC's native resolver reads no service configuration from DNS.",
	}}
}
