apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: dnsprobe
  namespace: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe
spec:
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [dnsprobe, dnsprobe-hub]}
  podMetricsEndpoints:
    - port: metrics
      # Alerts come from the hub, so that is scraped more often.
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_name], regex: dnsprobe-hub, targetLabel: __scrape_interval__, replacement: 15s}
      interval: 30s
      authorization:
        credentials: {name: dnsprobe-scrape-token, key: token}
