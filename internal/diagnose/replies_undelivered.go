package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

func repliesUndelivered(s *subject) (findings []Finding) {
	if names, lookups := s.showing(tally.Misaddressed); lookups >= noticeable {
		findings = append(findings, s.endIfOver(Finding{
			ID: "replies-undelivered", Hop: OnPath, Severity: Critical, Subject: "source", weight: lookups, seen: s.sighted(tally.Misaddressed),
			Summary: "pods reject replies that come from the wrong address",
			Evidence: fmt.Sprintf("In %s, queries went to %s but the replies reached the pod from %s, so it rejected them. "+
				"That is consistent with a bridge that passes replies on without translating them back.", phrase.Count(lookups, "lookup"), names[0].Asked, s.wrongSources()),
			Fix:  "On the pod's node, load br_netfilter and set net.bridge.bridge-nf-call-iptables=1, and ip6tables for IPv6.",
			Risk: "masquerade-all also hides it, but takes the client's address from every Service and policy.",
		}, traffic.undelivered))
	}
	if names, lookups := s.showing(tally.Unassembled); lookups >= noticeable {
		findings = append(findings, Finding{
			ID: "replies-undelivered", Hop: OnPath, Severity: Warning, Subject: "fragments", weight: lookups, seen: s.sighted(tally.Unassembled), Name: names[0].Name,
			Summary: "large answers lose their fragments",
			Evidence: fmt.Sprintf("In %s of %s, the answer came in IP fragments and the client asked again after its timeout: consistent with later fragments being dropped.",
				phrase.Count(lookups, "lookup"), listNames(names)),
			Fix:  "Cap the EDNS size at 1232, with the bufsize plugin or in the client, so that large answers go over TCP.",
			Risk: "A larger buffer makes it worse. TCP has to be open to cluster DNS first.",
		})
	}
	return append(findings, repliesStranded(s)...)
}

func repliesStranded(s *subject) []Finding {
	const oneIn = 20 // any busy node drops the odd packet
	_, lookups := s.showing(tally.DroppedOnNode)
	if lookups < noticeable || lookups*oneIn < s.Lookups || s.dropping {
		return nil
	}
	f := Finding{
		ID: "replies-undelivered", Hop: OnPath, Severity: severityOf(lookups), Subject: "stranded", weight: lookups, seen: s.sighted(tally.DroppedOnNode),
		Summary: "replies reach a pod's node, but not the pod",
		Evidence: fmt.Sprintf("In %s of %s, replies came into the pod's node and went no further, and the client's retries show that it missed them.",
			phrase.Number(lookups), phrase.Count(s.Lookups, "lookup")),
		Fix:  "On the pod's node, look for an ingress rule or policy that drops replies, and at rp_filter. conntrack -S shows whether they count as invalid.",
		Risk: "The servers answer, so restarting them cures nothing.",
	}
	if lookups >= persistent && (lookups*2 > s.Lookups || s.getsNoReplies()) {
		f.Severity = Critical
	}
	return []Finding{s.endIfOver(f, traffic.undelivered)}
}

// getsNoReplies reports whether a pod of the workload has stopped getting any, however well it did before.
func (s *subject) getsNoReplies() bool {
	return slices.ContainsFunc(s.hops.views, func(v *view) bool {
		for _, t := range groupBy(v.pathsOf(s.Ref), clientOf) {
			if e := t.lastLosses(); e != nil && e.serious() && e.Losses.Duration() >= steady && e.paths.total().Undelivered*2 > e.Lost {
				return true
			}
		}
		return false
	})
}

// wrongSources lists the servers whose replies a workload did not take.
func (s *subject) wrongSources() string {
	var rejected traffic
	for _, v := range s.hops.views {
		rejected = append(rejected, v.pathsOf(s.Ref).where(func(p *snapshot.Path) bool { return p.Undelivered > 0 && p.Server != p.Asked })...)
	}
	return cmp.Or(s.hops.describeAll(rejected.addresses(serverOf)), "another address")
}
