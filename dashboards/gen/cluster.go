package main

import "github.com/grafana/grafana-foundation-sdk/go/dashboard"

const failing = `outcome=~"not_found|failed"`

// withHeadlines adds the row of figures that the cluster and workload dashboards begin with.
func withHeadlines(b *dashboard.DashboardBuilder) *dashboard.DashboardBuilder {
	lookups, queries := inRange("", "lookups_total", inWorkloads), inRange("", "queries_total", inWorkloads)
	return b.
		WithPanel(headline("Amplification", "Queries sent for each one that was needed. 1 is perfect; an A and AAAA pair is not amplification.",
			times, amplification(inRange, ""))).
		WithPanel(headline("Wasted share", "The share of queries that asked for any name but the lookup's final one.",
			share, ratio(inRange("", "wasted_queries_total", inWorkloads), queries))).
		WithPanel(headline("Delay added", "The mean time that a lookup spent on the search list before its final step.",
			seconds, ratio(inRange("", "search_delay_seconds_total", inWorkloads), lookups))).
		WithPanel(headline("Failing lookups", "The share of lookups that the application saw fail. Misses along the search list do not count.",
			share, ratio(inRange("", "lookups_total", inWorkloads, failing), lookups))).
		WithPanel(headline("Slow lookups", "The share of lookups that took a second or more, which usually means a lost packet.",
			share, ratio(inRange("", "slow_lookups_total", inWorkloads), lookups))).
		WithPanel(headline("Lookups", "Calls by applications in the period.", count, "round("+lookups+")")).
		WithPanel(graph(12, "Lookups and queries", "What applications asked for, and what that put on the wire.", perSec,
			value{name: "lookups", expr: perSecond("", "lookups_total", inWorkloads)},
			value{name: "queries", expr: perSecond("", "queries_total", inWorkloads)},
			value{name: "wasted queries", expr: perSecond("", "wasted_queries_total", inWorkloads)}))
}

// withNames adds the hotspots and findings.
func withNames(b *dashboard.DashboardBuilder) *dashboard.DashboardBuilder {
	const labels = "name, " + byWorkload
	return b.
		WithPanel(ranking(12, "Failing names", "Names that exist nowhere, as the application asked for them. These are errors. (other) is the names too rare for a series.",
			labels, value{"NXDOMAIN", hotspots(labels, "missing"), count})).
		WithPanel(ranking(12, "Search misses", "Names that draw NXDOMAIN on their way through the search list. These are a cost, not errors.",
			labels, value{"NXDOMAIN", hotspots(labels, "search"), count})).
		WithPanel(ranking(24, "Findings", "What is active now. docs/findings.md explains each ID, and dnsprobe report gives the evidence and the fix.",
			"severity, id, "+byWorkload+", server", value{"nodes", findings(byWorkload+", server", inWorkloads), count}))
}

func clusterDashboard() *dashboard.DashboardBuilder {
	wasted := inRange(byWorkload, "wasted_queries_total", inWorkloads)
	top := "topk(50, round(" + wasted + ") and (" + inRange(byWorkload, "queries_total", inWorkloads) + " > 0))"
	ofTop := func(expr string) string { return "(" + expr + ") and (" + top + ")" }

	b := newDashboard(clusterUID, "Cluster", "Which workloads waste DNS queries, and which names really fail.", workloadVariables()...)
	withHeadlines(b).
		WithPanel(graph(12, "NXDOMAIN by cause", "missing: the name exists nowhere, an error. search: the resolver was trying suffixes, a cost.", perSec,
			value{name: "{{cause}}", expr: perSecond("cause", "nxdomain_total", inWorkloads)})).
		WithPanel(ranking(24, "Workloads by wasted queries", "The 50 that waste most in the period. Each links to its own dashboard.", byWorkload,
			value{"wasted", top, count},
			value{"amplification", ofTop(amplification(inRange, byWorkload)), times},
			value{"lookups", ofTop("round(" + inRange(byWorkload, "lookups_total", inWorkloads) + ")"), count},
			value{"failing", ofTop("round(" + inRange(byWorkload, "lookups_total", inWorkloads, failing) + ")"), count},
			value{"delay added", ofTop(ratio(inRange(byWorkload, "search_delay_seconds_total", inWorkloads), inRange(byWorkload, "lookups_total", inWorkloads))), seconds}))
	return withNames(b)
}
