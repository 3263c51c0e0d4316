apiVersion: v1
kind: Namespace
metadata:
  name: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe
    # hostNetwork and NET_RAW are each outside the baseline level.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
    pod-security.kubernetes.io/audit: privileged
