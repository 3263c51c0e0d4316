# A plugin for k9s. Copy it to ~/.config/k9s/plugins/, and put dnsprobe on the PATH.
plugins:
  dnsprobe-top:
    shortCut: Shift-Y
    description: DNS top
    scopes: &namespaced [pods, deployments, statefulsets, daemonsets, jobs, cronjobs, services]
    command: dnsprobe
    args: [top, $RESOURCE_NAME/$NAME, -n, $NAMESPACE, --context, $CONTEXT]
  dnsprobe-trace:
    shortCut: Shift-Q
    description: DNS trace
    scopes: *namespaced
    command: dnsprobe
    args: [trace, $RESOURCE_NAME/$NAME, -n, $NAMESPACE, --context, $CONTEXT, --since, 1m]
  dnsprobe-top-namespace:
    shortCut: Shift-Y
    description: DNS top
    scopes: [namespaces]
    command: dnsprobe
    args: [top, -n, $NAME, --context, $CONTEXT]
  dnsprobe-top-node:
    shortCut: Shift-Y
    description: DNS top
    scopes: [nodes]
    command: dnsprobe
    args: [top, node/$NAME, -A, --context, $CONTEXT]
  dnsprobe-trace-node:
    shortCut: Shift-Q
    description: DNS trace
    scopes: [nodes]
    command: dnsprobe
    args: [trace, node/$NAME, --context, $CONTEXT, --since, 1m]
