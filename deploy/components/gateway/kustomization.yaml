apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - gateway.yaml
patches:
  - target: {kind: DaemonSet, name: dnsprobe}
    patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--tenants"}]'
# The gateway runs whichever image the agents do.
replacements:
  - source: {kind: DaemonSet, name: dnsprobe, fieldPath: 'spec.template.spec.containers.[name=agent].image'}
    targets:
      - select: {kind: Deployment, name: dnsprobe-gateway}
        fieldPaths: ['spec.template.spec.containers.[name=gateway].image']
