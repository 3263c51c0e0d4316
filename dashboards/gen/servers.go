package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

func serversDashboard() *dashboard.DashboardBuilder {
	load := perSecond("server", "server_queries_total", onNodes)
	quantile := func(q string) value {
		return value{name: "quantile " + q, expr: fmt.Sprintf("histogram_quantile(%s, %s) >= 0", q, perSecond("le", "lookup_duration_seconds_bucket", onNodes))}
	}
	byServer := func(expr string) value { return value{name: "{{server}}", expr: expr} }
	byUpstream := func(expr string) value { return value{name: "{{upstream}}", expr: expr} }
	forwarded, served := perSecond("upstream", "upstream_queries_total", onNodes), mean("", "served_seconds")
	upstream := ratio(perSecond("", "served_upstream_seconds_total", onNodes), perSecond("", "served_seconds_count", onNodes))
	byNode := func(expr string) value { return value{name: "{{node}}", expr: expr} }
	busiest := func(metric string) value { return byNode("topk(20, " + perSecond("node", metric, onNodes) + ")") }

	return newDashboard(serversUID, "Servers and agents", "Each DNS replica as its clients see it, the upstreams, and the health of the agents.").
		WithPanel(graph(8, "Load", "Queries by the server's address after Service translation.", perSec, byServer(load+" > 0"))).
		WithPanel(graph(8, "Latency", "The mean time to a response, measured on the client's node.", seconds,
			byServer(mean("server", "server_response_seconds")))).
		WithPanel(graph(8, "Loss", "The share of queries that got no response. Under a Service's address, they were lost before translation was seen.", share,
			byServer(ratio(perSecond("server", "server_queries_total", onNodes, `result="timeout"`), load)))).
		WithPanel(graph(8, "Results", "What the servers said. A healthy cluster can answer most queries with NXDOMAIN.", perSec,
			value{name: "{{result}}", expr: perSecond("result", "server_queries_total", onNodes)})).
		WithPanel(graph(8, "Where the time goes", "A mean response, divided between the hops. The path is what clients waited beyond what the servers' nodes saw, so choose all nodes.", seconds,
			value{name: "path", expr: fmt.Sprintf("clamp_min(%s - %s, 0)", mean("", "server_response_seconds"), served)},
			value{name: "server", expr: served + " - " + upstream}, value{name: "upstream", expr: upstream})).
		WithPanel(graph(8, "Lookup duration", "From a lookup's first query to its last response, for all workloads.", seconds, quantile("0.5"), quantile("0.99"))).
		WithPanel(graph(6, "Upstream load", "What DNS servers and node caches forwarded. It is in no workload's count.", perSec, byUpstream(forwarded+" > 0"))).
		WithPanel(graph(6, "Upstream latency", "The mean time to an upstream's response, measured on the server's node.", seconds,
			byUpstream(mean("upstream", "upstream_response_seconds")))).
		WithPanel(graph(6, "Upstream failures", "The share of forwarded queries that got an error or no response.", share,
			byUpstream(ratio(perSecond("upstream", "upstream_queries_total", onNodes, `result=~"timeout|servfail|refused"`), forwarded)))).
		WithPanel(graph(6, "Forwarded queries", "What the upstreams said.", perSec,
			value{name: "{{result}}", expr: perSecond("result", "forwarded_queries_total", onNodes)})).
		WithPanel(ranking(12, "Server findings", "Faults in servers, upstreams and paths now, and from how many nodes.", "severity, id, server",
			value{"nodes", findings("server", onNodes, `workload=""`), count})).
		WithPanel(ranking(12, "Agents", "How many agents run each version, and how many of them can watch their pods.", "version",
			value{"agents", "count by (version) (" + series("build_info", onNodes) + ")", count},
			value{"watching pods", "sum by (version) (" + series("build_info", onNodes) + " * on (job, instance) group_left () " + series("pod_watch_up", onNodes) + ")", count})).
		WithPanel(graph(8, "Dropped packets", "Packets lost because an agent fell behind, on the 20 worst nodes. Counts are too low while this is above zero.", perSec,
			busiest("dropped_packets_total"))).
		WithPanel(graph(8, "Evictions", "Entries that an agent's tables had no room for. Evictions from history and names are normal on a busy node.", perSec,
			value{name: "{{table}}", expr: perSecond("table", "evictions_total", onNodes)})).
		WithPanel(graph(8, "Unattributed lookups", "Lookups by clients that are no known pod, on the 20 worst nodes.", perSec, busiest("unattributed_lookups_total"))).
		WithPanel(graph(12, "Agent CPU", "The 20 busiest agents.", cores, byNode(ofAgents("rate(process_cpu_seconds_total{"+onNodes+"}[$__rate_interval])")))).
		WithPanel(graph(12, "Agent memory", "The 20 largest agents. Resident memory includes the 8 MiB ring and the binary's own pages, so it is above the working set.", byteCount,
			byNode(ofAgents("process_resident_memory_bytes{"+onNodes+"}"))))
}
