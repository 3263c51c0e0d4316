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

// perSecond is for graphs.
func perSecond(by, metric string, matchers ...string) string {
	return sum(by, "rate("+series(metric, matchers...)+"[$__rate_interval])")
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
