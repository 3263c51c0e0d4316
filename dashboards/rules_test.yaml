# Run with: promtool test rules dashboards/rules_test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
group_eval_order: [dnsprobe.rules, dnsprobe.faults, dnsprobe.alerts]
tests:
  - name: a fault outlasts a restart of the hub, ends at once, keeps its cluster, and silences the symptom there alone
    interval: 1m
    input_series:
      - {series: 'dnsprobe_hub_build_info{cluster="eu"}', values: 1x4 stale _ 1x20}
      - series: 'dnsprobe_hub_fault{cluster="eu", alert="DnsprobeLookupsFailing", finding="dns-blocked", severity="critical", workload_namespace="shop", summary="S.", victims="V.", what_next="N"}'
        values: _ _ 1x2 stale _ 1x8 0x5
      - {series: 'dnsprobe_lookups_total{cluster="eu", workload_namespace="shop", workload="web", outcome="failed"}', values: 0+30x15}
      - {series: 'dnsprobe_lookups_total{cluster="us", workload_namespace="shop", workload="web", outcome="failed"}', values: 0x6 0+30x9}
    alert_rule_test:
      - {eval_time: 1m, alertname: DnsprobeLookupsFailing, exp_alerts: []}
      - eval_time: 2m
        alertname: DnsprobeLookupsFailing
        exp_alerts:
          - &fault
            exp_labels: {cluster: eu, finding: dns-blocked, severity: critical, workload_namespace: shop, namespace: shop, summary: S., victims: V., what_next: "N"}
            exp_annotations:
              summary: S.
              description: S. V. N
              finding: dns-blocked
              runbook: docs/alerts.md#dnsprobelookupsfailing
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobelookupsfailing
      - {eval_time: 6m, alertname: DnsprobeLookupsFailing, exp_alerts: [*fault]}
      - {eval_time: 10m, alertname: DnsprobeLookupsFailing, exp_alerts: [*fault]}
      - eval_time: 16m
        alertname: DnsprobeLookupsFailing
        exp_alerts:
          - exp_labels:
              {cluster: us, severity: critical, workload_namespace: shop, namespace: shop, workload: web, summary: &s 'Lookups end in timeouts or errors for shop/web. Run: dnsprobe report -A'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobelookupsfailing
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobelookupsfailing

  - name: one cluster's hub is gone, and another's cannot write
    interval: 1m
    input_series:
      - {series: 'dnsprobe_build_info{cluster="eu", node="n1"}', values: 1x30}
      - {series: 'dnsprobe_hub_diagnosis_seconds{cluster="eu"}', values: 1x5 0x5 stale}
      - {series: 'dnsprobe_build_info{cluster="us", node="n1"}', values: 1x30}
      - {series: 'dnsprobe_hub_diagnosis_seconds{cluster="us"}', values: 1x30}
      - {series: 'dnsprobe_hub_storing{cluster="us"}', values: 1x5 0x25}
    alert_rule_test:
      - {eval_time: 12m, alertname: DnsprobeHubAbsent, exp_alerts: []}
      - {eval_time: 12m, alertname: DnsprobeHubNotStoring, exp_alerts: []}
      - eval_time: 20m
        alertname: DnsprobeHubAbsent
        exp_alerts:
          - exp_labels: {cluster: eu, severity: warning, summary: &s 'The dnsprobe hub is away or cannot work, so no DNS fault is being diagnosed'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobehubabsent
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobehubabsent
      - eval_time: 20m
        alertname: DnsprobeHubNotStoring
        exp_alerts:
          - exp_labels: {cluster: us, severity: warning, summary: &s 'The dnsprobe hub cannot write to its volume, or has found a file damaged'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobehubnotstoring
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobehubnotstoring

  - name: one workload fails; a rare failure, a small share and missing names do not count
    interval: 1m
    input_series:
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", outcome="failed"}', values: 0+30x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", outcome="resolved"}', values: 0+30x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="rare", outcome="failed"}', values: 0+1x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="big", outcome="failed"}', values: 0+30x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="big", outcome="resolved"}', values: 0+6000x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="typo", outcome="not_found"}', values: 0+600x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: DnsprobeLookupsFailing, exp_alerts: []}
      - eval_time: 15m
        alertname: DnsprobeLookupsFailing
        exp_alerts:
          - exp_labels: {severity: critical, workload_namespace: shop, workload_kind: Deployment, workload: web, namespace: shop, summary: &s 'Lookups end in timeouts or errors for shop/web. Run: dnsprobe report -A'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobelookupsfailing
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobelookupsfailing

  - name: many failing workloads are one alert
    interval: 1m
    input_series:
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a", outcome="failed"}', values: 0+30x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="b", outcome="failed"}', values: 0+30x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="c", outcome="failed"}', values: 0+30x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="d", outcome="failed"}', values: 0+30x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DnsprobeLookupsFailing
        exp_alerts:
          - exp_labels: {severity: critical, scope: cluster, summary: &s 'Lookups end in timeouts or errors for many workloads. Run: dnsprobe report -A'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobelookupsfailing
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobelookupsfailing
    promql_expr_test:
      # ALERTS would show the source of a label's template that expands to nothing.
      - {expr: 'ALERTS{namespace!=""}', eval_time: 15m, exp_samples: []}

  - name: waste must be large, most of the queries, and lasting
    interval: 1m
    input_series:
      - {series: 'dnsprobe_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web"}', values: 0+6000x80}
      - {series: 'dnsprobe_wasted_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web"}', values: 0+4800x80}
      - {series: 'dnsprobe_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="small"}', values: 0+100x80}
      - {series: 'dnsprobe_wasted_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="small"}', values: 0+80x80}
      - {series: 'dnsprobe_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="big"}', values: 0+60000x80}
      - {series: 'dnsprobe_wasted_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="big"}', values: 0+4800x80}
    alert_rule_test:
      - {eval_time: 30m, alertname: DnsprobeSustainedWaste, exp_alerts: []}
      - eval_time: 70m
        alertname: DnsprobeSustainedWaste
        exp_alerts:
          - exp_labels: {severity: info, workload_namespace: shop, workload_kind: Deployment, workload: web, namespace: shop, summary: &s 'Most queries are wasted on the search list by shop/web. Run: dnsprobe report -A'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobesustainedwaste
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobesustainedwaste
    promql_expr_test:
      - expr: workload:dnsprobe_amplification:ratio_rate5m{workload="web"}
        eval_time: 30m
        exp_samples:
          - {labels: 'workload:dnsprobe_amplification:ratio_rate5m{workload_namespace="shop", workload_kind="Deployment", workload="web"}', value: 5}

  - name: waste everywhere is one alert
    interval: 1m
    input_series:
      - {series: 'dnsprobe_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a"}', values: 0+6000x80}
      - {series: 'dnsprobe_wasted_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a"}', values: 0+4800x80}
      - {series: 'dnsprobe_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="b"}', values: 0+6000x80}
      - {series: 'dnsprobe_wasted_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="b"}', values: 0+4800x80}
      - {series: 'dnsprobe_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="c"}', values: 0+6000x80}
      - {series: 'dnsprobe_wasted_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="c"}', values: 0+4800x80}
      - {series: 'dnsprobe_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="d"}', values: 0+6000x80}
      - {series: 'dnsprobe_wasted_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="d"}', values: 0+4800x80}
    alert_rule_test:
      - eval_time: 70m
        alertname: DnsprobeSustainedWaste
        exp_alerts:
          - exp_labels: {severity: info, scope: cluster, summary: &s 'Most queries are wasted on the search list by many workloads. Run: dnsprobe report -A'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobesustainedwaste
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobesustainedwaste

  - name: an agent that drops much, or has lost its watch and needs it
    interval: 1m
    input_series:
      - {series: 'dnsprobe_dropped_packets_total{node="n1"}', values: 0+600x20}
      - {series: 'dnsprobe_packets_total{node="n1"}', values: 0+6000x20}
      - {series: 'dnsprobe_dropped_packets_total{node="n2"}', values: 0+30x20}
      - {series: 'dnsprobe_packets_total{node="n2"}', values: 0+600000x20}
      - {series: 'dnsprobe_pod_watch_up{node="n3"}', values: 0x20}
      - {series: 'dnsprobe_unattributed_lookups_total{node="n3"}', values: 0+60x20}
      - {series: 'dnsprobe_pod_watch_up{node="n4"}', values: 0x20}
      - {series: 'dnsprobe_unattributed_lookups_total{node="n4"}', values: 0x20}
      - {series: 'dnsprobe_pod_watch_up{node="n5"}', values: 1x20}
      - {series: 'dnsprobe_unattributed_lookups_total{node="n5"}', values: 0+60x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: DnsprobeAgentBlind, exp_alerts: []}
      - eval_time: 18m
        alertname: DnsprobeAgentBlind
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, summary: &s 'dnsprobe drops packets, cannot watch pods or cannot reach its hub, on n1'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobeagentblind
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeagentblind
          - exp_labels: {severity: warning, node: n3, summary: &s 'dnsprobe drops packets, cannot watch pods or cannot reach its hub, on n3'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobeagentblind
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeagentblind

  - name: an API server outage is one alert
    interval: 1m
    input_series:
      - {series: 'dnsprobe_pod_watch_up{node="n1"}', values: 0x20}
      - {series: 'dnsprobe_unattributed_lookups_total{node="n1"}', values: 0+60x20}
      - {series: 'dnsprobe_pod_watch_up{node="n2"}', values: 0x20}
      - {series: 'dnsprobe_unattributed_lookups_total{node="n2"}', values: 0+60x20}
      - {series: 'dnsprobe_pod_watch_up{node="n3"}', values: 0x20}
      - {series: 'dnsprobe_unattributed_lookups_total{node="n3"}', values: 0+60x20}
      - {series: 'dnsprobe_pod_watch_up{node="n4"}', values: 0x20}
      - {series: 'dnsprobe_unattributed_lookups_total{node="n4"}', values: 0+60x20}
    alert_rule_test:
      - eval_time: 18m
        alertname: DnsprobeAgentBlind
        exp_alerts:
          - exp_labels: {severity: warning, scope: cluster, summary: &s 'dnsprobe drops packets, cannot watch pods or cannot reach its hub, on many nodes'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobeagentblind
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeagentblind

  - name: an agent that is down, and not a node that has left
    interval: 1m
    input_series:
      - {series: 'dnsprobe_build_info{job="any", instance="n1", node="n1"}', values: 1x40}
      - {series: 'up{job="any", instance="n1"}', values: 1x40}
      - {series: 'dnsprobe_build_info{job="any", instance="n2", node="n2"}', values: 1x5 stale}
      - {series: 'up{job="any", instance="n2"}', values: 1x5 0x35}
      - {series: 'dnsprobe_build_info{job="any", instance="n3", node="n3"}', values: 1x5 stale}
      - {series: 'up{job="any", instance="n3"}', values: 1x5 stale}
      - {series: 'up{job="other", instance="n1"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: DnsprobeAgentAbsent, exp_alerts: []}
      - eval_time: 30m
        alertname: DnsprobeAgentAbsent
        exp_alerts:
          - exp_labels: {severity: warning, node: n2, summary: &s 'No metrics from the dnsprobe agent on n2'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobeagentabsent
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeagentabsent

  - name: no agent at all is one alert
    interval: 1m
    input_series:
      - {series: 'dnsprobe_build_info{job="any", instance="n1", node="n1"}', values: 1x5 stale}
      - {series: 'up{job="any", instance="n1"}', values: 1x5 0x35}
      - {series: 'dnsprobe_build_info{job="any", instance="n2", node="n2"}', values: 1x5 stale}
      - {series: 'up{job="any", instance="n2"}', values: 1x5 0x35}
    alert_rule_test:
      - eval_time: 30m
        alertname: DnsprobeAgentAbsent
        exp_alerts:
          - exp_labels: {severity: warning, scope: cluster, summary: &s 'No metrics from the dnsprobe agent on many nodes, or on any'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobeagentabsent
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeagentabsent

  - name: the gateway is unavailable for longer than a rollout
    interval: 1m
    input_series:
      - {series: 'aggregator_unavailable_apiservice{name="v1alpha1.dnsprobe.github.io", instance="a"}', values: 0 1 0x8 1x10}
      - {series: 'aggregator_unavailable_apiservice{name="v1beta1.metrics.k8s.io", instance="a"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: DnsprobeGatewayUnavailable, exp_alerts: []}
      - eval_time: 18m
        alertname: DnsprobeGatewayUnavailable
        exp_alerts:
          - exp_labels: {severity: warning, name: v1alpha1.dnsprobe.github.io, summary: &s 'The dnsprobe gateway is unavailable, so no namespace finishes deleting'}
            exp_annotations:
              summary: *s
              runbook: docs/alerts.md#dnsprobegatewayunavailable
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobegatewayunavailable
