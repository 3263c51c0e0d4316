package metrics

import "github.com/prometheus/client_golang/prometheus"

// The series. A test holds docs/metrics.md equal to them.
var (
	lookups         = perWorkload("lookups_total", "Lookups that applications made.", "outcome")
	queries         = perWorkload("queries_total", "Queries that those lookups sent, retransmissions included.")
	wastedQueries   = perWorkload("wasted_queries_total", "Queries for any name but a lookup's final one.")
	nxdomain        = perWorkload("nxdomain_total", "NXDOMAIN responses: an error if the cause is missing, a cost if it is search.", "cause")
	hotspotNXDomain = perWorkload("hotspot_nxdomain_total", "NXDOMAIN responses by the name that the application asked for.", "name", "cause")
	searchDelay     = perWorkload("search_delay_seconds_total", "Time that lookups spent before their final step.")
	wait            = perWorkload("wait_seconds_total", "Time that lookups waited for responses, timeouts included.")
	slowLookups     = perWorkload("slow_lookups_total", "Lookups that took a second or more.")
	findingSeries   = perWorkload("finding", "1 while a finding is active, for a workload or a server.", "server", "id", "severity")

	serverQueries    = describe("server_queries_total", "Queries by the server's address after Service translation.", "server", "result")
	serverResponse   = describe("server_response_seconds", "Time from a query to its response.", "server")
	forwardedQueries = describe("forwarded_queries_total", "Queries that a DNS server or cache on the node sent upstream.", "result")
	upstreamQueries  = describe("upstream_queries_total", "The same queries, by the upstream's address after Service translation.", "upstream", "result")
	upstreamResponse = describe("upstream_response_seconds", "Time from a forwarded query to its response.", "upstream")
	served           = describe("served_seconds", "Time from a query's arrival on the node to the response of a DNS server there.")
	servedUpstream   = describe("served_upstream_seconds_total", "The part of that time in which the server waited for an upstream.")

	packets             = describe("packets_total", "Packets read.")
	droppedPackets      = describe("dropped_packets_total", "Packets that the kernel dropped because the agent fell behind.")
	malformedMessages   = describe("malformed_messages_total", "Packets on a DNS port that could not be decoded.")
	messages            = describe("messages_total", "DNS messages read, before copies are merged.", "type")
	duplicateMessages   = describe("duplicate_messages_total", "Copies of messages that were merged.")
	remoteQueries       = describe("remote_queries_total", "Queries from other nodes, which are left to their agents.")
	shedClients         = describe("shed_clients_total", "Times that a flooding client's open lookups were all ended as unknown.")
	evictions           = describe("evictions_total", "Entries that a table had no room for.", "table")
	unattributedLookups = describe("unattributed_lookups_total", "Lookups by clients that are neither a known pod nor the host.")
	unloggedLookups     = describe("unlogged_lookups_total", "Lookups that --log-lookups left out, to keep to its rate.")
	traces              = describe("traces", "Traces in progress.")
	podWatchUp          = describe("pod_watch_up", "1 while the agent can watch its node's pods; absent without Kubernetes.")
	identityUp          = describe("identity_up", "1 if the BPF program has loaded; absent without --identity.")
	unlabelledPackets   = describe("unlabelled_packets_total", "Packets whose container was lost because the agent fell behind; absent without --identity.")
	pushUp              = describe("push_up", "1 while the agent reaches the hub; absent without --hub.")

	descs = []*prometheus.Desc{
		lookups, queries, wastedQueries, nxdomain, hotspotNXDomain, searchDelay, wait, slowLookups, findingSeries,
		serverQueries, serverResponse, forwardedQueries, upstreamQueries, upstreamResponse, served, servedUpstream,
		packets, droppedPackets, malformedMessages, messages, duplicateMessages, remoteQueries,
		shedClients, evictions, unattributedLookups, unloggedLookups, traces, podWatchUp, pushUp, identityUp, unlabelledPackets,
	}
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("dnsprobe_"+name, help, labels, nil)
}

// perWorkload uses label names that no scrape configuration overwrites.
func perWorkload(name, help string, labels ...string) *prometheus.Desc {
	return describe(name, help, append([]string{"workload_namespace", "workload_kind", "workload"}, labels...)...)
}
