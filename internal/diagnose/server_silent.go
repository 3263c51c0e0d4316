package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// serverSilent takes the silences that no other rule has explained.
func serverSilent(h *hops) (found []*cause) {
	servers := slices.DeleteFunc(slices.Clone(h.silences), func(s *silence) bool { return s.blocked })
	for _, fault := range faultsBy(servers, byServer) {
		found = append(found, &cause{Finding: h.silentServer(fault)})
	}
	return found
}

// revealReplicas names the replica behind losses at a Service's address, where another view of that time shows one that answered nobody.
func (h *hops) revealReplicas() {
	for _, s := range h.silences {
		if !s.hidden {
			continue
		}
		var suspects []netip.Addr
		for _, o := range h.silences {
			if !o.blocked && o.asked == s.asked && o.server != o.asked && o.touches(s.Losses) {
				suspects = append(suspects, o.server)
			}
		}
		for server, t := range groupBy(s.view.served, serverOf) {
			if slices.ContainsFunc(t.outages(), func(e *episode) bool { return e.Losses.Widen(steady).Overlaps(s.Losses) }) {
				suspects = append(suspects, server)
			}
		}
		answering := s.view.clients.answeredIn(s.core()).addresses(serverOf)
		if suspects = slices.DeleteFunc(suspects, func(addr netip.Addr) bool { return slices.Contains(answering, addr) }); len(suspects) > 0 {
			s.server, s.hidden = slices.MinFunc(suspects, netip.Addr.Compare), false
		}
	}
}

func (h *hops) silentServer(fault []*silence) Finding {
	// The latest view says what kind of silence it is now.
	latest, sum := fault[len(fault)-1], tallyOf(fault)
	served, allClients := 0, 0
	clients := map[*view]int{}
	for _, s := range fault {
		served, clients[s.view] = served+s.served, max(clients[s.view], s.paths.clients())
	}
	for _, n := range clients {
		allClients += n
	}
	f := Finding{
		ID: "server-silent", Hop: AtServer, Severity: Critical,
		Summary: "the server " + latest.server.String() + " does not answer",
		Fix:     "Replace that replica, or repair the path to it. If it has left the Service, delete its connection-tracking entries.",
		Risk:    "Restarting all replicas, or flushing the whole connection table, disrupts a busy cluster.",
	}
	fate := "did not answer"
	if sum.Refused*2 > sum.Lost {
		fate = "refused"
	}
	f.Evidence = fmt.Sprintf("%s %s %s from %s, seen on %s.", h.cluster.describe(latest.server), fate,
		phrase.Count(sum.Lost, "query"), phrase.Count(allClients, "client"), phrase.List(nodeNames(fault)))
	if rejected := sum.Rejected + sum.Barred; rejected > 0 {
		f.Evidence += fmt.Sprintf(" %s were rejected at once with ICMP, so nothing listens there or it is out of reach.", phrase.Number(rejected))
	}
	ready, known := h.cluster.readyEndpoints(latest.asked)
	replica := latest.server != latest.asked || h.cluster.pods[latest.server] != nil
	switch {
	case latest.hidden:
		f.Evidence += " That is a Service, and the queries were lost before they were seen translated, so its replicas cannot be told apart."
	case latest.answered > 0:
		f.Severity = Warning
		f.Evidence += fmt.Sprintf(" It answered %s others, and retries succeeded: consistent with a lossy path, or one bad replica behind that address.", phrase.Number(sum.Answered))
	case latest.server != latest.asked && known && !h.cluster.isEndpoint(latest.asked, latest.server):
		f.Evidence += " It is no longer an endpoint of " + latest.asked.String() + ", so the node's translation is stale." + pinned(sum.paths)
		f.Fix = fmt.Sprintf("On %s, run conntrack -D -p udp --reply-src %s, or restart the client.", phrase.List(nodeNames(fault)), latest.server)
	case served == 0 && latest.stopsOnNode():
		f.Hop, f.Summary = Unplaced, "queries to "+latest.asked.String()+" enter the node and reach no replica"
		f.Evidence += " Unlike those that were answered, they did not leave the clients' node: consistent with a policy or firewall there, or a Service without endpoints."
		f.Fix = "Check for a new NetworkPolicy or firewall rule, and that the Service has ready endpoints."
		if ready > 0 {
			f.Hop, f.Fix = OnPath, "Check for a new NetworkPolicy or firewall rule, and then kube-proxy. The Service has ready endpoints."
		}
		if sum.Unreachable*2 > sum.Rejected+sum.Barred {
			f.Hop, f.Fix = OnPath, "Check that node's routes and links to the replicas, and then kube-proxy's rules and the firewall."
		}
	case served > 0:
		f.Evidence += pinned(sum.paths) + " Other servers answered meanwhile: consistent with a fault in that server or the path to it."
		if !replica {
			f.Fix = "Repair that server or the path to it, or stop using it as a nameserver."
		}
	case allClients == 1 && latest.unwitnessed() && sum.Refused+sum.Rejected == 0:
		f.Hop, f.Summary = Unplaced, "the only pod that asks on its node gets no answer from "+latest.asked.String()
		f.Evidence += " No other client has asked there, so a blocked pod and an outage of DNS look the same."
		f.Fix = "Look up a name from another pod on that node. If that works, check this pod's NetworkPolicy, and otherwise that server."
	case replica:
		if silent := h.silentWith(latest); len(silent) > 1 {
			f.Summary = fmt.Sprintf("no replica of %s answers (%s)", latest.asked, listAddrs(silent))
		}
		f.Evidence += " No other server answered either: consistent with an outage of DNS, or of the node's network."
		f.Fix = "Check the DNS pods for restarts and memory kills, and the path from those nodes."
	default:
		f.Evidence += " No other server answered either: consistent with an outage of DNS, of a node cache, or of the node's network."
		f.Fix = "Check that server, or the node cache if it has this address (its memory, and its upstream connections), and the path from those nodes."
	}
	return f.about(latest.server).conclude(fault)
}

// silentWith returns the replicas of a silence's Service that gave its node no answer at that time.
func (h *hops) silentWith(s *silence) []netip.Addr {
	var paths traffic
	for _, o := range h.silences {
		if !o.blocked && o.view == s.view && o.asked == s.asked && o.reach().Overlaps(s.reach()) {
			paths = append(paths, o.paths...)
		}
	}
	return paths.where(func(p *snapshot.Path) bool { return p.Server != s.asked }).addresses(serverOf)
}

// pinned mentions a client that has lost most of some queries from one port, which connection tracking keeps sending the same way.
func pinned(lost traffic) string {
	byClient := groupBy(lost, func(p *snapshot.Path) *workload.Client { return p.Client })
	for client, t := range byClient {
		if sum := t.total(); client != nil && sum.Port != 0 && sum.Lost*2 > lost.total().Lost {
			return fmt.Sprintf(" %s came from one socket, port %d of %s.", phrase.Number(sum.Lost), sum.Port, client)
		}
	}
	return ""
}
