# The agents and the hub, with everything for the Prometheus Operator and Grafana's sidecar.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../daemonset
components:
  - ../components/hub
  - ../components/podmonitor
  - ../components/prometheusrule
  - ../components/dashboards
