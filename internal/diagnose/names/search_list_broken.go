package names

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// muslLineLimit is the most that musl's buffer for a line of resolv.conf holds, with its line end. It skips a longer line.
const muslLineLimit = 255

func searchListBroken(s *subject) (findings []finding.Finding) {
	if names, lookups := s.showing(tally.Garbled); lookups >= noticeable {
		entry := "consistent with a lone dot in the search line, which musl before 1.2.4 cannot handle"
		if slices.Contains(s.searches(), ".") {
			entry = `its dnsConfig has "." among the searches, which musl before 1.2.4 cannot handle`
		}
		findings = append(findings, finding.Finding{
			ID: "search-list-broken", Severity: finding.Warning, Subject: "entry", Weight: lookups, Seen: s.sighted(tally.Garbled), Name: names[0].Name,
			Summary: "a lone dot in the search list ends every search",
			Evidence: fmt.Sprintf("In %s of %s every suffix was denied, and then the client sent an invalid name and never the name itself: %s.",
				phrase.Count(lookups, "lookup"), listNames(names), entry),
			Fix:  "Take the dot out of the pod's dnsConfig, or out of the resolv.conf that kubelet reads, and recreate the pods.",
			Risk: "A final dot on each name only hides the cause, and can break certificate checks.",
		})
	}

	names, total := s.where(s.lostItsSearch)
	if total.Lookups >= noticeable {
		line, suffixes := s.searchLine()
		findings = append(findings, s.blameAll(finding.Finding{
			ID: "search-list-broken", Severity: finding.Warning, Subject: "length", Weight: total.Queries, Seen: spanOf(names...), Name: names[0].Name,
			Summary: "the search list is too long for musl",
			Evidence: fmt.Sprintf("%s of %s failed, and no suffix was ever tried although the pod has %d. Its search line has %d bytes, and musl ignores one of over %d.",
				phrase.Count(total.Lookups, "lookup"), listNames(names), suffixes, line, muslLineLimit),
			Fix:  "Shorten the searches in the pod's dnsConfig, or those that it inherits from the node.",
			Risk: "Names that need a suffix which you remove have to be written in full first.",
		}, names, tally.BareOnly))
	}
	return findings
}

// searchLine returns the length of the search line in the workload's resolv.conf, and its number of suffixes.
func (s *subject) searchLine() (length, suffixes int) {
	search := s.Settings.Search
	// A capture may not show the cluster's suffixes, if they are never tried.
	if added := s.searches(); len(added) > 0 && !slices.Contains(search, added[0]) {
		search = slices.Concat(analyze.ClusterSearch(s.namespace, cmp.Or(s.domain, "cluster.local")), added)
	}
	return len("search " + strings.Join(search, " ") + "\n"), len(search)
}

// lostItsSearch reports whether a name failed for want of a search list that is too long for its client.
func (s *subject) lostItsSearch(n *tally.Name) bool {
	if n.Outcome != analyze.NotFound || uint64(n.Signs[tally.BareOnly])*2 <= n.Lookups || s.Walks.Searched*10 > s.Lookups || strings.Contains(n.Name, ".") && !s.needsSearch(n.Name) {
		return false
	}
	line, _ := s.searchLine()
	return line > muslLineLimit
}
