# Generated from dashboards/rules.yaml by make generate. DO NOT EDIT.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: dnsprobe
  namespace: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe
spec:
  # The hub diagnoses, and these rules only pass its faults on. From the agents' own series they take symptoms, waste and blind spots.
  # Every rule keeps a cluster label, if the series have one.
  groups:
    - name: dnsprobe.rules
      rules:
        - record: workload_outcome:dnsprobe_lookups:rate5m
          expr: sum by (cluster, workload_namespace, workload_kind, workload, outcome) (rate(dnsprobe_lookups_total[5m]))
        - record: workload:dnsprobe_queries:rate5m
          expr: sum by (cluster, workload_namespace, workload_kind, workload) (rate(dnsprobe_queries_total[5m]))
        - record: workload:dnsprobe_wasted_queries:rate5m
          expr: sum by (cluster, workload_namespace, workload_kind, workload) (rate(dnsprobe_wasted_queries_total[5m]))
        - record: workload:dnsprobe_amplification:ratio_rate5m
          expr: workload:dnsprobe_queries:rate5m / (workload:dnsprobe_queries:rate5m - workload:dnsprobe_wasted_queries:rate5m > 0)
        - record: server_result:dnsprobe_server_queries:rate5m
          expr: sum by (cluster, server, result) (rate(dnsprobe_server_queries_total[5m]))
        - record: upstream_result:dnsprobe_upstream_queries:rate5m
          expr: sum by (cluster, upstream, result) (rate(dnsprobe_upstream_queries_total[5m]))

        # What each alert is about. A series exists only while its condition holds.
        - record: workload:dnsprobe_failing:ratio_rate5m
          expr: |
            (sum without (outcome) (workload_outcome:dnsprobe_lookups:rate5m{outcome="failed"}) >= 20 / 300)
            / sum without (outcome) (workload_outcome:dnsprobe_lookups:rate5m) > 0.05
        - record: workload:dnsprobe_wasteful:rate5m
          expr: |
            workload:dnsprobe_wasted_queries:rate5m >= 50
            and workload:dnsprobe_wasted_queries:rate5m > workload:dnsprobe_queries:rate5m / 2
        - record: node:dnsprobe_blind:rate5m
          expr: |
            (sum by (cluster, node) (rate(dnsprobe_dropped_packets_total[5m])) >= 100 / 300)
            > sum by (cluster, node) (rate(dnsprobe_packets_total[5m])) / 100
            or
            sum by (cluster, node) (rate(dnsprobe_unattributed_lookups_total[5m])) >= 20 / 300
            and max by (cluster, node) (dnsprobe_pod_watch_up) == 0
            or
            max by (cluster, node) (dnsprobe_push_up) == 0 and on (cluster) dnsprobe_hub_build_info
        - record: node:dnsprobe_down:info
          expr: max by (cluster, node) (last_over_time(dnsprobe_build_info[6h]) and on (cluster, job, instance) up == 0)

    # The hub waits until a fault has lasted, so these do not. Their sentences are labels, which is all that Alertmanager's default message shows.
    - name: dnsprobe.faults
      interval: 10s
      rules:
        # The range carries a fault over a restart of the hub.
        - record: fault:dnsprobe_open:info
          expr: |
            label_replace(
              max by (alert, finding, severity, summary, victims, what_next, cluster, workload_namespace, workload_kind, workload) (
                dnsprobe_hub_fault == 1
                or (last_over_time(dnsprobe_hub_fault[3m]) == 1 unless on (cluster) dnsprobe_hub_build_info)
              ),
              "namespace", "$1", "workload_namespace", "(.+)"
            )

        - alert: DnsprobeForwardingLoop
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobeForwardingLoop"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsprobeforwardingloop
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeforwardingloop

        - alert: DnsprobeNoEndpoints
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobeNoEndpoints"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsprobenoendpoints
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobenoendpoints

        - alert: DnsprobeUpstreamFailing
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobeUpstreamFailing"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsprobeupstreamfailing
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeupstreamfailing

        - alert: DnsprobeServerOverloaded
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobeServerOverloaded"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsprobeserveroverloaded
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeserveroverloaded

        - alert: DnsprobeServerFailing
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobeServerFailing"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsprobeserverfailing
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeserverfailing

        - alert: DnsprobePathLoss
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobePathLoss"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsprobepathloss
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobepathloss

        - alert: DnsprobeRepliesUndelivered
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobeRepliesUndelivered"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsproberepliesundelivered
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsproberepliesundelivered

        - alert: DnsprobeRolloutLoss
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobeRolloutLoss"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsproberolloutloss
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsproberolloutloss

        - alert: DnsprobeServerSilent
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobeServerSilent"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsprobeserversilent
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeserversilent

        - alert: DnsprobeLookupsFailing
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobeLookupsFailing"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsprobelookupsfailing
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobelookupsfailing

        - alert: DnsprobeWildcardCapture
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobeWildcardCapture"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsprobewildcardcapture
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobewildcardcapture

        - alert: DnsprobeNewMissingName
          expr: max without (alert) (fault:dnsprobe_open:info{alert="DnsprobeNewMissingName"})
          labels:
            severity: '{{ $labels.severity }}'
          annotations:
            summary: '{{ $labels.summary }}'
            description: '{{ $labels.summary }} {{ $labels.victims }} {{ $labels.what_next }}'
            finding: '{{ $labels.finding }}'
            runbook: docs/alerts.md#dnsprobenewmissingname
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobenewmissingname

    # An alert about workloads or nodes fires once for each of up to three. More than three become one, with scope="cluster".
    - name: dnsprobe.alerts
      rules:
        # The symptom, for when the hub names no cause or is not there.
        - alert: DnsprobeLookupsFailing
          expr: |
            (
              label_replace(workload:dnsprobe_failing:ratio_rate5m, "namespace", "$1", "workload_namespace", "(.+)")
              and on (cluster) count by (cluster) (workload:dnsprobe_failing:ratio_rate5m) <= 3
              or label_replace(count by (cluster) (workload:dnsprobe_failing:ratio_rate5m) > 3, "scope", "cluster", "", "")
            )
            unless on (cluster) max_over_time(fault:dnsprobe_open:info[5m])
          for: 5m
          labels:
            severity: critical
            summary: 'Lookups end in timeouts or errors for {{ if $labels.scope }}many workloads{{ else }}{{ $labels.workload_namespace }}/{{ $labels.workload }}{{ end }}. Run: dnsprobe report -A'
          annotations:
            summary: 'Lookups end in timeouts or errors for {{ if $labels.scope }}many workloads{{ else }}{{ $labels.workload_namespace }}/{{ $labels.workload }}{{ end }}. Run: dnsprobe report -A'
            runbook: docs/alerts.md#dnsprobelookupsfailing
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobelookupsfailing

        - alert: DnsprobeSustainedWaste
          expr: |
            label_replace(workload:dnsprobe_wasteful:rate5m, "namespace", "$1", "workload_namespace", "(.+)")
            and on (cluster) count by (cluster) (workload:dnsprobe_wasteful:rate5m) <= 3
            or label_replace(count by (cluster) (workload:dnsprobe_wasteful:rate5m) > 3, "scope", "cluster", "", "")
          for: 1h
          labels:
            severity: info
            summary: 'Most queries are wasted on the search list by {{ if $labels.scope }}many workloads{{ else }}{{ $labels.workload_namespace }}/{{ $labels.workload }}{{ end }}. Run: dnsprobe report -A'
          annotations:
            summary: 'Most queries are wasted on the search list by {{ if $labels.scope }}many workloads{{ else }}{{ $labels.workload_namespace }}/{{ $labels.workload }}{{ end }}. Run: dnsprobe report -A'
            runbook: docs/alerts.md#dnsprobesustainedwaste
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobesustainedwaste

        - alert: DnsprobeAgentBlind
          expr: |
            node:dnsprobe_blind:rate5m and on (cluster) count by (cluster) (node:dnsprobe_blind:rate5m) <= 3
            or label_replace(count by (cluster) (node:dnsprobe_blind:rate5m) > 3, "scope", "cluster", "", "")
          for: 10m
          labels:
            severity: warning
            summary: 'dnsprobe drops packets, cannot watch pods or cannot reach its hub, on {{ if $labels.scope }}many nodes{{ else }}{{ $labels.node }}{{ end }}'
          annotations:
            summary: 'dnsprobe drops packets, cannot watch pods or cannot reach its hub, on {{ if $labels.scope }}many nodes{{ else }}{{ $labels.node }}{{ end }}'
            runbook: docs/alerts.md#dnsprobeagentblind
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeagentblind

        - alert: DnsprobeAgentAbsent
          expr: |
            node:dnsprobe_down:info and on (cluster) count by (cluster) (node:dnsprobe_down:info) <= 3 and on (cluster) dnsprobe_build_info
            or label_replace(
              count by (cluster) (node:dnsprobe_down:info) > 3
              or (count by (cluster) (node:dnsprobe_down:info or dnsprobe_hub_build_info) unless on (cluster) dnsprobe_build_info)
              or (absent(dnsprobe_build_info) unless on () (node:dnsprobe_down:info or dnsprobe_hub_build_info)),
              "scope", "cluster", "", ""
            )
          for: 15m
          labels:
            severity: warning
            summary: 'No metrics from the dnsprobe agent on {{ if $labels.scope }}many nodes, or on any{{ else }}{{ $labels.node }}{{ end }}'
          annotations:
            summary: 'No metrics from the dnsprobe agent on {{ if $labels.scope }}many nodes, or on any{{ else }}{{ $labels.node }}{{ end }}'
            runbook: docs/alerts.md#dnsprobeagentabsent
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeagentabsent

        - alert: DnsprobeHubAbsent
          expr: |
            count by (cluster) (dnsprobe_build_info) unless on (cluster) dnsprobe_hub_diagnosis_seconds > 0
          for: 10m
          labels:
            severity: warning
            summary: 'The dnsprobe hub is away or cannot work, so no DNS fault is being diagnosed'
          annotations:
            summary: 'The dnsprobe hub is away or cannot work, so no DNS fault is being diagnosed'
            runbook: docs/alerts.md#dnsprobehubabsent
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobehubabsent

        - alert: DnsprobeHubNotStoring
          expr: |
            max by (cluster) (dnsprobe_hub_storing) == 0
          for: 10m
          labels:
            severity: warning
            summary: 'The dnsprobe hub cannot write to its volume, or has found a file damaged'
          annotations:
            summary: 'The dnsprobe hub cannot write to its volume, or has found a file damaged'
            runbook: docs/alerts.md#dnsprobehubnotstoring
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobehubnotstoring

        # The series is the API server's.
        - alert: DnsprobeGatewayUnavailable
          expr: |
            max by (cluster, name) (aggregator_unavailable_apiservice{name="v1alpha1.dnsprobe.github.io"}) == 1
          for: 5m
          labels:
            severity: warning
            summary: 'The dnsprobe gateway is unavailable, so no namespace finishes deleting'
          annotations:
            summary: 'The dnsprobe gateway is unavailable, so no namespace finishes deleting'
            runbook: docs/alerts.md#dnsprobegatewayunavailable
            runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobegatewayunavailable
