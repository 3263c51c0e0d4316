package main

import (
	"fmt"
	"strings"
)

// Selectors. None names a job, so the dashboards work under any.
const (
	onNodes     = `node=~"$node"`
	inWorkloads = `workload_namespace=~"$namespace", workload_kind=~"$kind", workload=~"$workload", ` + onNodes

	byWorkload = "workload_namespace, workload_kind, workload"
)

func series(metric string, matchers ...string) string {
	return "dnsprobe_" + metric + "{" + strings.Join(matchers, ", ") + "}"
}

func sum(by, expr string) string {
	if by == "" {
		return "sum(" + expr + ")"
	}
	return "sum by (" + by + ") (" + expr + ")"
}

// recorded holds the recording rules for the rates of some counters.
var recorded = map[string]string{
	"lookups_total":          "workload_outcome:dnsprobe_lookups:rate5m",
	"queries_total":          "workload:dnsprobe_queries:rate5m",
	"wasted_queries_total":   "workload:dnsprobe_wasted_queries:rate5m",
	"server_queries_total":   "server_result:dnsprobe_server_queries:rate5m",
	"upstream_queries_total": "upstream_result:dnsprobe_upstream_queries:rate5m",
}

// perSecond is for graphs. It takes a recording rule where that has data, and so shows what the alerts saw.
// The rules have no node label, so they match only while all nodes are chosen.
func perSecond(by, metric string, matchers ...string) string {
	raw := rawPerSecond(by, metric, matchers...)
	if rule, ok := recorded[metric]; ok {
		return "(" + sum(by, rule+"{"+strings.Join(matchers, ", ")+"}") + " or " + raw + ")"
	}
	return raw
}

func rawPerSecond(by, metric string, matchers ...string) string {
	return sum(by, "rate("+series(metric, matchers...)+"[$__rate_interval])")
}

// mean is that of a summary.
func mean(by, metric string) string {
	return ratio(perSecond(by, metric+"_sum", onNodes), perSecond(by, metric+"_count", onNodes))
}

// inRange counts over the dashboard's whole period.
func inRange(by, metric string, matchers ...string) string {
	return sum(by, "increase("+series(metric, matchers...)+"[$__range])")
}

// ratio has no value, rather than NaN, where the divisor is zero.
func ratio(dividend, divisor string) string { return fmt.Sprintf("%s / (%s > 0)", dividend, divisor) }

// A counting is perSecond or inRange.
type counting func(by, metric string, matchers ...string) string

func amplification(count counting, by string) string {
	queries := count(by, "queries_total", inWorkloads)
	return ratio(queries, "("+queries+" - "+count(by, "wasted_queries_total", inWorkloads)+")")
}

// hotspots ranks names. A name's series begins with the count that earned it
// one, which increase() would miss, so a series that is new to the period counts whole.
func hotspots(by, cause string) string {
	s := series("hotspot_nxdomain_total", inWorkloads, `cause="`+cause+`"`)
	young := fmt.Sprintf(`last_over_time(%s[$__range]) unless %s offset $__range`, strings.Replace(s, "}", `, name!="(other)"}`, 1), s)
	return fmt.Sprintf("topk(25, round(%s) > 0)", sum(by, fmt.Sprintf("(%s) or increase(%s[$__range])", young, s)))
}

// findings lists those that hold now.
func findings(by string, matchers ...string) string {
	return "count by (" + by + ", id, severity) (" + series("finding", matchers...) + ")"
}

// ofAgents keeps the part of a standard process metric that comes from dnsprobe.
func ofAgents(expr string) string {
	return "topk(20, max by (node) (" + expr + " and on (job, instance) " + series("build_info", onNodes) + "))"
}
