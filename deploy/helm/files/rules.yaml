# Generated from dashboards/rules.yaml by make generate. DO NOT EDIT.
# An alert about workloads, names or nodes fires once for each of up to three.
# More than three are one fault, and become one alert with scope="cluster".
groups:
  - name: dnsprobe.rules
    rules:
      - record: workload_outcome:dnsprobe_lookups:rate5m
        expr: sum by (workload_namespace, workload_kind, workload, outcome) (rate(dnsprobe_lookups_total[5m]))
      - record: workload:dnsprobe_queries:rate5m
        expr: sum by (workload_namespace, workload_kind, workload) (rate(dnsprobe_queries_total[5m]))
      - record: workload:dnsprobe_wasted_queries:rate5m
        expr: sum by (workload_namespace, workload_kind, workload) (rate(dnsprobe_wasted_queries_total[5m]))
      - record: workload:dnsprobe_amplification:ratio_rate5m
        expr: workload:dnsprobe_queries:rate5m / (workload:dnsprobe_queries:rate5m - workload:dnsprobe_wasted_queries:rate5m > 0)
      - record: server_result:dnsprobe_server_queries:rate5m
        expr: sum by (server, result) (rate(dnsprobe_server_queries_total[5m]))
      - record: name:dnsprobe_missing_nxdomain:rate5m
        expr: sum by (name) (rate(dnsprobe_hotspot_nxdomain_total{cause="missing", name!="(other)"}[5m])) > 0
      - record: upstream_result:dnsprobe_upstream_queries:rate5m
        expr: sum by (upstream, result) (rate(dnsprobe_upstream_queries_total[5m]))

      # An agent sees one node. A server that is silent for it, and answers all of another node's queries, is not at fault.
      - record: node_server:dnsprobe_cut_off:info
        expr: |
          max by (node, server) (dnsprobe_finding{id="server-silent", severity!="info", server!~"169[.]254[.].*"})
          and on (server) (
            sum by (node, server) (rate(dnsprobe_server_queries_total{result!~"timeout|refused"}[2m])) >= 20 / 120
            unless sum by (node, server) (rate(dnsprobe_server_queries_total{result=~"timeout|refused"}[2m])) > 0
          )
      # The faults on some hop that clients feel now, with how many nodes see each. A finding outlasts
      # its fault if nobody asks again, as when the pod or the replica is gone, so the losses have to go on too.
      # That of a rollout ends before its alert's two minutes do, and so is held for longer.
      - record: id_server:dnsprobe_fault:nodes
        expr: |
          count by (id, server) (
            dnsprobe_finding{id=~"forwarding-loop|server-overloaded", severity!="info"}
            or max_over_time(dnsprobe_finding{id="rollout-loss", severity!="info"}[2m])
            or dnsprobe_finding{id=~"upstream-.*", severity="critical"}
            or (
              dnsprobe_finding{id=~"no-dns-endpoints|server-failing|path-loss", severity!="info"}
              or dnsprobe_finding{id="replies-undelivered", severity="critical"}
              or (dnsprobe_finding{id="server-silent", severity!="info"} unless on (node, server) node_server:dnsprobe_cut_off:info)
              or label_replace(node_server:dnsprobe_cut_off:info, "id", "path-loss", "", "")
            )
            unless on (node) sum by (node) (rate(dnsprobe_server_queries_total{result=~"timeout|refused|servfail"}[2m])) == 0
          )
          and on () sum(server_result:dnsprobe_server_queries:rate5m{result=~"timeout|refused|servfail"}) * 300 >= 20

      # What each alert is about. A series exists only while its condition holds.
      - record: server:dnsprobe_silent:nodes
        expr: sum by (server) (id_server:dnsprobe_fault:nodes{id="server-silent"})
      - record: workload:dnsprobe_failing:ratio_rate5m
        expr: |
          (sum without (outcome) (workload_outcome:dnsprobe_lookups:rate5m{outcome="failed"}) >= 20 / 300)
          / sum without (outcome) (workload_outcome:dnsprobe_lookups:rate5m) > 0.05
      - record: workload:dnsprobe_wasteful:rate5m
        expr: |
          workload:dnsprobe_wasted_queries:rate5m >= 50
          and workload:dnsprobe_wasted_queries:rate5m > workload:dnsprobe_queries:rate5m / 2
      - record: name:dnsprobe_newly_missing:rate5m
        expr: |
          name:dnsprobe_missing_nxdomain:rate5m{name!~"_grpc_config[.].*|_grpclb[.].*"} >= 100 / 300
          unless max_over_time(name:dnsprobe_missing_nxdomain:rate5m[1d] offset 1h)
          and on () workload:dnsprobe_queries:rate5m offset 1h
      - record: node:dnsprobe_blind:rate5m
        expr: |
          (sum by (node) (rate(dnsprobe_dropped_packets_total[5m])) >= 100 / 300)
          > sum by (node) (rate(dnsprobe_packets_total[5m])) / 100
          or
          sum by (node) (rate(dnsprobe_unattributed_lookups_total[5m])) >= 20 / 300
          and max by (node) (dnsprobe_pod_watch_up) == 0
      - record: node:dnsprobe_down:info
        expr: max by (node) (last_over_time(dnsprobe_build_info[6h]) and on (job, instance) up == 0)

  - name: dnsprobe.alerts
    rules:
      # A fault on one hop shows on those before it, so each of these is quiet while one that can cause it holds.
      - alert: DnsprobeForwardingLoop
        expr: count(id_server:dnsprobe_fault:nodes{id="forwarding-loop"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Cluster DNS forwards to itself, at{{ range query "topk(5, sum by (server) (id_server:dnsprobe_fault:nodes{id=~\"forwarding-loop\"}))" | sortByLabel "server" }} {{ .Labels.server }}{{ end }}'
          finding: forwarding-loop
          runbook: docs/alerts.md#dnsprobeforwardingloop
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeforwardingloop

      - alert: DnsprobeNoEndpoints
        expr: count(id_server:dnsprobe_fault:nodes{id="no-dns-endpoints"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'The DNS Service has no ready endpoint:{{ range query "topk(5, sum by (server) (id_server:dnsprobe_fault:nodes{id=~\"no-dns-endpoints\"}))" | sortByLabel "server" }} {{ .Labels.server }}{{ end }}'
          finding: no-dns-endpoints
          runbook: docs/alerts.md#dnsprobenoendpoints
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobenoendpoints

      - alert: DnsprobeUpstreamFailing
        expr: |
          count(id_server:dnsprobe_fault:nodes{id=~"upstream-.*"})
          unless on () id_server:dnsprobe_fault:nodes{id=~"forwarding-loop|no-dns-endpoints"}
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Upstreams lose, limit or delay forwarded queries:{{ range query "topk(5, sum by (upstream) (upstream_result:dnsprobe_upstream_queries:rate5m) and on (upstream) label_replace(id_server:dnsprobe_fault:nodes{id=~\"upstream-.*\"}, \"upstream\", \"$1\", \"server\", \"(.*)\"))" | sortByLabel "upstream" }} {{ .Labels.upstream }}{{ end }}'
          finding: upstream-failing
          runbook: docs/alerts.md#dnsprobeupstreamfailing
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeupstreamfailing

      - alert: DnsprobeServerOverloaded
        expr: |
          count(id_server:dnsprobe_fault:nodes{id="server-overloaded"})
          unless on () id_server:dnsprobe_fault:nodes{id=~"forwarding-loop|upstream-.*"}
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'DNS servers refuse or delay queries:{{ range query "topk(5, sum by (server) (id_server:dnsprobe_fault:nodes{id=~\"server-overloaded\"}))" | sortByLabel "server" }} {{ .Labels.server }}{{ end }}'
          finding: server-overloaded
          runbook: docs/alerts.md#dnsprobeserveroverloaded
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeserveroverloaded

      - alert: DnsprobeServerFailing
        expr: |
          count(id_server:dnsprobe_fault:nodes{id="server-failing"})
          unless on () id_server:dnsprobe_fault:nodes{id=~"forwarding-loop|upstream-.*"}
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'DNS servers give SERVFAIL for cluster names:{{ range query "topk(5, sum by (server) (id_server:dnsprobe_fault:nodes{id=~\"server-failing\"}))" | sortByLabel "server" }} {{ .Labels.server }}{{ end }}'
          finding: server-failing
          runbook: docs/alerts.md#dnsprobeserverfailing
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeserverfailing

      - alert: DnsprobePathLoss
        expr: |
          count(id_server:dnsprobe_fault:nodes{id="path-loss"})
          unless on () id_server:dnsprobe_fault:nodes{id=~"forwarding-loop|no-dns-endpoints|upstream-.*|server-overloaded|server-silent"}
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Healthy DNS servers, and queries are lost on the way from{{ range query "topk(5, max by (node) (node_server:dnsprobe_cut_off:info or dnsprobe_finding{id=\"path-loss\"}))" | sortByLabel "node" }} {{ .Labels.node }}{{ end }}'
          finding: path-loss
          runbook: docs/alerts.md#dnsprobepathloss
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobepathloss

      - alert: DnsprobeRepliesUndelivered
        expr: count(id_server:dnsprobe_fault:nodes{id="replies-undelivered"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'DNS answers, but its replies do not reach the pods, on{{ range query "topk(5, max by (node) (dnsprobe_finding{id=\"replies-undelivered\", severity=\"critical\"}))" | sortByLabel "node" }} {{ .Labels.node }}{{ end }}'
          finding: replies-undelivered
          runbook: docs/alerts.md#dnsproberepliesundelivered
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsproberepliesundelivered

      - alert: DnsprobeRolloutLoss
        expr: |
          count(id_server:dnsprobe_fault:nodes{id="rollout-loss"})
          unless on () id_server:dnsprobe_fault:nodes{id=~"no-dns-endpoints|server-silent"}
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Queries were lost as DNS replicas left:{{ range query "topk(5, sum by (server) (id_server:dnsprobe_fault:nodes{id=~\"rollout-loss\"}))" | sortByLabel "server" }} {{ .Labels.server }}{{ end }}'
          finding: rollout-loss
          runbook: docs/alerts.md#dnsproberolloutloss
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsproberolloutloss

      - alert: DnsprobeServerSilent
        expr: |
          count(server:dnsprobe_silent:nodes)
          unless on () id_server:dnsprobe_fault:nodes{id=~"forwarding-loop|no-dns-endpoints|upstream-.*|server-overloaded"}
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'DNS servers do not answer:{{ range query "topk(5, server:dnsprobe_silent:nodes)" | sortByLabel "server" }} {{ .Labels.server }}{{ end }}'
          finding: server-silent
          runbook: docs/alerts.md#dnsprobeserversilent
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeserversilent

      - alert: DnsprobeLookupsFailing
        expr: |
          (
            workload:dnsprobe_failing:ratio_rate5m and on () count(workload:dnsprobe_failing:ratio_rate5m) <= 3
            or label_replace(count(workload:dnsprobe_failing:ratio_rate5m) > 3, "scope", "cluster", "", "")
          )
          unless on () id_server:dnsprobe_fault:nodes
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'Lookups end in timeouts or errors for {{ if $labels.scope }}{{ $value }} workloads{{ else }}{{ $labels.workload_namespace }}/{{ $labels.workload }}{{ end }}'
          finding: dns-blocked
          runbook: docs/alerts.md#dnsprobelookupsfailing
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobelookupsfailing

      - alert: DnsprobeWildcardCapture
        expr: |
          count(
            max by (workload_namespace, workload_kind, workload) (dnsprobe_finding{id="wildcard-capture", severity!="info"})
            and sum without (outcome) (workload_outcome:dnsprobe_lookups:rate5m) >= 5 / 300
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'A wildcard under a search suffix answers for other names; workloads affected: {{ $value }}'
          finding: wildcard-capture
          runbook: docs/alerts.md#dnsprobewildcardcapture
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobewildcardcapture

      - alert: DnsprobeNewMissingName
        expr: |
          name:dnsprobe_newly_missing:rate5m and on () count(name:dnsprobe_newly_missing:rate5m) <= 3
          or label_replace(count(name:dnsprobe_newly_missing:rate5m) > 3, "scope", "cluster", "", "")
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Missing, and not so the day before: {{ if $labels.scope }}{{ $value }} names{{ else }}{{ $labels.name }}{{ end }}'
          finding: name-not-found
          runbook: docs/alerts.md#dnsprobenewmissingname
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobenewmissingname

      - alert: DnsprobeSustainedWaste
        expr: |
          workload:dnsprobe_wasteful:rate5m and on () count(workload:dnsprobe_wasteful:rate5m) <= 3
          or label_replace(count(workload:dnsprobe_wasteful:rate5m) > 3, "scope", "cluster", "", "")
        for: 1h
        labels:
          severity: info
        annotations:
          summary: 'Most queries are wasted on the search list by {{ if $labels.scope }}{{ $value }} workloads{{ else }}{{ $labels.workload_namespace }}/{{ $labels.workload }}{{ end }}'
          finding: search-amplification
          runbook: docs/alerts.md#dnsprobesustainedwaste
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobesustainedwaste

      - alert: DnsprobeAgentBlind
        expr: |
          node:dnsprobe_blind:rate5m and on () count(node:dnsprobe_blind:rate5m) <= 3
          or label_replace(count(node:dnsprobe_blind:rate5m) > 3, "scope", "cluster", "", "")
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'dnsprobe drops packets, or cannot watch pods, on {{ if $labels.scope }}{{ $value }} nodes{{ else }}{{ $labels.node }}{{ end }}'
          runbook: docs/alerts.md#dnsprobeagentblind
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeagentblind

      - alert: DnsprobeAgentAbsent
        expr: |
          node:dnsprobe_down:info and on () count(node:dnsprobe_down:info) <= 3 and on () dnsprobe_build_info
          or label_replace(count(node:dnsprobe_down:info) > 3 or absent(dnsprobe_build_info), "scope", "cluster", "", "")
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'No metrics from the dnsprobe agent on {{ if $labels.scope }}many nodes, or on any{{ else }}{{ $labels.node }}{{ end }}'
          runbook: docs/alerts.md#dnsprobeagentabsent
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeagentabsent

      # The series is the API server's.
      - alert: DnsprobeGatewayUnavailable
        expr: max by (name) (aggregator_unavailable_apiservice{name="v1alpha1.dnsprobe.github.io"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The dnsprobe gateway is unavailable, so no namespace finishes deleting'
          runbook: docs/alerts.md#dnsprobegatewayunavailable
          runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobegatewayunavailable
