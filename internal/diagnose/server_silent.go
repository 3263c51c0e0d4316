package diagnose

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/record"
)

// serverSilent merges the nodes' views of each server.
func serverSilent(e *evidence) (findings []Finding) {
	byServer := map[netip.Addr][]*silence{}
	for _, s := range e.silences {
		if s.blocked {
			continue
		}
		if i := slices.IndexFunc(e.silences, s.revealedBy); i >= 0 {
			s.server, s.hidden = e.silences[i].server, false
		}
		byServer[s.server] = append(byServer[s.server], s)
	}
	for _, silences := range byServer {
		for _, views := range together(silences) {
			findings = append(findings, silentServer(e.cluster, views))
		}
	}
	slices.SortFunc(findings, Compare)
	return findings
}

// revealedBy reports whether another view of the same time names the replica that this one cannot.
func (s *silence) revealedBy(o *silence) bool {
	return s.hidden && !o.blocked && o.asked == s.asked && o.server != o.asked && o.Losses.Overlaps(s.Losses)
}

func silentServer(c *cluster, views []*silence) Finding {
	// The latest view says what kind of silence it is now.
	latest := views[len(views)-1]
	var sum record.Flow
	var served int
	clients := map[string]int{} // by node
	for _, v := range views {
		sum.Add(&v.Flow)
		sum.Answered, served = sum.Answered+v.answered, served+v.served
		clients[v.node.Name] = max(clients[v.node.Name], v.paths.clients())
	}
	allClients := 0
	for _, n := range clients {
		allClients += n
	}
	f := Finding{
		ID: "server-silent", Severity: Critical, Subject: latest.server.String(), Server: latest.server.String(),
		Fix:  "Replace that replica, or repair the path to it. If it has left the Service, delete its connection-tracking entries.",
		Risk: "Restarting all replicas, or flushing the whole connection table, disrupts a busy cluster.",
	}
	fate := "did not answer"
	if sum.Refused*2 > sum.Lost {
		fate = "refused"
	}
	f.Evidence = fmt.Sprintf("%s %s %s from %s, seen on %s.", c.describe(latest.server), fate,
		phrase.Count(sum.Lost, "query"), phrase.Count(allClients, "client"), phrase.List(slices.Sorted(maps.Keys(clients))))
	switch {
	case latest.hidden:
		f.Evidence += " That is a Service, and the queries were lost before they were seen translated, so its replicas cannot be told apart."
	case latest.answered > 0:
		f.Severity = Warning
		f.Evidence += fmt.Sprintf(" It answered %d others, and retries succeeded: consistent with a lossy path, or one bad replica behind that address.", sum.Answered)
	case served > 0:
		f.Evidence += " Other servers answered meanwhile: consistent with a fault in that server or the path to it."
	default:
		f.Evidence += " No other server answered either: consistent with an outage of DNS, of a node cache, or of the node's network."
		f.Fix = "Check that server, or the node cache if it has this address (its memory, and its upstream connections), and the path from those nodes."
	}
	return f.conclude(views)
}
