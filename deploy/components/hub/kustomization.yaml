apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - hub.yaml
patches:
  - target: {kind: DaemonSet, name: dnsprobe}
    path: agents.yaml
# The hub runs whichever image the agents do.
replacements:
  - source: {kind: DaemonSet, name: dnsprobe, fieldPath: 'spec.template.spec.containers.[name=agent].image'}
    targets:
      - select: {kind: StatefulSet, name: dnsprobe-hub}
        fieldPaths: ['spec.template.spec.containers.[name=hub].image']
