// Package report holds the documents that `report` and `trace` print. Their
// JSON is a public interface: fields may be added, but never renamed or removed.
package report

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/sizing"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Report ranks workloads, explains, and says what to change.
type Report struct {
	Verdict     diagnose.Verdict `json:"verdict"`
	Period      Period           `json:"period"`
	Nodes       []Node           `json:"nodes"`
	Capture     tally.Capture    `json:"capture"`
	Harm        diagnose.Harm    `json:"harm"`
	Totals      Totals           `json:"totals"`
	SearchLists []SearchList     `json:"search_lists"`
	// Workloads are ranked by the queries that they waste each second.
	Workloads []Workload `json:"workloads"`
	// Owners are there with --owner-label, and ranked likewise. OwnerLabel is that label's key.
	Owners     []Owner `json:"owners,omitempty"`
	OwnerLabel string  `json:"owner_label,omitempty"`
	// Hotspots holds the first 1,000 of each cause.
	Hotspots []Hotspot `json:"hotspots"`
	Servers  []Server  `json:"servers"`
	// Upstreams are the addresses that servers forward to.
	Upstreams []Server      `json:"upstreams"`
	Sizing    sizing.Sizing `json:"sizing"`
	// Findings are those about servers, upstreams and paths, and about names that several workloads share. Each workload has its own besides.
	Findings []finding.Finding `json:"findings"`
	// BlindSpots are the reasons why any lookup may be missing.
	BlindSpots []string `json:"blind_spots"`
	forecast.WhatIf
	// Comparison is there only with a baseline.
	Comparison *Comparison `json:"comparison,omitempty"`
}

// A Period is the time that a report covers.
type Period struct {
	Start Time `json:"start"`
	End   Time `json:"end"`
}

// A Node is an agent or a file. Its counts run from Start to End.
type Node struct {
	Name  string `json:"name"`
	Start Time   `json:"start"`
	End   Time   `json:"end"`
	// Error says why it gave no counts.
	Error Text `json:"error"`
	// WatchDown is set if the agent cannot watch its node's pods.
	WatchDown bool `json:"pod_watch_down,omitempty"`
	// OnlyRemote is set if it has pods, and every query seemed to come from another node.
	OnlyRemote bool `json:"only_remote_queries,omitempty"`
}

// Counts are the sizes of some lookups.
type Counts struct {
	tally.Counts
	// Amplification is the queries for each that was needed, or nil if none was.
	Amplification *float64 `json:"amplification" jsonschema:"nullable"`
}

// Totals are the counts of all workloads.
type Totals struct {
	Counts
	// Forwarded counts the queries that servers sent to their upstreams.
	Forwarded uint64 `json:"forwarded"`
}

// A SearchList is some resolver settings, and who uses them.
type SearchList struct {
	Search []string `json:"search"`
	Ndots  int      `json:"ndots"`
	// Source says how the settings are known.
	Source    string         `json:"source"`
	Workloads []workload.Ref `json:"workloads"`
}

// A Workload is one row of the ranking.
type Workload struct {
	workload.Ref
	Counts
	// Owner is the value of --owner-label, if it has one.
	Owner string `json:"owner,omitempty"`
	// Partial is set if some of its clients are on a node that was not captured.
	Partial   bool    `json:"partial"`
	WasteRate float64 `json:"wasted_per_second"`
	// LastSeen is the time of its latest lookup.
	LastSeen Time `json:"last_seen"`
	Latencies
	Harm     diagnose.Harm `json:"harm"`
	Wait     Wait          `json:"wait_seconds"`
	Coverage Coverage      `json:"coverage"`
	// Outcomes counts its lookups as resolved, not_found, failed and unknown.
	Outcomes map[string]uint64 `json:"outcomes"`
	// Containers divides the lookups whose container is known.
	Containers []tally.Container `json:"containers,omitempty"`
	// Names beyond the cap are folded into *.DOMAIN or (other).
	Names    []Name            `json:"names"`
	Findings []finding.Finding `json:"findings"`
	// Ndots has a row for each value up to the current one.
	Ndots []forecast.Row `json:"ndots"`
	// Forecast is nil if Ndots is empty.
	Forecast *Forecast `json:"forecast" jsonschema:"nullable"`
}

