- {op: add, path: /spec/template/spec/containers/0/args/-, value: --hub=$(POD_NAMESPACE)/dnsprobe-hub}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --hub-token-file=/etc/dnsprobe/hub/token}
# An agent that has to stop waits up to 25 s for a hub that is restarting too.
- {op: replace, path: /spec/template/spec/terminationGracePeriodSeconds, value: 30}
- op: add
  path: /spec/template/spec/containers/0/volumeMounts/-
  value: {name: hub-token, mountPath: /etc/dnsprobe/hub, readOnly: true}
# This token names the node, and is good for the hub alone.
- op: add
  path: /spec/template/spec/volumes/-
  value:
    name: hub-token
    projected:
      sources:
        - serviceAccountToken: {audience: dnsprobe-hub, path: token}
