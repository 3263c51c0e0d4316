package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/summary"
)

// serverSilent merges the nodes' views of each server.
func serverSilent(e *evidence) (findings []Finding) {
	named := map[netip.Addr]netip.Addr{} // a silent replica of each Service
	for _, s := range e.silences {
		if !s.Blocked && !s.Hidden && !s.Over {
			named[s.Asked] = s.Server
		}
	}
	byServer := map[netip.Addr][]summary.Silence{}
	for _, s := range e.silences {
		if replica, ok := named[s.Asked]; ok && s.Hidden {
			s.Server, s.Hidden = replica, false // another node could tell
		}
		if !s.Blocked {
			byServer[s.Server] = append(byServer[s.Server], s)
		}
	}
	for _, views := range byServer {
		findings = append(findings, silentServer(e.cluster, views))
	}
	slices.SortFunc(findings, Compare)
	return findings
}

func silentServer(c *cluster, views []summary.Silence) Finding {
	sum := summary.Silence{Server: views[0].Server, Asked: views[0].Asked, Hidden: views[0].Hidden, Over: true}
	var nodes []string
	for _, v := range views {
		sum.Queries, sum.Refused, sum.Answered = sum.Queries+v.Queries, sum.Refused+v.Refused, sum.Answered+v.Answered
		sum.Clients, sum.Served, sum.Over = sum.Clients+v.Clients, sum.Served+v.Served, sum.Over && v.Over
		nodes = append(nodes, v.Node)
	}
	f := Finding{
		ID: "server-silent", Severity: Critical, Server: sum.Server.String(), weight: sum.Queries,
		Fix:  "Replace that replica, or repair the path to it. If it has left the Service, delete its connection-tracking entries.",
		Risk: "Restarting all replicas, or flushing the whole connection table, disrupts a busy cluster.",
	}
	fate := "did not answer"
	if sum.Refused*2 > sum.Queries {
		fate = "refused"
	}
	f.Evidence = fmt.Sprintf("%s %s %s from %s, seen on %s.", c.describe(sum.Server), fate,
		count(sum.Queries, "query"), count(sum.Clients, "client"), list(sortedSet(nodes)))
	switch {
	case sum.Hidden:
		f.Evidence += " That is a Service, and the queries were lost before they were seen translated, so its replicas cannot be told apart."
	case sum.Answered > 0:
		f.Severity = Warning
		f.Evidence += fmt.Sprintf(" It answered %d others, and retries succeeded: consistent with a lossy path, or one bad replica behind that address.", sum.Answered)
	case sum.Served > 0:
		f.Evidence += " Other servers answered meanwhile: consistent with a fault in that server or the path to it."
	default:
		f.Evidence += " No other server answered either: consistent with an outage of DNS, of a node cache, or of the node's network."
		f.Fix = "Check that server, or the node cache if it has this address (its memory, and its upstream connections), and the path from those nodes."
	}
	if sum.Over {
		f.Severity = Info
		f.Evidence += " The losses have stopped since."
	}
	return f
}
