# The ndots of each workload, from dnsprobe report --patch. A name that dnsprobe has not seen may need a higher one.
# Save it as kustomization.yaml in a folder of its own, and list that under components:.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- patch: |
    apiVersion: apps/v1
    kind: DaemonSet
    metadata:
      name: notifier
      namespace: flux
    spec:
      template:
        spec:
          dnsConfig:
            options:
            - name: ndots
              value: "4"
  target:
    kind: DaemonSet
    name: notifier
    namespace: flux|default
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: checkout
      namespace: shop
    spec:
      template:
        spec:
          dnsConfig:
            options:
            - name: ndots
              value: "2"
  target:
    kind: Deployment
    name: checkout
    namespace: shop|default
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: tuned
      namespace: shop
    spec:
      template:
        spec:
          dnsConfig:
            options:
            - name: ndots
              value: "2"
  target:
    kind: Deployment
    name: tuned
    namespace: shop|default
