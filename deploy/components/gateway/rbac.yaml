# Whoever may edit a namespace may see its lookups. Bound cluster-wide, this shows every namespace's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dnsprobe-tenant
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [dnsprobe.github.io]
    resources: [agents]
    verbs: [list]
  - apiGroups: [dnsprobe.github.io]
    resources: [agents/proxy]
    verbs: [create]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dnsprobe-gateway
  namespace: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
---
# It finds the agents, and reaches their sockets.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dnsprobe-gateway
  namespace: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dnsprobe-gateway
  namespace: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dnsprobe-gateway}
subjects:
  - kind: ServiceAccount
    name: dnsprobe-gateway
    namespace: dnsprobe
---
# It asks what a caller may do, and when her namespace was made. It keeps its own APIService, which goes with this role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dnsprobe-gateway
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
rules:
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.dnsprobe.github.io]
    verbs: [get, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [dnsprobe-gateway]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dnsprobe-gateway
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dnsprobe-gateway}
subjects:
  - kind: ServiceAccount
    name: dnsprobe-gateway
    namespace: dnsprobe
---
# It reads the certificate by which it knows the API server.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dnsprobe-gateway
  namespace: kube-system
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - kind: ServiceAccount
    name: dnsprobe-gateway
    namespace: dnsprobe
