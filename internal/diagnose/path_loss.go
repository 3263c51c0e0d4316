package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// pathLoss takes the silences for which the servers have an alibi.
func pathLoss(h *hops) (found []*cause) {
	h.revealReplicas()
	evidence, involved := map[*silence]string{}, map[*silence][]string{}
	lost := h.takeSilences(func(s *silence) bool {
		if s.blocked {
			return false
		}
		// On a bridge, a query is seen translated before the node's firewall has had its say.
		switch witness := h.witnessFor(s); {
		case h.diesOnNode(s), witness != nil && s.stopsOnNode():
			evidence[s] = fmt.Sprintf("%s from pods on %s entered that node and went no further.", phrase.Count(s.Lost, "query"), s.view.name)
			involved[s] = []string{s.view.name}
		case witness != nil:
			evidence[s], involved[s] = h.describePath(s, witness)
		}
		return evidence[s] != ""
	})

	for _, fault := range together(lost) {
		var sentences, nodes []string
		between := false
		for _, s := range fault {
			sentences, nodes = append(sentences, evidence[s]), append(nodes, involved[s]...)
			between = between || len(involved[s]) > 1
		}
		sum, nodes := tallyOf(fault), sortedSet(nodes)
		f := Finding{
			ID: "path-loss", Hop: OnPath, Severity: Critical, Subject: strings.Join(nodes, " "),
			Summary:  "queries are lost on the way, at " + phrase.List(nodes),
			Evidence: strings.Join(sentences[:min(len(sentences), 3)], " ") + " The replicas answer what reaches them.",
			Fix: "On " + phrase.List(nodes) + ", look for a full connection table (conntrack -S, and nf_conntrack_count beside its maximum), " +
				"then at kube-proxy and the firewall.",
			Risk: "Replacing or moving the replicas cures nothing. Flushing the whole connection table breaks open connections.",
		}
		if sum.paths.clients() == 1 && len(fault[0].view.clients.answeredIn(fault[0].core())) == 0 {
			f.Fix = "Look for a NetworkPolicy or firewall rule that blocks the pod. It is the only client on " + phrase.List(nodes) +
				", so check that node's connection table and kube-proxy too."
		}
		if between {
			f.Fix = "Check the network between " + phrase.List(nodes) + ": routes, the overlay's UDP port in firewalls and security groups, " +
				"checksum offload on the tunnel device, and each node's connection table."
		}
		if sum.Answered > 3*sum.Lost {
			f.Severity = Warning
		}
		found = append(found, &cause{Finding: f.conclude(fault)})
	}
	return found
}

// diesOnNode reports whether a node took queries for a Service and did not pass them on, as it does those that are answered.
func (h *hops) diesOnNode(s *silence) bool {
	if s.server != s.asked || s.Stuck*2 <= s.Lost || !h.isService(s.asked) {
		return false
	}
	if !s.hidden {
		return h.servedElsewhere(s.asked, s.episode)
	}
	// Where BPF redirects them, no query is seen to go on, and a replica's silence would look the same.
	translated := s.view.clients.answeredIn(s.Losses).where(func(p *snapshot.Path) bool { return p.Asked == s.asked })
	for _, t := range groupBy(translated, serverOf) {
		if sum := t.total(); sum.Passed*2 <= sum.Answered {
			return false
		}
	}
	return true
}

// witnessFor returns another node whose clients the silent server answered meanwhile, without a loss.
func (h *hops) witnessFor(s *silence) *view {
	for _, v := range h.views {
		t := v.clients.where(func(p *snapshot.Path) bool { return p.Server == s.server })
		answered, lost := t.within(s.core())
		// Each node's cache has the same address. And with clocks that differ, answers from before a failure could pass for an alibi.
		same := v != s.view && (s.server != s.asked || h.cluster.pods[s.server] != nil)
		suffers := slices.ContainsFunc(h.silences, func(o *silence) bool {
			return o.view == v && o.server == s.server && o.Losses.Widen(snapshot.RecentPeriod).Overlaps(s.Losses)
		})
		if same && !suffers && lost*4*flakyShare <= answered && s.spares(answered) {
			return v
		}
	}
	return nil
}

// describePath says where on their way a silence's queries ended, and between which nodes that is.
func (h *hops) describePath(s *silence, witness *view) (evidence string, nodes []string) {
	evidence = fmt.Sprintf("%s lost %s from %s, while it answered all from %s.",
		h.cluster.describe(s.server), phrase.Count(s.Lost, "query"), s.view.name, witness.name)
	for _, v := range h.views {
		arrived := v.served.where(func(p *snapshot.Path) bool { return p.Server == s.server })
		if len(arrived) == 0 || v == s.view {
			continue
		}
		if sum := arrived.where(func(p *snapshot.Path) bool { return p.Losses.Overlaps(s.Losses) }).total(); sum.Stuck*2 > s.Lost && arrived.total().Passed > 0 {
			evidence += " They arrived on " + v.name + " and went no further."
		}
		return evidence, []string{s.view.name, v.name}
	}
	return evidence, []string{s.view.name, witness.name}
}
