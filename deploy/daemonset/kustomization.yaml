apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - agent-rbac.yaml
  - scrape-token.yaml
  - user-rbac.yaml
  - daemonset.yaml
