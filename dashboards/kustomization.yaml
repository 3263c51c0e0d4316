# The dashboards as a ConfigMap, for deploy/components/dashboards.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: dnsprobe-dashboards
    namespace: dnsprobe
    files:
      - dnsprobe-cluster.json
      - dnsprobe-servers.json
      - dnsprobe-workload.json
    options:
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: dnsprobe
        grafana_dashboard: "1" # what Grafana's sidecar watches for
