resources: [../identity]
patches:
  # The least volume, so that the history has to stay within it.
  - target: {kind: StatefulSet}
    patch: '[{"op": "replace", "path": "/spec/template/spec/containers/0/args/1", "value": "--volume-size=16Mi"}]'
