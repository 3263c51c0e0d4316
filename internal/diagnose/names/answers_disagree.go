package names

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// No cache in CoreDNS or NodeLocal DNSCache holds a Service's record for longer.
const longestCache = time.Minute

// answersDisagree finds the names about which servers differ for longer than any cache explains.
func answersDisagree(e *evidence, set *snapshot.Set) (findings []finding.Finding) {
	const maxNames = 3
	seen := map[string]bool{}
	all, opinions := joinMismatches(set), map[string][]snapshot.Opinion{}
	for _, d := range all {
		opinions[d.Name] = append(opinions[d.Name], d.Opinions...)
	}
	for _, d := range all {
		name := snapshot.Known(d.Name)
		// Replicas that pass on what their upstreams say come after those.
		if name == "" || seen[name] {
			continue
		}
		if a, b := e.opponents(name, d, opinions[d.Name]); a != nil {
			seen[name], e.misanswered[name] = true, a.Said.Union(b.Said)
			findings = append(findings, e.disagreement(name, d, a, b).AsOf(set.Total.End))
		}
	}
	for _, f := range e.staleServices(set) {
		if !seen[f.Subject] {
			findings = append(findings, f)
		}
	}
	slices.SortFunc(findings, finding.Compare)
	if len(findings) > maxNames {
		findings[maxNames-1].Evidence += fmt.Sprintf(" The same holds for %s.", phrase.Count(len(findings)-maxNames, "more name"))
	}
	return findings[:min(len(findings), maxNames)]
}

// joinMismatches merges what the nodes heard about each name, with the upstreams' first.
func joinMismatches(set *snapshot.Set) []*snapshot.AnswerMismatch {
	joined := map[string]*snapshot.AnswerMismatch{}
	for _, node := range set.Places() {
		for _, d := range node.Mismatches {
			key := fmt.Sprint(!d.Upstream, d.Settled, d.Name)
			all := cmp.Or(joined[key], &snapshot.AnswerMismatch{Name: d.Name, Upstream: d.Upstream, Settled: d.Settled})
			joined[key], all.TTL = all, max(all.TTL, d.TTL)
			for _, o := range d.Opinions {
				i := slices.IndexFunc(all.Opinions, func(known snapshot.Opinion) bool { return known.Server == o.Server && known.Claim == o.Claim })
				if i < 0 {
					all.Opinions = append(all.Opinions, o)
					continue
				}
				known := &all.Opinions[i]
				known.Count, known.Said, known.Changed = known.Count+o.Count, known.Said.Union(o.Said), known.Changed || o.Changed
				if known.Expires = max(known.Expires, o.Expires); o.Asked != o.Server {
					known.Asked = o.Asked
				}
			}
		}
	}
	var mismatches []*snapshot.AnswerMismatch
	for _, key := range slices.Sorted(maps.Keys(joined)) {
		mismatches = append(mismatches, joined[key])
	}
	return mismatches
}

// opponents returns two servers that have each stuck to an answer of their own. If either is known to be wrong, it comes first.
func (e *evidence) opponents(name string, d *snapshot.AnswerMismatch, all []snapshot.Opinion) (wrong, right *snapshot.Opinion) {
	service := e.cluster.ServiceNamed(name)
	for i := range d.Opinions {
		for j := range d.Opinions {
			a, b := &d.Opinions[i], &d.Opinions[j]
			peers := d.Upstream || a.Asked == b.Asked || e.clusterDNS[a.Asked] && e.clusterDNS[b.Asked] && !e.outruns(a.Asked) && !e.outruns(b.Asked)
			switch {
			case a.Claim == b.Claim || !peers || min(a.Count, b.Count) < noticeable || !a.Said.Overlaps(b.Said):
			case outlasts(a, b) || outlasts(b, a), concurs(b.Server, a, all) || concurs(a.Server, b, all):
			case service != nil && service.Headless && !a.Denied && !b.Denied:
			case service != nil && slices.Contains(service.ClusterIPs, b.Addr) && fetched(d, a).Sub(timespan.InstantOf(service.Created)) >= time.Second && !service.Created.IsZero():
				return a, b
			case reaffirmed(d, a, b) && reaffirmed(d, b, a) && (wrong == nil || a.Denied):
				wrong, right = a, b
			}
		}
	}
	return wrong, right
}

// concurs reports whether a server has said the same as another, for most of the time in which that did. A node that
// has not asked it meanwhile still has its earlier answer, and nodes that ask before and after seem to have heard that throughout.
func concurs(server netip.Addr, with *snapshot.Opinion, all []snapshot.Opinion) bool {
	return slices.ContainsFunc(all, func(o snapshot.Opinion) bool {
		return o.Server == server && o.Claim == with.Claim && with.Said.ShareIn(o.Said) > 0.5 && with.Said.Duration() > longestCache
	})
}

// outlasts reports whether a server has gone on being asked when another no longer was, as after a rollout.
// Then they do not disagree any more, and the one that has left is no proof that a restart would help.
func outlasts(o, other *snapshot.Opinion) bool {
	const tooManyForChance = 32
	since := timespan.Span{First: other.Said.Last, Last: timespan.Forever}
	return o.Said.Last.Sub(other.Said.Last) > finding.Steady && float64(o.Count)*o.Said.ShareIn(since) >= tooManyForChance
}

// fetched returns when a server last got its answer from the source, and not from its cache.
func fetched(d *snapshot.AnswerMismatch, o *snapshot.Opinion) timespan.Instant {
	return o.Expires.Add(-d.TTL)
}

