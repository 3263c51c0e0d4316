package hops

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// This file has the labels for replicas that leave their Service.

func (a *Account) untranslatedAndStuck(r row) bool { return a.untranslated(r) && r.stuck() }

// noDNSEndpoints: queries to a Service are not even translated, no node is spared, and kube-proxy or the objects say why.
func noDNSEndpoints(f *fault) *label {
	service := chiefAddrs(f.rows, row.asked)[:1]
	addr := service[0]
	atService := func(r row) bool { return r.lost() && r.Asked == addr && r.Server == addr && f.homeOf(r) == nil }
	if !f.rows.mostly(atService) || f.sparesNodes() {
		return nil
	}
	l := f.withoutEndpoints(service)
	l.Evidence = fmt.Sprintf("%s from %s to %s went to no replica.", phrase.Upper(f.events()), phrase.List(f.nodes()), f.describeAll(service))
	// kube-proxy and IPVS say that the port is unreachable, and the kernel sends only so many such errors. Any other is about a route.
	rejections := f.rows.where(func(r row) bool {
		return r.Symptom == ledger.Filtered || r.Symptom == ledger.Rejected && f.isService(addr)
	})
	rejected := rejections.count() > f.rows.where(showing(ledger.Unreachable)).count() && !f.rows.mostly(having(ledger.Passed))
	// Objects are of one moment, which may be after the fault.
	switch ready, known := f.cluster.ReadyEndpoints(f.cluster.ServiceAt(addr)); {
	case known && ready == 0 && (rejected || f.After.Trials == f.After.Bad):
		l.Evidence += " The Service has no ready endpoint."
	case rejected:
		l.Evidence += " The nodes rejected them with ICMP, as kube-proxy does for a Service with no ready endpoint."
	default:
		return nil
	}
	f.explainCrashes(l, f.endpointsOf(f.cluster.ServiceAt(addr)))
	return l
}

func (a *Account) withoutEndpoints(service []netip.Addr) *label {
	return about(service, finding.Finding{
		ID: "no-dns-endpoints", Hop: finding.AtServer, Severity: finding.Critical,
		Summary: "the DNS Service " + service[0].String() + " has no ready endpoint",
		Fix:     "Check that the DNS pods are ready, and that the Service's selector matches them: kubectl -n kube-system get pods,endpointslices -l k8s-app=kube-dns.",
		Risk:    "Replacing a replica or deleting connection-tracking entries changes nothing while the Service selects no ready pod.",
	})
}

func (a *Account) endpointsOf(s *workload.Service) (addrs []netip.Addr) {
	for _, e := range a.cluster.Endpoints(s) {
		addrs = append(addrs, e.Addr)
	}
	return addrs
}

// unreadyServices finds a DNS Service without endpoints that no packet shows. Where Services are
// translated in the socket, connect() fails in the pod, and it sends nothing.
func (a *Account) unreadyServices(found []finding.Finding) (findings []finding.Finding) {
	for _, s := range a.cluster.DNS {
		if ready, known := a.cluster.ReadyEndpoints(s); !known || ready > 0 || len(s.ClusterIPs) == 0 || a.set.Past {
			continue
		}
		// One that nobody uses may be scaled to zero, and a cache may answer at its address.
		replicas := a.endpointsOf(s)
		used := a.clients.good.where(func(r row) bool {
			return slices.Contains(replicas, r.Server) || r.Asked != r.Server && slices.Contains(s.ClusterIPs, r.Asked)
		})
		idle := a.set.Total.End.IsZero() || a.clients.good == nil && s.Name == "kube-dns" && replicas != nil
		if used == nil && !idle || slices.ContainsFunc(found, func(f finding.Finding) bool { return f.Active && f.ID == "no-dns-endpoints" }) {
			continue
		}
		l := a.withoutEndpoints(s.ClusterIPs[:1])
		l.Subject, l.Seen = l.places[0], timespan.Of(a.set.Total.End, a.set.Total.End).Union(timespan.Span{First: used.span().Last, Last: used.span().Last})
		l.Evidence = fmt.Sprintf("%s has no ready endpoint, as the cluster's objects show. Where Services are translated in the socket, "+
			"lookups then fail before any packet is sent.", a.describeAll(s.ClusterIPs[:1]))
		for _, r := range a.senders.where(row.named, among(ranked(used, row.asked), row.asked)) {
			l.Affected = append(l.Affected, r.Sender.Workload)
		}
		l.Nameless = true
		a.explainCrashes(l, replicas)
		findings = append(findings, l.AsOf(a.set.Total.End))
	}
	return findings
}

