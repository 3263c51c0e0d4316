apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - gateway.yaml
patches:
  - target: {kind: DaemonSet, name: dnsprobe}
    patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--tenants"}]'
