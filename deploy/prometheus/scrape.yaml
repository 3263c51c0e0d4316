# For a Prometheus in the cluster that runs without the Operator. Add this job
# to its scrape_configs, and dashboards/rules.yaml to its rule_files.
scrape_configs:
  - job_name: dnsprobe
    scrape_interval: 30s
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [dnsprobe]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: dnsprobe;metrics
        action: keep
