apiVersion: v2
name: dnsprobe
description: Shows which workloads waste DNS queries, which names really fail, and which fix is safe
type: application
version: 0.1.0
