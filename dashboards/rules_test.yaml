# Run with: promtool test rules dashboards/rules_test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
group_eval_order: [dnsprobe.rules, dnsprobe.alerts]
tests:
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
          - exp_labels: {severity: critical, workload_namespace: shop, workload_kind: Deployment, workload: web}
            exp_annotations:
              summary: 'Lookups end in timeouts or errors for shop/web'
              finding: dns-blocked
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
          - exp_labels: {severity: critical, scope: cluster}
            exp_annotations:
              summary: 'Lookups end in timeouts or errors for 4 workloads'
              finding: dns-blocked
              runbook: docs/alerts.md#dnsprobelookupsfailing
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobelookupsfailing

  - name: an outage of every server, seen from every node, is one alert
    interval: 1m
    input_series:
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a", outcome="failed"}', values: 0+30x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="b", outcome="failed"}', values: 0+30x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="c", outcome="failed"}', values: 0+30x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="d", outcome="failed"}', values: 0+30x20}
      - {series: 'dnsprobe_finding{node="n1", server="10.0.0.1", id="server-silent", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n2", server="10.0.0.1", id="server-silent", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n1", server="10.0.0.2", id="server-silent", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="timeout"}', values: 0+100x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DnsprobeServerSilent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'DNS servers do not answer: 10.0.0.1 10.0.0.2'
              finding: server-silent
              runbook: docs/alerts.md#dnsprobeserversilent
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeserversilent
      - {eval_time: 15m, alertname: DnsprobeLookupsFailing, exp_alerts: []}

  - name: a replica is lost for a minute and replaced, and its finding lingers
    interval: 30s
    input_series:
      - {series: 'dnsprobe_finding{node="n1", server="10.0.0.1", id="server-silent", severity="critical"}', values: _x3 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="timeout"}', values: 0 0 0 100 200x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: DnsprobeServerSilent, exp_alerts: []}
      - {eval_time: 5m, alertname: DnsprobeServerSilent, exp_alerts: []}

  - name: a pod that got no replies is deleted, and another node has errors of its own
    interval: 30s
    input_series:
      - {series: 'dnsprobe_finding{node="n1", workload="web", id="replies-undelivered", severity="critical"}', values: _x3 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="timeout"}', values: 0 0 0 100 200x20}
      - {series: 'dnsprobe_server_queries_total{node="n2", server="10.0.0.1", result="servfail"}', values: 0+50x24}
    alert_rule_test:
      - {eval_time: 4m, alertname: DnsprobeRepliesUndelivered, exp_alerts: []}
      - {eval_time: 9m, alertname: DnsprobeRepliesUndelivered, exp_alerts: []}

  - name: a server that has not loaded the Services
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n1", server="10.0.0.1", id="server-failing", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="servfail"}', values: 0+100x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a", outcome="failed"}', values: 0+30x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: DnsprobeServerFailing, exp_alerts: []}
      - eval_time: 4m
        alertname: DnsprobeServerFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'DNS servers give SERVFAIL for cluster names: 10.0.0.1'
              finding: server-failing
              runbook: docs/alerts.md#dnsprobeserverfailing
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeserverfailing
      - {eval_time: 15m, alertname: DnsprobeLookupsFailing, exp_alerts: []}

  - name: a silent server that few ask
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n1", server="10.0.0.1", id="server-silent", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="timeout"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: DnsprobeServerSilent, exp_alerts: []}

  - name: a server that has recovered
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n1", server="10.0.0.1", id="server-silent", severity="info"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="timeout"}', values: 0+100x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: DnsprobeServerSilent, exp_alerts: []}

  - name: a dead upstream is one alert, whatever the clients' nodes make of it
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n2", server="192.0.2.53", id="upstream-failing", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n1", server="10.96.0.10", id="upstream-failing", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n1", server="10.0.0.1", id="server-silent", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n1", server="10.96.0.10", id="server-overloaded", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="servfail"}', values: 0+100x20}
      - {series: 'dnsprobe_upstream_queries_total{node="n2", upstream="192.0.2.53", result="timeout"}', values: 0+100x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a", outcome="failed"}', values: 0+30x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DnsprobeUpstreamFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'Upstreams lose, limit or delay forwarded queries: 192.0.2.53'
              finding: upstream-failing
              runbook: docs/alerts.md#dnsprobeupstreamfailing
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeupstreamfailing
      - {eval_time: 15m, alertname: DnsprobeServerSilent, exp_alerts: []}
      - {eval_time: 15m, alertname: DnsprobeServerOverloaded, exp_alerts: []}
      - {eval_time: 15m, alertname: DnsprobeLookupsFailing, exp_alerts: []}
      - {eval_time: 15m, alertname: DnsprobeForwardingLoop, exp_alerts: []}
      - {eval_time: 15m, alertname: DnsprobeNoEndpoints, exp_alerts: []}
      - {eval_time: 15m, alertname: DnsprobeRepliesUndelivered, exp_alerts: []}

  - name: a dead upstream with a spare
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n2", server="192.0.2.53", id="upstream-failing", severity="warning"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="timeout"}', values: 0+100x20}
      - {series: 'dnsprobe_upstream_queries_total{node="n2", upstream="192.0.2.53", result="timeout"}', values: 0+100x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: DnsprobeUpstreamFailing, exp_alerts: []}

  - name: a loop
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n2", server="10.96.0.10", id="forwarding-loop", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n1", server="10.0.0.1", id="server-silent", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n1", server="10.96.0.10", id="upstream-failing", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="refused"}', values: 0+100x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DnsprobeForwardingLoop
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'Cluster DNS forwards to itself, at 10.96.0.10'
              finding: forwarding-loop
              runbook: docs/alerts.md#dnsprobeforwardingloop
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeforwardingloop
      - {eval_time: 15m, alertname: DnsprobeServerSilent, exp_alerts: []}
      - {eval_time: 15m, alertname: DnsprobeUpstreamFailing, exp_alerts: []}

  - name: no endpoints
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n1", server="10.96.0.10", id="no-dns-endpoints", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n2", server="10.96.0.10", id="server-silent", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n3", server="10.0.0.1", id="rollout-loss", severity="warning"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.96.0.10", result="refused"}', values: 0+100x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a", outcome="failed"}', values: 0+30x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DnsprobeNoEndpoints
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'The DNS Service has no ready endpoint: 10.96.0.10'
              finding: no-dns-endpoints
              runbook: docs/alerts.md#dnsprobenoendpoints
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobenoendpoints
      - {eval_time: 15m, alertname: DnsprobeServerSilent, exp_alerts: []}
      - {eval_time: 15m, alertname: DnsprobeRolloutLoss, exp_alerts: []}
      - {eval_time: 15m, alertname: DnsprobeLookupsFailing, exp_alerts: []}

  - name: a replica without CPU
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n2", server="10.0.0.1", id="server-overloaded", severity="warning"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n1", server="10.0.0.1", id="server-silent", severity="warning"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="timeout"}', values: 0+100x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DnsprobeServerOverloaded
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'DNS servers refuse or delay queries: 10.0.0.1'
              finding: server-overloaded
              runbook: docs/alerts.md#dnsprobeserveroverloaded
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeserveroverloaded
      - {eval_time: 15m, alertname: DnsprobeServerSilent, exp_alerts: []}

  - name: each replica answers only its own node
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n1", server="10.0.0.2", id="server-silent", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n2", server="10.0.0.1", id="server-silent", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.2", result="timeout"}', values: 0+100x20}
      - {series: 'dnsprobe_server_queries_total{node="n2", server="10.0.0.1", result="timeout"}', values: 0+100x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="answer"}', values: 0+100x20}
      - {series: 'dnsprobe_server_queries_total{node="n2", server="10.0.0.2", result="answer"}', values: 0+100x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a", outcome="failed"}', values: 0+30x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DnsprobePathLoss
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'Healthy DNS servers, and queries are lost on the way from n1 n2'
              finding: path-loss
              runbook: docs/alerts.md#dnsprobepathloss
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobepathloss
      - {eval_time: 15m, alertname: DnsprobeServerSilent, exp_alerts: []}
      - {eval_time: 15m, alertname: DnsprobeLookupsFailing, exp_alerts: []}

  - name: a dead replica that its own node sees only as loss at the Service
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n1", server="", id="path-loss", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n2", server="10.0.0.1", id="server-silent", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n2", server="10.0.0.1", result="timeout"}', values: 0+100x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DnsprobeServerSilent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'DNS servers do not answer: 10.0.0.1'
              finding: server-silent
              runbook: docs/alerts.md#dnsprobeserversilent
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeserversilent
      - {eval_time: 15m, alertname: DnsprobePathLoss, exp_alerts: []}

  - name: one node's cache is dead
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n1", server="169.254.20.10", id="server-silent", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="169.254.20.10", result="refused"}', values: 0+100x20}
      - {series: 'dnsprobe_server_queries_total{node="n2", server="169.254.20.10", result="answer"}', values: 0+100x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DnsprobeServerSilent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'DNS servers do not answer: 169.254.20.10'
              finding: server-silent
              runbook: docs/alerts.md#dnsprobeserversilent
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeserversilent
      - {eval_time: 15m, alertname: DnsprobePathLoss, exp_alerts: []}

  - name: replies from the wrong address
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n1", server="", id="replies-undelivered", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="timeout"}', values: 0+100x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a", outcome="failed"}', values: 0+30x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DnsprobeRepliesUndelivered
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'DNS answers, but its replies do not reach the pods, on n1'
              finding: replies-undelivered
              runbook: docs/alerts.md#dnsproberepliesundelivered
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsproberepliesundelivered
      - {eval_time: 15m, alertname: DnsprobeLookupsFailing, exp_alerts: []}

  - name: a rollout without lameduck
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n1", server="10.0.0.1", id="rollout-loss", severity="warning"}', values: _x11 1 1 stale}
      - {series: 'dnsprobe_server_queries_total{node="n1", server="10.0.0.1", result="timeout"}', values: 0x10 100x9}
    alert_rule_test:
      - {eval_time: 17m, alertname: DnsprobeRolloutLoss, exp_alerts: []}
      - eval_time: 13m
        alertname: DnsprobeRolloutLoss
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'Queries were lost as DNS replicas left: 10.0.0.1'
              finding: rollout-loss
              runbook: docs/alerts.md#dnsproberolloutloss
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsproberolloutloss

  - name: a wildcard is one alert
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a", id="wildcard-capture", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="b", id="wildcard-capture", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a", outcome="resolved"}', values: 0+10x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="b", outcome="resolved"}', values: 0+10x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: DnsprobeWildcardCapture
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 'A wildcard under a search suffix answers for other names; workloads affected: 2'
              finding: wildcard-capture
              runbook: docs/alerts.md#dnsprobewildcardcapture
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobewildcardcapture

  - name: an unproven wildcard, or an idle workload
    interval: 1m
    input_series:
      - {series: 'dnsprobe_finding{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a", id="wildcard-capture", severity="info"}', values: 1x20}
      - {series: 'dnsprobe_finding{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="b", id="wildcard-capture", severity="critical"}', values: 1x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="a", outcome="resolved"}', values: 0+10x20}
      - {series: 'dnsprobe_lookups_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="b", outcome="resolved"}', values: 0+0x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: DnsprobeWildcardCapture, exp_alerts: []}

  - name: only a name that is new, frequent and really missing
    interval: 1m
    input_series:
      - {series: 'dnsprobe_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web"}', values: 0+60x200}
      - {series: 'dnsprobe_hotspot_nxdomain_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", name="db.prod", cause="missing"}', values: _x90 0+60x110}
      - {series: 'dnsprobe_hotspot_nxdomain_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="api", name="db.prod", cause="missing"}', values: _x90 0+60x110}
      - {series: 'dnsprobe_hotspot_nxdomain_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", name="old", cause="missing"}', values: 0+60x200}
      - {series: 'dnsprobe_hotspot_nxdomain_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", name="rare", cause="missing"}', values: _x90 0+2x110}
      - {series: 'dnsprobe_hotspot_nxdomain_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", name="api.example.com", cause="search"}', values: _x90 0+60x110}
      - {series: 'dnsprobe_hotspot_nxdomain_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", name="_grpc_config.db", cause="missing"}', values: _x90 0+60x110}
      - {series: 'dnsprobe_hotspot_nxdomain_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", name="(other)", cause="missing"}', values: _x90 0+60x110}
    alert_rule_test:
      - {eval_time: 30m, alertname: DnsprobeNewMissingName, exp_alerts: []}
      - eval_time: 120m
        alertname: DnsprobeNewMissingName
        exp_alerts:
          - exp_labels: {severity: warning, name: db.prod}
            exp_annotations:
              summary: 'Missing, and not so the day before: db.prod'
              finding: name-not-found
              runbook: docs/alerts.md#dnsprobenewmissingname
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobenewmissingname
      - {eval_time: 190m, alertname: DnsprobeNewMissingName, exp_alerts: []}

  - name: many new missing names are one alert
    interval: 1m
    input_series:
      - {series: 'dnsprobe_queries_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web"}', values: 0+60x200}
      - {series: 'dnsprobe_hotspot_nxdomain_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", name="a", cause="missing"}', values: _x90 0+60x110}
      - {series: 'dnsprobe_hotspot_nxdomain_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", name="b", cause="missing"}', values: _x90 0+60x110}
      - {series: 'dnsprobe_hotspot_nxdomain_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", name="c", cause="missing"}', values: _x90 0+60x110}
      - {series: 'dnsprobe_hotspot_nxdomain_total{node="n1", workload_namespace="shop", workload_kind="Deployment", workload="web", name="d", cause="missing"}', values: _x90 0+60x110}
    alert_rule_test:
      - eval_time: 120m
        alertname: DnsprobeNewMissingName
        exp_alerts:
          - exp_labels: {severity: warning, scope: cluster}
            exp_annotations:
              summary: 'Missing, and not so the day before: 4 names'
              finding: name-not-found
              runbook: docs/alerts.md#dnsprobenewmissingname
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobenewmissingname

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
          - exp_labels: {severity: info, workload_namespace: shop, workload_kind: Deployment, workload: web}
            exp_annotations:
              summary: 'Most queries are wasted on the search list by shop/web'
              finding: search-amplification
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
          - exp_labels: {severity: info, scope: cluster}
            exp_annotations:
              summary: 'Most queries are wasted on the search list by 4 workloads'
              finding: search-amplification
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
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: 'dnsprobe drops packets, or cannot watch pods, on n1'
              runbook: docs/alerts.md#dnsprobeagentblind
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobeagentblind
          - exp_labels: {severity: warning, node: n3}
            exp_annotations:
              summary: 'dnsprobe drops packets, or cannot watch pods, on n3'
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
          - exp_labels: {severity: warning, scope: cluster}
            exp_annotations:
              summary: 'dnsprobe drops packets, or cannot watch pods, on 4 nodes'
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
          - exp_labels: {severity: warning, node: n2}
            exp_annotations:
              summary: 'No metrics from the dnsprobe agent on n2'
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
          - exp_labels: {severity: warning, scope: cluster}
            exp_annotations:
              summary: 'No metrics from the dnsprobe agent on many nodes, or on any'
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
          - exp_labels: {severity: warning, name: v1alpha1.dnsprobe.github.io}
            exp_annotations:
              summary: 'The dnsprobe gateway is unavailable, so no namespace finishes deleting'
              runbook: docs/alerts.md#dnsprobegatewayunavailable
              runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/docs/alerts.md#dnsprobegatewayunavailable