// handover is how long a node may send to a replica that has stopped: a few seconds for kube-proxy, and a client's retries from the same port.
const handover = 20 * time.Second

// rolloutLoss: a replica stopped answering a moment before the nodes stopped sending to it.
func rolloutLoss(f *fault) *label {
	service := chiefAddrs(f.rows, row.asked)[0]
	if !f.rows.mostly(row.lost) || !f.isService(service) || f.rows.lull() < handover && f.Span.Duration() > handover {
		return nil
	}
	// A query for a pod that has gone from the client's own node is not seen translated.
	suspects := chiefAddrs(f.rows, row.server)
	if f.rows.mostly(f.untranslated) {
		suspects = f.replicas[service]
	}
	answers, last := f.leg.good.where(among([]netip.Addr{service}, row.asked)), map[netip.Addr]timespan.Instant{}
	for _, r := range answers {
		last[r.Server] = max(last[r.Server], r.Last)
	}
	left := slices.DeleteFunc(slices.Clone(suspects), func(replica netip.Addr) bool { return !f.hasLeft(service, replica, last[replica], answers) })
	if len(left) == 0 {
		return nil
	}
	longer := phrase.Span(max(time.Second, min(f.Span.Duration(), handover).Round(time.Second)+time.Second))
	l := about(left, finding.Finding{
		ID: "rollout-loss", Hop: finding.AtServer, Severity: finding.Warning, Recovered: true, Lull: time.Minute,
		Summary: "queries were lost as a replica left",
		Evidence: fmt.Sprintf("%s to %s went unanswered just after its last answer, until the nodes stopped sending there: consistent with a replica that exits before it has left the Service.",
			phrase.Upper(f.events()), f.describeAll(left)),
		Fix:  "Make the health plugin's lameduck at least " + longer + " longer in the Corefile, so that a replica goes on answering while it is taken out. kubeadm sets 5s, and CoreDNS itself none.",
		Next: "make lameduck in the Corefile's health plugin at least " + longer + " longer",
		Risk: "Replacing a replica is what causes this. The change itself takes a reload or one more rollout, and terminationGracePeriodSeconds has to outlast it.",
	})
	l.places = []string{service.String()}
	return l
}

// hasLeft reports whether a replica's last answer came as a fault began, and others have given its Service's answers since.
func (f *fault) hasLeft(service, replica netip.Addr, last timespan.Instant, answers rows) bool {
	// chance is that of four queries that all miss one replica of two.
	const chance = 1.0 / 16
	if last == 0 || last > f.Span.Last || f.Span.First.Sub(last) > time.Minute || f.cluster.IsEndpoint(service, replica) {
		return false
	}
	// The objects say at once that it has left. Without them, that takes time to show.
	_, known := f.cluster.ReadyEndpoints(f.cluster.ServiceAt(service))
	quiet := f.rows.end().Sub(f.Span.Last.Time())
	others := answers.during(since(f.Span.Last)).where(func(r row) bool { return r.Server != replica })
	missed := math.Pow(1-1/float64(len(ranked(others, row.server))+1), others.in(since(f.Span.Last)))
	return missed <= chance && (quiet > handover || known && quiet > slack || !f.rows[0].node.Live && quiet > slack)
}
