package hops

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// This file has the labels for servers that get their queries, and mishandle them.

func refused(r row) bool { return r.errs() && r.Rcode == dns.RcodeRefused }

func serverOverloaded(f *fault) *label {
	if f.rows.mostly(refused) {
		return f.atConcurrencyCap()
	}
	// A server that is short of CPU is late with many answers, and its socket may overflow besides.
	const oneIn = 4
	good, own := f.atServers()
	late, lost := own.where(row.late), own.where(row.lost)
	delays := f.rows.mostly(row.late) && f.matches(late)
	drops := f.rows.mostly(row.lost) && f.matches(own) && late.in(f.Span)*oneIn > good.in(f.Span)
	if !delays && !drops {
		return nil
	}
	servers := chiefAddrs(late, row.server)
	l := about(servers, finding.Finding{
		ID: "server-overloaded", Hop: finding.AtServer,
		Summary: fmt.Sprintf("%s %s %s to answer", f.briefly(servers), verb(servers, "take"), phrase.Duration(late.meanWait())),
		Evidence: fmt.Sprintf("%s took %s on average for %s, measured on %s and without any wait for an upstream.", f.describeAll(servers),
			phrase.Duration(late.meanWait()), phrase.Count(late.count(), "query"), phrase.List(chiefNames(late, row.nodeName))),
		Fix:  "Remove the DNS pods' CPU limit and raise their request, or add replicas. container_cpu_cfs_throttled_periods_total shows whether a limit holds them back.",
		Risk: "Restarting a replica moves its load to the others, which may be near their limit too.",
	})
	if len(lost) > 0 {
		l.Evidence += fmt.Sprintf(" Another %s got no answer.", phrase.Number(lost.count()))
	}
	l.Evidence += " That is consistent with a lack of CPU."
	f.blameFlood(l, servers)
	return l
}

// blameFlood names a workload that sends most of the load, many times what the others do.
func (f *fault) blameFlood(l *label, servers []netip.Addr) {
	const most = 0.75
	ref, share := f.heaviest(among(chief(f.rows, row.asked), row.asked))
	if others := f.senders.during(f.Span).where(func(r row) bool { return r.Sender.Workload != ref }); share < most || others == nil {
		return
	}
	l.culprit, l.Summary = ref, fmt.Sprintf("%s overloads %s", ref, phrase.Either(len(servers) == 1, f.briefly(servers), "cluster DNS"))
	l.Evidence += fmt.Sprintf(" %s sent %s of the load.", ref, phrase.Percent(share, 1))
	l.Next = fmt.Sprintf("slow %s down: it sends %s of all queries", ref, phrase.Percent(share, 1))
	l.Fix = fmt.Sprintf("Make %s ask less: reuse connections, cache, or back off. %s", ref, l.Fix)
}

// atConcurrencyCap tells a cap on forwarded queries from a policy, which refuses the same names every time.
func (f *fault) atConcurrencyCap() *label {
	zones := among(chief(f.rows, row.zone), row.zone)
	if !f.rows.nearlyAll(row.outside) || f.bySender() && f.During.Rate() > 0.9 || f.zones.where(zones).in(f.Span)+f.clients.bad.where(zones, row.late).in(f.Span) < minHurt {
		return nil
	}
	servers := chiefAddrs(f.rows, row.server)
	l := about(chiefAddrs(f.rows, row.asked), finding.Finding{
		ID: "server-overloaded", Hop: finding.AtServer, Severity: finding.Critical,
		Summary: "the DNS servers refuse queries for outside names",
		Evidence: fmt.Sprintf("%s refused %s for outside names without asking upstream, and answered for the same zones at other moments: consistent with the forward plugin's max_concurrent.",
			f.describeAll(servers), f.events()),
		Fix:  "Set max_concurrent above the rate of forwarded queries times the upstream's latency, or add replicas.",
		Risk: "Each open query takes about 2 kB, so a higher cap can meet the memory limit.",
	})
	if late := f.forwarded.bad.where(row.late, among(servers, row.forwarder)); late.in(f.Span) > f.forwarded.good.in(f.Span) {
		l.Evidence += " A slow upstream keeps those places taken."
		l.Fix = "Cure the slow upstream first. " + l.Fix
	}
	return l
}

