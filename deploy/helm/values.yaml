image:
  # The default is what `make image` builds. For your own, see `make push`.
  repository: localhost/dnsprobe
  tag: dev
  digest: ""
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
# Without one, an agent pre-empts nothing, and stays Pending on a full node.
priorityClassName: ""
podLabels: {}
podAnnotations: {}
extraArgs: []
extraEnv: []
# These three are merged over the defaults in templates/_helpers.tpl. Required
# node affinity replaces the default, which keeps off Fargate and virtual kubelets.
affinity: {}
podSecurityContext: {}
securityContext: {}
# The default is RollingUpdate, a tenth of the nodes at a time.
updateStrategy: {}

# The ports on which DNS is captured. Add the one that your DNS pods listen on.
dnsPorts: [53]
# The port of /metrics, /healthz and /readyz, on the node's address.
listenPort: 19053
# Which DNS names appear in metrics. authenticated shows them only to a scrape that
# authenticates, as the PodMonitor's does. full and domain show them to any pod; off to none.
metricNames: authenticated
maxSeries: 2000
# Lookups to write to the agent's log as lines of JSON: failed, slow, or both.
logLookups: []
# Namespaces whose names never reach metrics or logs.
privateNamespaces: []

web:
  # A Secret with web-config.yaml, in the format of Prometheus's exporters, and
  # the files that it names. It turns on TLS or authentication for /metrics.
  configSecret: ""
  # The probes then use this port, on the node's loopback.
  probePort: 19054

# Names the container and the process of each lookup, tells host-network pods apart, and sees what a mesh's proxy answers.
# The agent then starts with BPF, NET_ADMIN and PERFMON, and mounts the node's cgroups read-only. See docs/identity.md.
identity:
  enabled: false
  # The node's folder that has kubepods in it.
  cgroupRoot: /sys/fs/cgroup

# Keeps the history, and gives the verdict that alerts are made from. The defaults suit 100 nodes.
hub:
  enabled: true
  retention: 14d
  persistence:
    # Without it, the history goes with the hub's pod.
    enabled: true
    # The cluster's default, if it is empty.
    storageClass: ""
    # Also that of an existing claim. docs/hub.md says how to raise it.
    size: 5Gi
    existingClaim: ""
  # These two are merged over the defaults in templates/_helpers.tpl.
  resources: {}
  podSecurityContext: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

# Lets whoever may edit a namespace see its lookups, through an aggregated API.
gateway:
  enabled: false
  replicas: 2
  resources: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # For a control plane that cannot reach pods, such as EKS's with an overlay network.
  hostNetwork: false
  # 0 is 19443 on the host network, and otherwise 10250: firewalls around a managed control plane leave kubelet's port open.
  port: 0

podMonitor:
  enabled: false
  interval: 30s
  # Whatever your Prometheus selects by, such as release: kube-prometheus-stack.
  labels: {}
  # With web.configSecret, add scheme, tlsConfig and basicAuth as in a PodMonitor's endpoint.
prometheusRule:
  enabled: false
  labels: {}
  # Labels for every alert, such as team: platform.
  alertLabels: {}
  # Other severities, by an alert's name or by the usual one: {DnsprobePathLoss: critical, warning: ticket}.
  severities: {}
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
