{{- if include "dnsprobe.hasHub" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dnsprobe-hub
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-hub
---
# The hub puts its certificate and key here.
apiVersion: v1
kind: Secret
metadata:
  name: dnsprobe-hub
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-hub
---
# The hub puts its address and certificate here, for the agents.
apiVersion: v1
kind: ConfigMap
metadata:
  name: dnsprobe-hub
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-hub
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dnsprobe-hub
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-hub
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    resourceNames: [dnsprobe-hub]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dnsprobe-hub
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dnsprobe-hub}
subjects:
  - kind: ServiceAccount
    name: dnsprobe-hub
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dnsprobe-hub-scrape-token
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dnsprobe-scrape-token}
subjects:
  - kind: ServiceAccount
    name: dnsprobe-hub
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dnsprobe-find-hub
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-hub
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [dnsprobe-hub]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dnsprobe-find-hub
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dnsprobe-find-hub}
subjects:
  - kind: ServiceAccount
    name: dnsprobe
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dnsprobe-hub
  labels:
    app.kubernetes.io/name: dnsprobe-hub
rules:
  # Which nodes should be heard, and the evidence for findings.
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Whose an agent's token is.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  # An Event, and the UID of the workload that it is about.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dnsprobe-hub
  labels:
    app.kubernetes.io/name: dnsprobe-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dnsprobe-hub}
subjects:
  - kind: ServiceAccount
    name: dnsprobe-hub
    namespace: {{ .Release.Namespace }}
{{- end }}
