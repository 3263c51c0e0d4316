# What a person needs for `dnsprobe trace` and `dnsprobe report`. Nobody is bound
# to these roles. Together they show the DNS names of every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dnsprobe-user
  namespace: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe
rules:
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create] # WebSocket and SPDY
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dnsprobe-reader
  labels:
    app.kubernetes.io/name: dnsprobe
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services, nodes, events] # the last two show which nodes should have been watched
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list]