// Latencies are quantiles of how long lookups or queries took.
type Latencies struct {
	// Median is exact to within 7%, as is P99. Both are nil if nothing was measured.
	Median *float64 `json:"latency_p50_seconds" jsonschema:"nullable"`
	P99    *float64 `json:"latency_p99_seconds" jsonschema:"nullable"`
}

// Wait is the time for which a workload's lookups waited on DNS, together; see [hops.WaitBreakdown].
type Wait struct {
	Total float64 `json:"total"`
	// Path, Server and Upstream are estimated from the servers' mean times.
	Path     float64 `json:"path"`
	Server   float64 `json:"server"`
	Upstream float64 `json:"upstream"`
	Timeouts float64 `json:"timeouts"`
	// Undivided is the wait for servers whose node was not seen.
	Undivided float64 `json:"undivided"`

	// division is the same in words.
	division string
}

func newWait(d hops.WaitBreakdown) Wait {
	return Wait{d.Total().Seconds(), d.Path.Seconds(), d.Server.Seconds(), d.Upstream.Seconds(), d.Lost.Seconds(), d.Undivided.Seconds(), d.String()}
}

// Coverage says how well a workload was watched; see [coverage.Coverage].
type Coverage struct {
	Complete        bool    `json:"complete"`
	Nodes           int     `json:"nodes"`
	Pods            int     `json:"running_pods,omitempty"`
	ObservedSeconds float64 `json:"observed_seconds"`
	// Holes are the reasons, in words, why a lookup may have been missed.
	Holes []string `json:"holes"`
}

// A Forecast is the conclusion from a workload's ndots rows.
type Forecast struct {
	*forecast.Forecast
	ObservedSeconds float64 `json:"observed_seconds"`
}

// A Name is a workload's lookups of one name with one outcome.
type Name struct {
	Name    string `json:"name"`
	Outcome string `json:"outcome"`
	tally.Counts
	Partial    bool              `json:"partial,omitempty"`
	Containers []tally.Container `json:"containers,omitempty"`
}

// A Hotspot is the NXDOMAINs that one workload drew for one name.
type Hotspot struct {
	Workload workload.Ref `json:"workload"`
	Name     string       `json:"name"`
	// Cause tells the steps of a search from a name that is missing.
	Cause    string `json:"cause"`
	NXDomain uint64 `json:"nxdomain"`
}

// A Server is the queries sent to one address, after Service translation.
type Server struct {
	Address string `json:"address"`
	// Holder is its pod or Service, if that is known.
	Holder     string `json:"holder,omitempty"`
	Queries    uint64 `json:"queries"`
	Unanswered uint64 `json:"unanswered"`
	// Errors counts SERVFAIL, REFUSED, FORMERR and the like.
	Errors uint64 `json:"errors"`
	// Loss is the share of its queries that it lost or refused in the last minute. It is nil if it was not asked then.
	Loss *float64 `json:"loss_now" jsonschema:"nullable"`
	Latencies
}

// maxHotspots bounds the hotspots of each cause.
const maxHotspots = 1000