// serverFailing: an error that a server gave without forwarding is its own.
func serverFailing(f *fault) *label {
	if !f.rows.mostly(row.errs) {
		return nil
	}
	servers := chiefAddrs(f.rows, row.server)
	_, own := f.atServers()
	total := len(f.Slice) == 0 && f.share() == "" && !f.lonePod()
	l := about(servers, finding.Finding{ID: "server-failing", Hop: finding.AtServer})
	switch {
	case f.rows.nearlyAll(row.outside) && f.matches(own.where(row.errs)) && f.seesForwarding() && !f.byName():
		names := phrase.Either(f.Slice.By(dimZone, dimNamespace, dimWorkload, dimPod), f.zoneNames(), "outside names")
		l.places, l.Severity = []string{names}, finding.Warning
		l.Summary = fmt.Sprintf("cluster DNS itself answers %s for %s", f.rcode(), names)
		l.Evidence = fmt.Sprintf("%s %s, for %s, without asking an upstream.", f.describeAll(servers), f.fate(), f.zoneNames())
		l.Fix = fmt.Sprintf("Look in the Corefile for what handles %s: a hosts or template block without fallthrough, an acl, or a server block that does not forward.", names)
		l.Next = "look in the Corefile for what handles " + names
		l.Risk = "The upstream and the domain's owner are not at fault. The names may be shut out on purpose."
	// A few names can fail at any server, through an alias or a policy.
	case f.rows.mostly(row.inside) && (f.Slice.By(dimServer) || total || !f.rows.mostly(refused) && len(f.hurtNames()) >= locate.MinBad):
		l.Summary = fmt.Sprintf("cluster names get %s from %s", f.rcode(), f.briefly(servers))
		l.Evidence = fmt.Sprintf("%s %s, for the cluster's own names. No upstream accounts for that: consistent with a server that has not loaded the Services, or a fault in its Corefile.",
			f.describeAll(servers), f.fate())
		l.Fix = "Check the DNS pods' logs for errors from the API server, and the Corefile's kubernetes plugin."
		l.Risk = "A replica that is restarted while the API server is out of its reach answers no cluster name at all."
	default:
		return nil
	}
	return l
}

// hurtNames returns those whose lookups by a fault's victims were hurt at its time, the commonest first.
func (f *fault) hurtNames() (names []string) {
	sign := tally.WasHurt
	if f.rows.mostly(showing(ledger.Truncated)) {
		sign = tally.NoTCP
	}
	var hurt []*tally.Name
	for _, ref := range ranked(f.victims.where(row.named), row.workload) {
		if w := f.set.Total.Workload(ref); w != nil {
			hurt = append(hurt, slices.DeleteFunc(slices.Clone(w.Names), func(n *tally.Name) bool {
				return n.Signs[sign] == 0 || !n.Span().Widen(slack).Overlaps(f.Span)
			})...)
		}
	}
	slices.SortStableFunc(hurt, func(a, b *tally.Name) int { return int(b.Signs[sign]) - int(a.Signs[sign]) })
	listed := map[string]bool{}
	for _, n := range hurt {
		if !listed[n.Name] {
			names, listed[n.Name] = append(names, n.Name), true
		}
	}
	return names
}

