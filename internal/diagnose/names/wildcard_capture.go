package names

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// wildcards holds, across workloads, the names that got one answer under one suffix.
type wildcards map[wildcard]*captives

type wildcard struct {
	suffix string
	answer netip.Addr
}

type captives struct {
	// complete holds the names that plainly need no suffix, and domains the registered domains of all.
	complete, domains map[string]bool
	clusterName       bool
}

// proven reports whether the names are too unlike to be hosts behind one load balancer.
func (c *captives) proven() bool { return c.clusterName || len(c.complete) >= 2 || len(c.domains) >= 3 }

func findWildcards(s *tally.Summary) wildcards {
	found := wildcards{}
	for _, w := range s.Workloads {
		_, domain := w.Settings.ClusterDomain()
		for _, n := range w.Names {
			if !mayBeCaptive(n, domain) {
				continue
			}
			c := found[wildcard{n.Suffix, n.Answer}]
			if c == nil {
				c = &captives{complete: map[string]bool{}, domains: map[string]bool{}}
				found[wildcard{n.Suffix, n.Answer}] = c
			}
			c.clusterName = c.clusterName || strings.HasSuffix(n.Name, ".svc") || strings.Contains(n.Name, ".svc.")
			if tally.IsComplete(n.Name) {
				c.complete[n.Name] = true
			}
			if strings.Count(n.Name, ".") >= 2 {
				c.domains[tally.Domain(n.Name)] = true
			}
		}
	}
	return found
}

// mayBeCaptive reports whether a name with dots got an address under a suffix outside the cluster.
func mayBeCaptive(n *tally.Name, domain string) bool {
	return n.Outcome == analyze.Resolved && !n.Partial && !n.Folded && n.Suffix != "" && n.Answer.IsValid() &&
		n.Signs[tally.Completed] == 0 && strings.Contains(n.Name, ".") && !tally.IsUnder(n.Suffix, domain)
}

func wildcardCapture(s *subject) []finding.Finding {
	proven := func(n *tally.Name) bool {
		c := s.wildcards[wildcard{n.Suffix, n.Answer}]
		return c != nil && c.proven()
	}
	severity, verdict := finding.Critical, "Unrelated names get that same answer there, so a wildcard is capturing them, and their traffic goes to the wrong host."
	names, total := s.where(func(n *tally.Name) bool { return mayBeCaptive(n, s.domain) && proven(n) })
	if len(names) == 0 {
		severity, verdict = finding.Info, "That is consistent with a wildcard, but one name does not prove it."
		names, total = s.where(func(n *tally.Name) bool { return mayBeCaptive(n, s.domain) && tally.IsComplete(n.Name) })
	}
	if len(names) == 0 {
		return nil
	}
	f := finding.Finding{
		ID: "wildcard-capture", Hop: finding.AtUpstream, Severity: severity, Weight: total.Queries, Seen: spanOf(names...), Name: names[0].Name,
		Summary: "a wildcard under " + names[0].Suffix + " captures other names",
		Evidence: fmt.Sprintf("%s resolved under the search suffix %s, to %s (%s). %s",
			listNames(names), names[0].Suffix, names[0].Answer, phrase.Count(total.Lookups, "lookup"), verdict),
		Fix:  fmt.Sprintf("Remove %s from the pods' search list, or move the wildcard to a subdomain that is not searched.", names[0].Suffix),
		Risk: "Ingress may depend on the wildcard, and short names on the suffix. ndots:2 would leave names with one dot captured.",
	}
	if severity != finding.Info {
		f = s.blameAll(f, names, tally.Suffixed)
	}
	return []finding.Finding{f}
}
