package forecast

import (
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// WhatIf compares the remedies for a whole set's waste.
type WhatIf struct {
	Today Load `json:"as_is"`
	// Patched is with every safe ndots patch applied. It is nil if there is none.
	Patched  *Change    `json:"if_patched" jsonschema:"nullable"`
	Changes  []Change   `json:"what_if"`
	Withheld []Withheld `json:"what_if_withheld"`
}

// A Load is the queries that clients send, and those of them that reach cluster DNS.
type Load struct {
	Client uint64 `json:"client_queries"`
	Server uint64 `json:"server_queries"`
}

// A Change is the load that the same lookups would make after it.
type Change struct {
	// Change names it. For all workloads at once, it is node-cache or autopath.
	Change string `json:"change"`
	Load
	// Bypassing counts the queries that would go from a node cache straight to the node's resolvers.
	Bypassing   uint64 `json:"bypassing_queries,omitempty"`
	Risk        string `json:"risk"`
	Assumptions string `json:"assumptions"`
	// Caveats are the holes in what was seen.
	Caveats  []string    `json:"caveats,omitempty"`
	Unhelped []Exception `json:"cannot_help,omitempty"`
	Harmed   []Exception `json:"may_harm,omitempty"`
}

// An Exception is a workload for which a change does not work as for the others.
type Exception struct {
	Workload workload.Ref `json:"workload"`
	Reason   string       `json:"reason"`
}

// Withheld says why a change has no forecast.
type Withheld struct {
	Change string `json:"change"`
	Reason string `json:"reason"`
}

// The changes.
const (
	ChangeNdots     = "ndots"
	ChangeNodeCache = "node-cache"
	ChangeAutopath  = "autopath"
)

// Compare forecasts each remedy, given the workloads' own forecasts.
func Compare(set *snapshot.Set, forecasts map[workload.Ref]*Forecast) WhatIf {
	clients := set.Clients()
	slices.SortFunc(clients, func(a, b *tally.Workload) int { return a.Ref.Compare(b.Ref) })
	w := WhatIf{Changes: []Change{}, Withheld: []Withheld{}}
	for _, client := range clients {
		w.Today.Client += client.Queries
		w.Today.Server += client.Remedies.ToCluster
	}
	if w.Today.Server == 0 {
		const reason = "no query to cluster DNS was seen"
		w.Withheld = []Withheld{{ChangeNodeCache, reason}, {ChangeAutopath, reason}}
		return w
	}
	w.Patched = patched(w.Today, clients, forecasts)

	if hasNodeCache(set) {
		w.Withheld = []Withheld{
			{ChangeNodeCache, "one is in place"},
			{ChangeAutopath, "behind a node cache, CoreDNS cannot tell which pod asks"},
		}
		return w
	}
	w.Changes = append(w.Changes, nodeCache(w.Today, clients))
	if slices.ContainsFunc(clients, isCompleted) {
		w.Withheld = []Withheld{{ChangeAutopath, "it, or a proxy like it, is in place"}}
	} else {
		w.Changes = append(w.Changes, autopath(w.Today, clients))
	}
	holes := coverage.Holes(set)
	for i := range w.Changes {
		w.Changes[i].Caveats = append(w.Changes[i].Caveats, holes...)
	}
	return w
}

func patched(today Load, clients []*tally.Workload, forecasts map[workload.Ref]*Forecast) *Change {
	c, patches := &Change{Change: ChangeNdots, Load: today}, 0
	for _, w := range clients {
		if f := forecasts[w.Ref]; f != nil && f.Safe {
			saved := w.Queries - min(w.Queries, f.Rows[f.Recommended-1].Queries)
			c.Client, c.Server = c.Client-saved, c.Server-min(saved, w.Remedies.ToCluster)
			patches++
		}
	}
	if patches == 0 {
		return nil
	}
	c.Risk = "restarts " + phrase.Count(patches, "workload") + "; an unseen name may fail"
	c.Assumptions = "Each workload gets the ndots that is safe for the names that it was seen to use."
	return c
}

// hasNodeCache looks for its usual link-local address, or for a server that hands cluster names on to a Service.
func hasNodeCache(set *snapshot.Set) bool {
	for _, w := range set.Total.Workloads {
		if w.Remedies.ToCluster > 0 && slices.ContainsFunc(w.Names, func(n *tally.Name) bool {
			return n.Asked.IsLinkLocalUnicast() && n.Outcome == analyze.Resolved && (n.Searched > 0 || !tally.IsExternal(n.ResolvedAs(), ""))
		}) {
			return true
		}
	}
	return slices.ContainsFunc(set.Places(), func(node *snapshot.Node) bool {
		// One that binds the Service's own address is asked there untranslated. What it sends on is translated before it can be seen.
		direct := map[netip.Addr]bool{}
		for _, e := range node.Ledger {
			direct[e.Server] = direct[e.Server] || e.Margin == ledger.ByRoute && e.Asked == e.Server && !e.Has(ledger.Passed)
		}
		return slices.ContainsFunc(node.Ledger, func(e ledger.Entry) bool {
			handsOn := e.Leg == ledger.UpstreamLeg && e.Margin == ledger.Whole && !e.Outside && e.Symptom == ledger.None
			return handsOn && (e.Asked != e.Server || direct[e.Sender.Forwarder] && e.Sender.Forwarder != e.Asked)
		})
	})
}

func nodeCache(today Load, clients []*tally.Workload) Change {
	var replay tally.CacheReplay
	for _, w := range clients {
		replay.Add(w.Remedies.Cache)
	}
	c := Change{
		Change: ChangeNodeCache, Load: Load{today.Client, replay.Misses}, Bypassing: replay.Bypassing,
		Risk: "a node has no DNS while its cache is down",
		Assumptions: "NodeLocal DNSCache as it ships, which keeps answers for 5 to 30s and the cluster's denials for 5s. " +
			"Clients send as many queries as before. " + phrase.Count(replay.Bypassing, "query") +
			" for outside names would go straight to the nodes' resolvers, past any rule in the Corefile.",
	}
	if replay.Crowded > 0 {
		c.Caveats = []string{phrase.Count(replay.Crowded, "query") + " found the replayed cache full"}
	}
	return c
}

func isCompleted(w *tally.Workload) bool {
	return !w.Mesh && slices.ContainsFunc(w.Names, func(n *tally.Name) bool { return n.Signs[tally.Completed] > 0 })
}

func autopath(today Load, clients []*tally.Workload) Change {
	c := Change{
		Change: ChangeAutopath, Load: today, Risk: "CoreDNS holds every pod; can mix up reused IPs",
		Assumptions: "CoreDNS runs with pods verified, and has the same node suffixes as most pods. It still forwards as many queries, " +
			"and more for names that do not exist.",
	}
	usual := usualTail(clients)
	for _, w := range clients {
		r := &w.Remedies
		saved := r.Shortcut + uint64(math.Round(float64(r.ShortcutUnlessPast)*(1-w.Walks.PastShare())))
		tail, isPods := searchTail(w)
		var reason string
		switch {
		case r.ToCluster == 0 || w.Wasted == 0:
			continue
		case w.Ref == workload.Host || w.HostNetwork:
			saved, reason = 0, "on the host network, its address names no pod"
		case !isPods:
			saved, reason = 0, "its search list does not begin with its own namespace"
		case !slices.Equal(tail, usual) && (w.SearchEnded || w.Settings.Source != analyze.SourceTraffic):
			c.Harmed = append(c.Harmed, Exception{w.Ref, "CoreDNS would search another list than its own, and could answer with another host"})
			continue
		case saved*3 >= w.Wasted*2:
		case w.Walks.PastShare() > 0.5:
			reason = "its search for IPv6 addresses goes on by itself"
		default:
			reason = "most of its waste is for names that do not resolve, or passes a suffix that is no plain denial"
		}
		if reason != "" {
			c.Unhelped = append(c.Unhelped, Exception{w.Ref, reason})
		}
		c.Client, c.Server = c.Client-saved, c.Server-saved
	}
	if len(c.Harmed) > 0 {
		c.Risk = "may give " + phrase.Count(len(c.Harmed), "workload") + " wrong answers"
	}
	return c
}

// searchTail returns what follows kubelet's three suffixes, and whether the list begins as autopath expects of this pod.
func searchTail(w *tally.Workload) (tail []string, ok bool) {
	namespace, _ := w.Settings.ClusterDomain()
	known := !w.Ref.Reserved() && w.Ref.Namespace != ""
	if namespace == "" || known && namespace != w.Ref.Namespace {
		return nil, false
	}
	return w.Settings.Search[min(3, len(w.Settings.Search)):], true
}

// usualTail returns the one that most workloads have, and the shortest among equals. It is taken for the nodes' own.
func usualTail(clients []*tally.Workload) (usual []string) {
	counts, most := map[string]int{}, 0
	for _, w := range clients {
		if tail, ok := searchTail(w); ok {
			key := strings.Join(tail, " ")
			if counts[key]++; counts[key] > most || counts[key] == most && len(tail) < len(usual) {
				usual, most = tail, counts[key]
			}
		}
	}
	return usual
}
