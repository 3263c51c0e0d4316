package names

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func reverseFlood(s *subject) []finding.Finding {
	const minAddresses = 20
	lookups, addresses := map[string]uint64{}, uint64(0)
	names, failed := s.where(func(n *tally.Name) bool {
		block := privateBlock(n.Name)
		if block == "" || n.Outcome == analyze.Resolved {
			return false
		}
		lookups[block] += n.Lookups
		if addresses++; n.Folded {
			addresses += n.Lookups - 1
		}
		return true
	})
	_, all := s.where(func(n *tally.Name) bool { return tally.IsReverse(n.Name) })
	if addresses < minAddresses || failed.Lookups*2 <= all.Lookups {
		return nil
	}
	blocks := slices.SortedFunc(maps.Keys(lookups), func(a, b string) int {
		return cmp.Or(cmp.Compare(lookups[b], lookups[a]), cmp.Compare(a, b))
	})
	return []finding.Finding{{
		ID: "reverse-flood", Severity: finding.Warning, Weight: failed.Queries, Seen: spanOf(names...), OnlyCosts: true,
		Summary:  "reverse lookups of private addresses fail",
		Evidence: fmt.Sprintf("%s of %s failed, for many different private addresses in %s.", phrase.Number(failed.Lookups), phrase.Count(all.Lookups, "reverse lookup"), phrase.List(blocks)),
		Fix:      "Turn reverse lookups off in the client, or answer the cluster's own reverse zones locally.",
		Risk:     "Mail and Kerberos need reverse names. Removing fallthrough for all of in-addr.arpa breaks external ones.",
	}}
}

// privateBlock returns the private range that a reverse name, which may be folded, lies in, or "".
func privateBlock(name string) string {
	if strings.HasSuffix(name, ".d.f.ip6.arpa") {
		return "fd00::/8"
	}
	reversed, ok := strings.CutSuffix(name, ".in-addr.arpa")
	if !ok {
		return ""
	}
	labels := strings.Split(reversed, ".")
	if n := len(labels); n >= 3 {
		block, err := netip.ParsePrefix(labels[n-1] + "." + labels[n-2] + ".0.0/16")
		if err == nil && (block.Addr().IsPrivate() || sharedAddressSpace.Overlaps(block)) {
			return block.String()
		}
	}
	return ""
}

// sharedAddressSpace (RFC 6598) is a common choice for pods.
var sharedAddressSpace = netip.MustParsePrefix("100.64.0.0/10")