// serverSilent takes the losses that nothing places on the way.
func serverSilent(f *fault) *label {
	if !f.rows.mostly(row.lost) {
		return nil
	}
	servers, asked := chiefAddrs(f.rows, row.server), chiefAddrs(f.rows, row.asked)
	_, own := f.atServers()
	if own = own.where(row.lost); f.matches(own) {
		servers = chiefAddrs(own, row.server)
	} else if translated := f.rows.where(not(f.untranslated)); translated != nil {
		servers = chiefAddrs(translated, row.server)
	}
	l := about(servers, finding.Finding{
		ID: "server-silent", Hop: finding.AtServer,
		Summary:  fmt.Sprintf("%s %s not answer", f.briefly(servers), verb(servers, "do")),
		Evidence: fmt.Sprintf("%s %s from %s, seen on %s.", f.describeAll(servers), f.fate(), phrase.Count(len(ranked(f.rows, row.client)), "client"), phrase.List(f.nodes())),
		Fix:      "Replace that replica, or repair the path to it.",
		Risk:     "Restarting all replicas, or flushing the whole connection table, disrupts a busy cluster.",
	})
	// The slice may be a node's, with the steps that other servers answered.
	theirs, answered := *f, f.leg.good.where(among(servers, row.server), among(f.nodes(), row.nodeName)).in(f.Span)
	if !f.Slice.By(dimServer) {
		theirs.During.Trials = min(f.During.Trials, f.During.Bad+answered)
	}
	if theirs.share() != "" && !f.rows.mostly(f.untranslated) {
		l.Summary = fmt.Sprintf("%s %s queries%s", f.briefly(servers), verb(servers, "lose"), theirs.share())
	}
	if f.matches(own) {
		l.Evidence += " They were seen to reach it on " + phrase.List(chiefNames(own, row.nodeName)) + "."
		l.Fix = "Check that replica's log, CPU and socket buffers, and replace it if they show nothing."
	}
	replica := servers[0] != asked[0] || f.cluster.PodAt(servers[0]) != nil
	_, known := f.cluster.ReadyEndpoints(f.cluster.ServiceAt(asked[0]))
	listed := slices.ContainsFunc(f.cluster.Endpoints(f.cluster.ServiceAt(asked[0])), func(e workload.Endpoint) bool { return slices.Contains(servers, e.Addr) })
	switch {
	case f.explainCrashes(l, servers):
	case servers[0] == asked[0] && f.isService(asked[0]) && f.homes[asked[0]] == nil:
		l.Evidence += " That is a Service, and the queries were lost before they were seen translated, so its replicas cannot be told apart."
	case replica && known && !listed && f.After.Trials == f.After.Bad && f.rows.end().Sub(f.Span.Last.Time()) < time.Minute:
		l.Evidence += " It is no longer an endpoint of " + asked[0].String() + ", so the node's translation is stale."
		l.Fix = fmt.Sprintf("On %s, run conntrack -D -p udp --reply-src %s, or restart the client.", phrase.List(f.nodes()), servers[0])
	case f.Slice.By(dimServer, dimAsked, dimCrosses) || f.Siblings.Trials > f.Siblings.Bad:
		if l.Evidence += " Other servers answered meanwhile."; !replica {
			l.Fix = "Repair that server or the path to it, or stop using it as a nameserver."
		}
	case f.share() != "":
	case f.lonePod() && !f.matches(own) && !slices.ContainsFunc(f.rows, row.icmp):
		l.Hop, l.Summary = finding.Unplaced, "the only pod that asks on its node gets no answer from "+asked[0].String()
		l.Evidence += " No other client has asked there, so a blocked pod and an outage of DNS look the same."
		l.Fix = "Look up a name from another pod on that node. If that works, check this pod's NetworkPolicy, and otherwise that server."
	case replica:
		l.Evidence += " No other server answered either: consistent with an outage of DNS, or of the node's network."
		l.Fix = "Check the DNS pods for restarts and memory kills, and the path from those nodes."
	default:
		l.Evidence += " No other server answered either: consistent with an outage of DNS, of a node cache, or of the node's network."
		l.Fix = "Check that server, or the node cache if it has this address (its memory, and its upstream connections), and the path from those nodes."
	}
	return l
}

// lonePod reports whether all of a fault's queries are from one pod.
func (f *fault) lonePod() bool {
	clients := ranked(f.rows, row.client)
	return f.leg == f.clients && len(clients) == 1 && clients[0].Workload != workload.Host && !clients[0].node.standsIn
}

// explainCrashes rewrites a label if the pods at some addresses keep exiting, and reports whether they do.
func (a *Account) explainCrashes(l *label, servers []netip.Addr) bool {
	var crashing []*workload.Pod
	for _, addr := range servers {
		if pod := a.cluster.PodAt(addr); pod != nil && pod.Crashes() && pod.Exit.At.After(a.set.Total.Start) {
			crashing = append(crashing, pod)
		}
	}
	if crashing == nil {
		return false
	}
	pod := crashing[0]
	l.Summary = phrase.Either(len(crashing) == 1, "the DNS pod "+pod.Pod+" keeps crashing", fmt.Sprint(len(crashing), " DNS pods keep crashing"))
	l.Evidence += fmt.Sprintf(" %s has restarted %s, and last ended with %s.", pod, phrase.Count(pod.Restarts, "time"), pod.Exit)
	l.Next = fmt.Sprintf("kubectl logs --previous -n %s %s", pod.Workload.Namespace, pod.Pod)
	l.Fix = "Read why they exit: " + l.Next + ". After OOMKilled, raise their memory limit."
	l.Risk = "The Service, policies and clients are not at fault. More replicas would crash in the same way."
	return true
}
