apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: dnsprobe
  namespace: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: dnsprobe
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      authorization:
        credentials: {name: dnsprobe-scrape-token, key: token}