// reaffirmed reports whether a server has had its answer afresh since another began to differ.
// After a change that was seen, it also gets the whole TTL, in case its cache does not count down.
func reaffirmed(d *snapshot.AnswerMismatch, o, other *snapshot.Opinion) bool {
	const propagation = 2 * time.Second
	return fetched(d, o).Sub(other.Said.First) > propagation && (!other.Changed || o.Said.Last.Sub(other.Said.First) > d.TTL+propagation)
}

func (e *evidence) disagreement(name string, d *snapshot.AnswerMismatch, a, b *snapshot.Opinion) finding.Finding {
	says := func(o *snapshot.Opinion) string {
		claim := "answered it"
		if o.Denied {
			claim = "denied it"
		} else if o.Addr.IsValid() {
			claim = "gave " + o.Addr.String()
		}
		return fmt.Sprintf("%s %s %s times", e.cluster.Describe(o.Server), claim, phrase.Number(o.Count))
	}
	f := finding.Finding{
		ID: "answers-disagree", Hop: finding.AtServer, Severity: finding.Warning, Subject: name, Server: a.Server.String(), Affected: asking(e.tallies, name), Name: name,
		Summary: "servers disagree about " + name,
		Weight:  a.Count, Seen: a.Said,
		Evidence: fmt.Sprintf("Servers disagree about %s, and no cache explains it: %s, while %s.", name, says(a), says(b)),
		Fix:      "Restart the replica that is wrong, and check its connection to the API server, or its upstreams if the name is an outside one.",
		Risk:     "Restart only that one: the others hold the right view. Changing the name or its Service cures nothing.",
	}
	if service := e.cluster.ServiceNamed(name); service != nil && slices.Contains(service.ClusterIPs, b.Addr) {
		f.Evidence += fmt.Sprintf(" The Service's address is %s, so the first is out of date.", b.Addr)
		f.Fix = fmt.Sprintf("Restart %s, and check its connection to the API server.", e.cluster.Describe(a.Server))
	}
	if d.Upstream {
		f.Hop, f.Summary = finding.AtUpstream, "upstreams disagree about "+name
		f.Evidence = "Upstreams" + strings.TrimPrefix(f.Evidence, "Servers")
		f.Fix = fmt.Sprintf("Forward %s only to the upstream that serves it, in a server block of its own.", cmp.Or(tally.Domain(name), name))
		f.Risk = "The order of upstreams is no cure: a denial is an answer, so the next one is not tried."
	}
	for _, ref := range f.Affected {
		w := e.tallies.Workload(ref)
		for _, n := range w.Names {
			if n.Outcome == analyze.NotFound && slices.Contains(w.Expansions(n), name) {
				e.blame(&f, ref, n, n.Lookups)
			} else if n.Outcome == analyze.Resolved && n.ResolvedAs() == name && !a.Denied && !b.Denied {
				e.blame(&f, ref, n, min(n.Lookups, a.Count)*n.Lookups/max(n.Lookups, a.Count+b.Count)) // an estimate: a node does not keep who was told what
			}
		}
	}
	if f.Where = (map[string]string{"name": name}); d.Settled {
		f.Heal(" One of them has changed its answer since.")
	}
	return f
}

// staleServices finds the Services whose name gives an address that is none of theirs, although all servers agree.
func (e *evidence) staleServices(set *snapshot.Set) []finding.Finding {
	found := map[*workload.Service]*finding.Finding{}
	for _, w := range set.Recent.Workloads {
		for _, n := range w.Names {
			if n.Outcome != analyze.Resolved || n.Lookups < noticeable || !n.Answer.Is4() || n.Folded {
				continue
			}
			name := strings.TrimSuffix(n.Name+"."+n.Suffix, ".")
			service := e.cluster.ServiceNamed(name)
			// A rewrite can lead to another Service, or to a pod.
			if service == nil || !slices.ContainsFunc(service.ClusterIPs, netip.Addr.Is4) || !e.cluster.IsStale(n.Answer) || n.Last.Sub(service.Created) < longestCache {
				continue
			}
			f := cmp.Or(found[service], &finding.Finding{
				ID: "answers-disagree", Hop: finding.AtServer, Severity: finding.Warning, Subject: name, Name: name,
				Summary:  name + " has an old address",
				Evidence: fmt.Sprintf("%s resolves to %s, but the Service's address is %s: consistent with servers that have lost sight of the API server.", name, n.Answer, service.ClusterIPs[0]),
				Fix:      "Check the DNS pods' logs for errors from the API server, and for a rewrite or hosts entry for this name.",
				Risk:     "A replica that is restarted while the API server is out of its reach answers no cluster name at all.",
			})
			found[service], f.Affected, f.Seen, f.Weight = f, append(f.Affected, w.Ref), f.Seen.Union(spanOf(n)), f.Weight+n.Lookups
		}
	}
	var findings []finding.Finding
	for _, f := range found {
		findings = append(findings, f.AsOf(set.Total.End))
	}
	return findings
}

// answersDiffer reports whether a server was wrong about one of the names that a workload's lookups of n ask.
func (e *evidence) answersDiffer(w *tally.Workload, n *tally.Name) bool {
	return len(e.misanswered) > 0 && slices.ContainsFunc(w.Expansions(n), func(name string) bool {
		return e.misanswered[name].Widen(finding.Steady).Overlaps(spanOf(n))
	})
}

// asking returns the workloads whose lookups can ask a name.
func asking(s *tally.Summary, name string) []workload.Ref {
	refs := []workload.Ref{}
	for _, w := range s.Workloads {
		asks := func(n *tally.Name) bool {
			return strings.HasPrefix(name, n.Name) && slices.Contains(w.Expansions(n), name)
		}
		if slices.ContainsFunc(w.Names, asks) {
			refs = append(refs, w.Ref)
		}
	}
	slices.SortFunc(refs, workload.Ref.Compare)
	return refs
}
