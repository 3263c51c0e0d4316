package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

func workloadDashboard() *dashboard.DashboardBuilder {
	// Only an object's name, which Kubernetes has validated, goes into a command.
	commands := fmt.Sprintf(`label_join(topk(10, %s), "target", "/", "workload_kind", "workload")`,
		inRange(byWorkload, "queries_total", inWorkloads, `workload!~"[(].*"`))
	commands = fmt.Sprintf(`label_join(%s, "target", " -n ", "target", "workload_namespace")`, commands)
	for _, command := range []string{"trace", "report"} {
		commands = fmt.Sprintf(`label_replace(%s, %q, "dnsprobe %s $1", "target", "(.*)")`, commands, command, command)
	}

	b := newDashboard(workloadUID, "Workload", "One workload's lookups, its names and its findings.", workloadVariables()...)
	withHeadlines(b).
		WithPanel(graph(6, "Outcomes", "How lookups ended. failed is a timeout, SERVFAIL or REFUSED; unknown means that the agent could not see the end.", perSec,
			value{name: "{{outcome}}", expr: perSecond("outcome", "lookups_total", inWorkloads)})).
		WithPanel(graph(6, "Wait on DNS", "The mean time for which a lookup waited for responses, timeouts included.", seconds,
			value{name: "wait", expr: ratio(perSecond("", "wait_seconds_total", inWorkloads), rawPerSecond("", "lookups_total", inWorkloads))}))
	return withNames(b).
		WithPanel(ranking(24, "What to run next", "trace shows each lookup as it happens. report explains the findings, and forecasts each ndots value.",
			"trace, report", value{expr: sum("trace, report", commands)}))
}
