package names

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// This file has the rules for lookups that resolve, and to the wrong thing.

// isCaptured reports whether a name resolved as written, and has since resolved under a cluster suffix.
func (s *subject) isCaptured(n *tally.Name) bool {
	return n.Outcome == analyze.Resolved && !n.Folded && n.Signs[tally.Suffixed] > 0 && n.Signs[tally.Completed] == 0 && n.Plain() != 0 &&
		n.Last.Sub(n.Plain().Time()) >= apart && s.inCluster(n.Suffix) && !s.inCluster(n.Name) && strings.Contains(n.Name, ".")
}

func serviceCapturesName(s *subject) (findings []finding.Finding) {
	names, _ := s.where(s.isCaptured)
	for _, n := range names {
		service := strings.TrimSuffix(n.ResolvedAs(), ".svc."+s.domain)
		if found := s.cluster.ServiceNamed(n.ResolvedAs()); found != nil {
			service = found.String()
		}
		findings = append(findings, s.blameAll(finding.Finding{
			ID: "service-captures-name", Severity: finding.Warning, Subject: n.Name, Name: n.Name, Weight: n.Queries,
			Seen:    timespan.Span{First: n.Plain(), Last: timespan.InstantOf(n.Last)},
			Summary: fmt.Sprintf("%s now leads to the Service %s", n.Name, service),
			Evidence: fmt.Sprintf("%s was an outside name. The search list now matches %s first, so %s went to that Service, at %s.",
				n.Name, n.ResolvedAs(), phrase.Count(uint64(n.Signs[tally.Suffixed]), "lookup"), n.Answer),
			Fix:  fmt.Sprintf(`Rename that Service, or write the outside name with a final dot: "%s.".`, n.Name),
			Risk: "If the Service was made to take that name over, nothing is wrong. A final dot can break certificate checks and Host routing.",
		}, []*tally.Name{n}, tally.Suffixed))
	}
	return findings
}

func onlyIPv6Answer(s *subject) (findings []finding.Finding) {
	pods := s.cluster.Pods(s.Ref)
	if s.onHost() || slices.ContainsFunc(pods, func(p *workload.Pod) bool { return slices.ContainsFunc(p.Addrs, netip.Addr.Is6) }) {
		return nil
	}
	names, _ := s.where(func(n *tally.Name) bool { return n.Signs[tally.OnlyIPv6] >= noticeable && !n.Folded })
	for _, n := range names {
		lookups := uint64(n.Signs[tally.OnlyIPv6])
		f := finding.Finding{
			ID: "only-ipv6-answer", Severity: finding.Warning, Subject: n.Name, Name: n.Name, Weight: n.Queries, Seen: s.sighted(tally.OnlyIPv6),
			Summary:  n.Name + " has only an IPv6 address",
			Evidence: fmt.Sprintf("In %s, %s had an AAAA record and no A record, and the pod asks over IPv4.", phrase.Count(lookups, "lookup"), n.Name),
			Fix:      "Have the name's owner restore its A record, or give the cluster IPv6.",
			Risk:     "Denying AAAA queries cures nothing: there is then no address at all.",
		}
		// A name that never had one may be a program's test for IPv6, and an unknown pod may have an IPv6 address too.
		if lookups == n.Lookups {
			f.Severity, f.Unproven = severityOf(lookups), true
			if pods == nil {
				f.Severity = finding.Info
			}
		} else {
			f = s.blameAll(f, []*tally.Name{n}, tally.OnlyIPv6)
			f.Evidence += " It had one at other times."
		}
		if n.Answer.Is4() {
			f.Heal(" It has one again.")
		}
		findings = append(findings, f)
	}
	return findings
}

// answerMadeUp: a name under the cluster's domain gets an address that no Service or pod has, or is near.
func answerMadeUp(s *subject) []finding.Finding {
	names, total := s.where(func(n *tally.Name) bool {
		full := n.ResolvedAs()
		if n.Outcome != analyze.Resolved || n.Folded || !n.Answer.IsValid() || n.Aliases != nil || !s.inCluster(full) || !s.cluster.HasAllServices() {
			return false
		}
		_, parent, _ := strings.Cut(full, ".")
		byAddress := strings.HasSuffix(full, ".pod."+s.domain)
		return !byAddress && s.cluster.ServiceNamed(full) == nil && s.cluster.ServiceNamed(parent) == nil && !s.cluster.IsNear(n.Answer)
	})
	if total.Lookups < noticeable {
		return nil
	}
	f := finding.Finding{
		ID: "answer-made-up", Hop: finding.AtServer, Severity: finding.Warning, Name: names[0].Name, Weight: total.Queries, Seen: spanOf(names...),
		Summary: names[0].ResolvedAs() + " is no Service, and resolves",
		Evidence: fmt.Sprintf("%s of %s resolved under %s, to %s. No Service has such a name, and that address is none of the cluster's: "+
			"consistent with a wildcard upstream that the Corefile falls through to, or with a template or hosts block.",
			phrase.Count(total.Lookups, "lookup"), listNames(names), s.domain, names[0].Answer),
		Fix:  "Take fallthrough for " + s.domain + " out of the Corefile's kubernetes plugin, or correct the block that answers.",
		Risk: "The record may be meant, as for a Service of another cluster.",
	}
	// An outside name that ends so has been taken from its owner. Any other may have been put there on purpose.
	if f.Unproven = !slices.ContainsFunc(names, func(n *tally.Name) bool { return tally.IsComplete(n.Name) && n.Signs[tally.Suffixed] > 0 }); f.Unproven {
		return []finding.Finding{f}
	}
	return []finding.Finding{s.blameAll(f, names, tally.Suffixed)}
}

// secondNameserver: musl asks all its nameservers at once, and believes the first to reply.
func secondNameserver(s *subject) []finding.Finding {
	names, lookups := s.showing(tally.Outrun)
	if lookups < noticeable {
		return nil
	}
	return []finding.Finding{s.blameAll(finding.Finding{
		ID: "second-nameserver", Severity: finding.Warning, Name: names[0].Name, Weight: lookups, Seen: s.sighted(tally.Outrun),
		Summary: fmt.Sprintf("the nameserver %s denies names that the other has", s.Outrunner),
		Evidence: fmt.Sprintf("In %s of %s, the client asked two nameservers at once, and %s denied the name before the other's answer came. musl takes the first reply.",
			phrase.Count(lookups, "lookup"), listNames(names), s.Outrunner),
		Fix:  fmt.Sprintf("Take %s out of the pod's dnsConfig.nameservers. Have cluster DNS forward to it the zones that only it knows.", s.Outrunner),
		Risk: "It is no fallback: a denial is an answer. Names that only that server knows fail until they are forwarded.",
	}, names, tally.Outrun)}
}

// outruns reports whether an address is some workload's second nameserver, and so no replica of cluster DNS.
func (e *evidence) outruns(addr netip.Addr) bool {
	return slices.ContainsFunc(e.tallies.Workloads, func(w *tally.Workload) bool { return w.Outrunner == addr })
}
