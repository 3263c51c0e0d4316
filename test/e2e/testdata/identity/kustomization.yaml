resources: [../../../../deploy/with-identity]
components: [../../../../deploy/components/gateway]
patches:
  - patch: '{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: dnsprobe, namespace: dnsprobe}, spec: {template: {spec: {volumes: [{name: cgroup, hostPath: {path: /run/node-cgroup}}]}}}}'
