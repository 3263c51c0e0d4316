apiVersion: v1
kind: ServiceAccount
metadata:
  name: dnsprobe
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe
---
# Each agent watches the pods of its own node. RBAC cannot express that limit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: dnsprobe
subjects:
  - kind: ServiceAccount
    name: dnsprobe
    namespace: {{ .Release.Namespace }}