// New puts a report together.
func New(set *snapshot.Set, d diagnose.Diagnosis) *Report {
	s, divide := set.Total, d.Account.Divider()
	loss, upstreamLoss := d.Account.Loss()
	r := &Report{
		Verdict: d.Verdict, BlindSpots: orEmpty(coverage.BlindSpots(set)), WhatIf: forecast.Compare(set, d.Forecasts),
		Period: Period{Time(s.Start), Time(s.End)}, Nodes: []Node{}, Capture: s.Capture,
		Workloads: []Workload{}, Servers: servers(s.Servers, loss, d.Cluster.Holder), Upstreams: servers(s.Upstreams, upstreamLoss, d.Cluster.Holder),
		Sizing: sizing.New(set, d.Account, d.Cluster), Harm: d.TotalHarm(), Findings: orEmpty(d.Servers),
	}
	for _, n := range set.Nodes {
		r.Nodes = append(r.Nodes, Node{n.Name, Time(n.Start), Time(n.End), Text(n.Err), n.WatchDown, n.OnlyRemote})
	}
	ranked := set.Clients()
	slices.SortFunc(ranked, func(a, b *tally.Workload) int {
		return cmp.Or(cmp.Compare(b.WasteRate, a.WasteRate), cmp.Compare(b.Wasted, a.Wasted), cmp.Compare(b.Queries, a.Queries), a.Ref.Compare(b.Ref))
	})
	var total tally.Counts
	for _, w := range ranked {
		total.Add(w.Counts)
		r.Workloads = append(r.Workloads, newWorkload(w, coverage.Of(set, w.Ref), divide(&w.Waits), d))
	}
	r.Totals = Totals{newCounts(total), s.Forwarded.Total()}
	r.SearchLists = searchLists(ranked)
	r.Hotspots = orEmpty(slices.Concat(hotspots(ranked, tally.CauseMissing), hotspots(ranked, tally.CauseSearch)))
	return r
}

func newCounts(c tally.Counts) Counts {
	if amplification, ok := c.Amplification(); ok {
		return Counts{c, &amplification}
	}
	return Counts{Counts: c}
}

func newLatencies(h *tally.Latencies) Latencies {
	seconds := func(quantile float64) *float64 {
		if latency, ok := h.Quantile(quantile); ok {
			return new(latency.Seconds())
		}
		return nil
	}
	return Latencies{seconds(0.5), seconds(0.99)}
}

func newWorkload(w *tally.Workload, c coverage.Coverage, wait hops.WaitBreakdown, d diagnose.Diagnosis) Workload {
	out := Workload{
		Ref: w.Ref, Counts: newCounts(w.Counts), Partial: w.Partial > 0, WasteRate: w.WasteRate, LastSeen: Time(w.Last), Outcomes: map[string]uint64{},
		Latencies: newLatencies(&w.Latencies), Harm: d.Harm[w.Ref], Wait: newWait(wait),
		Coverage: Coverage{len(c.Holes) == 0, c.Nodes, c.Pods, c.Observed.Seconds(), orEmpty(c.Holes)},
		Names:    make([]Name, len(w.Names)), Findings: orEmpty(d.Workloads[w.Ref]), Ndots: []forecast.Row{}, Containers: byName(w.Containers),
	}
	for outcome, n := range w.Outcomes {
		out.Outcomes[analyze.Outcome(outcome).String()] = n
	}
	for i, n := range w.Names {
		out.Names[i] = Name{n.Name, n.Outcome.String(), n.Counts, n.Partial, byName(n.Containers)}
	}
	slices.SortFunc(out.Names, func(a, b Name) int {
		if c := cmp.Or(cmp.Compare(b.Wasted, a.Wasted), cmp.Compare(b.Queries, a.Queries)); c != 0 {
			return c
		}
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Outcome, b.Outcome))
	})
	if f := d.Forecasts[w.Ref]; f != nil {
		out.Ndots, out.Forecast = f.Rows, &Forecast{f, f.Observed.Seconds()}
	}
	return out
}

func byName(all tally.Containers) []tally.Container {
	return slices.SortedFunc(slices.Values(all), func(a, b tally.Container) int { return cmp.Compare(a.Name, b.Name) })
}

func searchLists(workloads []*tally.Workload) []SearchList {
	type key struct {
		search, source string
		ndots          int
	}
	lists, index := []SearchList{}, map[key]int{}
	for _, w := range workloads {
		s := &w.Settings
		if len(s.Search) == 0 {
			continue
		}
		k := key{strings.Join(s.Search, " "), s.Source, s.Ndots}
		if _, ok := index[k]; !ok {
			index[k], lists = len(lists), append(lists, SearchList{Search: s.Search, Ndots: s.Ndots, Source: s.Source})
		}
		lists[index[k]].Workloads = append(lists[index[k]].Workloads, w.Ref)
	}
	return lists
}

