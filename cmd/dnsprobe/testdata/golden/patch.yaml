# The same lookups would take 80 queries, not 400.
# Safe for every name seen in only 2.5s of observation, which is short. A rare job may use others: a cluster name with that many dots would be asked bare first, and fail on musl.
spec:
  template:
    spec:
      dnsConfig:
        options:
        - name: ndots
          value: "2"
