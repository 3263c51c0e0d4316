package diagnose

import (
	"cmp"
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/summary"
)

func (s *subject) blockedPods() (pods []summary.Silence) {
	for _, silence := range s.silences {
		if silence.Blocked && silence.Workload == s.Ref {
			pods = append(pods, silence)
		}
	}
	return pods
}

func dnsBlocked(s *subject) []Finding {
	pods := s.blockedPods()
	if len(pods) == 0 {
		return nil
	}
	var names []string
	var lost, refused uint64
	served := 0
	for _, p := range pods {
		names = append(names, cmp.Or(p.Pod, s.Ref.String()))
		lost, refused, served = lost+p.Queries, refused+p.Refused, max(served, p.Served)
	}
	fate, cause := "went unanswered", "a NetworkPolicy or firewall rule"
	if refused*2 > lost {
		fate, cause = "were refused", "an access rule on the server"
	}
	neighbours := "Its neighbours were answered earlier, and have not asked since"
	if served > 0 {
		neighbours = "Meanwhile that server answered " + count(served, "other client") + " on the same node"
	}
	return []Finding{{
		ID: "dns-blocked", Severity: Critical, weight: lost,
		Evidence: fmt.Sprintf("The last %s from %s to %s %s. %s: consistent with %s.",
			count(lost, "query"), list(sortedSet(names)), pods[0].Asked, fate, neighbours, cause),
		Fix:  "Allow UDP and TCP to the resolver that the pod uses, on its port after Service translation. A node cache needs an ipBlock.",
		Risk: "Port 53 to any address opens egress that may be closed on purpose. UDP alone fails when answers grow.",
	}}
}