func hotspots(workloads []*tally.Workload, cause string) (spots []Hotspot) {
	counts, least := map[string]uint64{}, uint64(0)
	for _, w := range workloads {
		clear(counts)
		for _, n := range w.Names {
			if n.NXDomains(cause) > 0 && !n.Partial {
				counts[n.Name] += n.NXDomains(cause) // a name has a row for each outcome
			}
		}
		for name, count := range counts {
			if count >= least {
				spots = append(spots, Hotspot{w.Ref, name, cause, count})
			}
		}
		if len(spots) >= 2*maxHotspots {
			spots = hottest(spots)
			least = spots[len(spots)-1].NXDomain
		}
	}
	return hottest(spots)
}

func hottest(spots []Hotspot) []Hotspot {
	slices.SortFunc(spots, func(a, b Hotspot) int {
		if a.NXDomain != b.NXDomain {
			return cmp.Compare(b.NXDomain, a.NXDomain)
		}
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Workload.Compare(b.Workload))
	})
	return spots[:min(len(spots), maxHotspots)]
}

func servers(all tally.Servers, loss map[netip.Addr]float64, holder func(netip.Addr) string) []Server {
	rows := []Server{}
	for _, server := range all {
		row := Server{
			Address: tally.OtherName, Queries: server.Results.Total(), Unanswered: server.Results[analyze.Timeout],
			Errors: server.Results[analyze.ServFail] + server.Results[analyze.Refused] + server.Odd, Latencies: newLatencies(&server.Latencies),
		}
		if share, ok := loss[server.Addr]; ok {
			row.Loss = &share
		}
		if server.Addr.IsValid() {
			row.Address, row.Holder = server.Addr.String(), holder(server.Addr)
		}
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b Server) int {
		// Those in use come first, by their present loss.
		loss := func(s Server) float64 { return *cmp.Or(s.Loss, new(-1.0)) }
		return cmp.Or(cmp.Compare(loss(b), loss(a)), cmp.Compare(b.Unanswered, a.Unanswered), cmp.Compare(b.Queries, a.Queries), cmp.Compare(a.Address, b.Address))
	})
	return rows
}

// AllFindings returns those of servers and of workloads, worst first.
func (r *Report) AllFindings() []finding.Finding {
	all := slices.Clone(r.Findings)
	for _, w := range r.Workloads {
		all = append(all, w.Findings...)
	}
	slices.SortStableFunc(all, finding.Compare)
	return all
}

// Keep leaves a copy of a report with only some workloads, and without what is said of all together.
func (r *Report) Keep(keep func(workload.Ref) bool) {
	r.Workloads = slices.DeleteFunc(slices.Clone(r.Workloads), func(w Workload) bool { return !keep(w.Ref) })
	r.Hotspots = slices.DeleteFunc(slices.Clone(r.Hotspots), func(h Hotspot) bool { return !keep(h.Workload) })
	var total tally.Counts
	for _, w := range r.Workloads {
		total.Add(w.Counts.Counts)
	}
	r.Totals.Counts, r.SearchLists, r.WhatIf = newCounts(total), nil, forecast.WhatIf{}
}

// Failing counts the lookups that were not found, or failed.
func (w *Workload) Failing() uint64 {
	return w.Outcomes[analyze.NotFound.String()] + w.Outcomes[analyze.Failed.String()]
}

// Clock returns a time in the period as people read it.
func (p Period) Clock(t Time) string {
	return phrase.Clock(time.Time(t), time.Time(p.Start), time.Time(p.End))
}

// Duration returns the period's length.
func (p Period) Duration() time.Duration { return time.Time(p.End).Sub(time.Time(p.Start)) }
