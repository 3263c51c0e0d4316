# Only a scrape that presents this token gets DNS names. It gives no other right. The first agent makes it.
apiVersion: v1
kind: Secret
metadata:
  name: dnsprobe-scrape-token
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dnsprobe-scrape-token
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [dnsprobe-scrape-token]
    verbs: [get, update]
  # The Prometheus Operator notices the token only when a label of the PodMonitor changes.
  - apiGroups: [monitoring.coreos.com]
    resources: [podmonitors]
    resourceNames: [dnsprobe]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dnsprobe-scrape-token
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dnsprobe-scrape-token}
subjects:
  - kind: ServiceAccount
    name: dnsprobe
    namespace: {{ .Release.Namespace }}
