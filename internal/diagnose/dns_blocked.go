package diagnose

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

func dnsBlocked(e *evidence, ref workload.Ref) (findings []Finding) {
	var own []*silence
	for _, s := range e.hops.silences {
		if s.blocks(ref) {
			own = append(own, s)
		}
	}
	for _, pods := range together(own) {
		findings = append(findings, blockedPods(ref, pods))
	}
	return findings
}

func blockedPods(ref workload.Ref, pods []*silence) Finding {
	var names []string
	var lost, refused, rejected uint64
	served := 0
	for _, p := range pods {
		names = append(names, p.paths[0].Client.String())
		lost, refused, rejected, served = lost+p.Lost, refused+p.Refused, rejected+p.Rejected+p.Barred, max(served, p.served)
	}
	fate, cause := "went unanswered", "a NetworkPolicy or firewall rule"
	if rejected > 0 {
		fate = "were rejected with ICMP, or went unanswered"
	}
	if refused*2 > lost {
		fate, cause = "were refused", "an access rule on the server"
	}
	neighbours := "Its neighbours were answered earlier, and did not ask meanwhile"
	if served > 0 {
		neighbours = "Meanwhile that server answered " + phrase.Count(served, "other client") + " on the same node"
	}
	f := Finding{
		ID: "dns-blocked", Hop: OnPath, Severity: Critical, Subject: ref.String(),
		Summary: "a pod's queries are blocked on the way to " + pods[0].asked.String(),
		Evidence: fmt.Sprintf("%s in a row from %s to %s %s. %s: consistent with %s.",
			phrase.Count(lost, "query"), phrase.List(sortedSet(names)), pods[0].asked, fate, neighbours, cause),
		Fix:  "Allow UDP and TCP to the resolver that the pod uses, on its port after Service translation. A node cache needs an ipBlock.",
		Risk: "Port 53 to any address opens egress that may be closed on purpose. UDP alone fails when answers grow.",
	}
	if refused*2 > lost {
		f.Hop, f.Summary = AtServer, pods[0].asked.String()+" refuses a pod's queries"
		f.Fix = "Allow the pod's address in the Corefile's acl, or its names in the policy of a DNS proxy."
		f.Risk = "The pod may be shut out on purpose."
	}
	return f.conclude(pods)
}
