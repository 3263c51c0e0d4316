package diagnose

import (
	"fmt"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

func truncatedWithoutTCP(s *subject) []Finding {
	names, lookups := s.showing(tally.NoTCP)
	if lookups < noticeable || s.dropping {
		return nil
	}
	why := "consistent with a resolver that cannot fall back (musl before 1.2.4), or with TCP being blocked"
	if slices.ContainsFunc(s.hops.views, func(v *view) bool {
		return slices.ContainsFunc(v.clients, func(p *snapshot.Path) bool { return p.Unconnected > 0 && p.Client != nil && p.Client.Workload == s.Ref })
	}) {
		why = "the client tried, and its connections did not open"
	}
	return []Finding{{
		ID: "truncated-without-tcp", Hop: OnPath, Severity: severityOf(lookups), weight: lookups, seen: s.sighted(tally.NoTCP), Name: names[0].Name,
		Summary: "large answers are truncated, and none comes over TCP",
		Evidence: fmt.Sprintf("In %s of %s the response was truncated, and no answer followed over TCP: %s. The client has some of the records, or none.",
			phrase.Count(lookups, "lookup"), listNames(names), why),
		Fix:  "Open TCP in the DNS Service and in policies, and use a resolver that falls back to it, or EDNS at about 1,232 bytes.",
		Risk: "UDP sizes above the path MTU lose whole responses. Clearing the truncation flag hides endpoints.",
	}}
}
