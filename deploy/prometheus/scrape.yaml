# For a Prometheus in the cluster that runs without the Operator. Add this job
# to its scrape_configs, and dashboards/rules.yaml to its rule_files.
scrape_configs:
  - job_name: dnsprobe
    scrape_interval: 30s
    # Without the token, a scrape has every series, but no DNS name. To copy it to that file:
    #   kubectl get secret -n dnsprobe dnsprobe-scrape-token -o go-template='{{.data.token | base64decode}}'
    authorization:
      credentials_file: /etc/prometheus/dnsprobe/token
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [dnsprobe]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: dnsprobe(-hub)?;metrics
        action: keep
      # Alerts come from the hub, so that is scraped more often.
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
        regex: dnsprobe-hub
        target_label: __scrape_interval__
        replacement: 15s
