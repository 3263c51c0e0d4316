# What the chart installs by default.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../daemonset
components:
  - ../components/hub
