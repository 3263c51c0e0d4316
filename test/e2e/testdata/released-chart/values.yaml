image:
  # The default is what `make image` builds. For your own, see `make push`.
  repository: localhost/dnsprobe
  tag: dev
  pullPolicy: IfNotPresent
imagePullSecrets: []

resources:
  requests:
    cpu: 10m
    memory: 48Mi
  limits:
    memory: 128Mi
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
priorityClassName: ""

# The ports on which DNS is captured. Add the one that your DNS pods listen on.
dnsPorts: [53]
# The port of /metrics, /healthz and /readyz, on the node's address.
listenPort: 19053
# How much of a DNS name may appear in metrics: full, domain or off.
metricNames: full
maxSeries: 2000

podMonitor:
  enabled: false
  interval: 30s
  # Whatever your Prometheus selects by, such as release: kube-prometheus-stack.
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
