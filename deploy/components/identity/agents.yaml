- {op: add, path: /spec/template/spec/containers/0/args/-, value: --identity=/host/cgroup}
# The agent drops these three once its program is loaded.
- {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: BPF}
- {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: NET_ADMIN}
- {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: PERFMON}
- op: add
  path: /spec/template/spec/containers/0/volumeMounts/-
  value: {name: cgroup, mountPath: /host/cgroup, readOnly: true}
- op: add
  path: /spec/template/spec/volumes/-
  value: {name: cgroup, hostPath: {path: /sys/fs/cgroup}}
