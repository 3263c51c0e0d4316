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

      # What each alert is about. A series exists only while its condition holds.
      - record: server:dnsprobe_silent:nodes
        expr: |
          count by (server) (dnsprobe_finding{id="server-silent", severity!="info"})
          and on () sum(server_result:dnsprobe_server_queries:rate5m{result=~"timeout|refused"}) * 300 >= 20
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
      - alert: DnsprobeServerSilent
        expr: count(server:dnsprobe_silent:nodes)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'DNS servers do not answer:{{ range query "topk(5, server:dnsprobe_silent:nodes)" | sortByLabel "server" }} {{ .Labels.server }}{{ end }}'
          finding: server-silent
          runbook: docs/alerts.md#dnsprobeserversilent

      - alert: DnsprobeLookupsFailing
        expr: |
          (
            workload:dnsprobe_failing:ratio_rate5m and on () count(workload:dnsprobe_failing:ratio_rate5m) <= 3
            or label_replace(count(workload:dnsprobe_failing:ratio_rate5m) > 3, "scope", "cluster", "", "")
          )
          unless on () server:dnsprobe_silent:nodes
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: 'Lookups end in timeouts or errors for {{ if $labels.scope }}{{ $value }} workloads{{ else }}{{ $labels.workload_namespace }}/{{ $labels.workload }}{{ end }}'
          finding: dns-blocked
          runbook: docs/alerts.md#dnsprobelookupsfailing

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
