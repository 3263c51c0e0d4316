{{- define "dnsprobe.image" -}}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | toJson | trimAll "\"") -}}
{{- with .Values.image.digest }}{{ $image = printf "%s@%s" $image . }}{{ end -}}
{{- quote $image -}}
{{- end -}}

{{/* These defaults are here, and not in values.yaml, so that an upgrade with --reuse-values keeps them. */}}

{{- define "dnsprobe.podSecurityContext" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
seccompProfile:
  type: RuntimeDefault
{{- end -}}

{{- define "dnsprobe.securityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
  add: [NET_RAW]
{{- end -}}

{{- define "dnsprobe.affinity" -}}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions:
          - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
          - {key: type, operator: NotIn, values: [virtual-kubelet]}
{{- end -}}

{{- define "dnsprobe.updateStrategy" -}}
type: RollingUpdate
rollingUpdate:
  maxUnavailable: 10%
{{- end -}}

{{- define "dnsprobe.gatewayResources" -}}
requests:
  cpu: 10m
  memory: 48Mi
limits:
  memory: 512Mi
{{- end -}}

{{- define "dnsprobe.hasHub" -}}
{{- if ne (toString (.Values.hub).enabled) "false" }}true{{ end -}}
{{- end -}}

{{- define "dnsprobe.hubResources" -}}
requests:
  cpu: 100m
  memory: 256Mi
limits:
  memory: 1Gi
{{- end -}}

{{- define "dnsprobe.hubSecurityContext" -}}
runAsNonRoot: true
fsGroup: 65532
fsGroupChangePolicy: OnRootMismatch
seccompProfile:
  type: RuntimeDefault
{{- end -}}

{{/* Given the name of a default and some values, it writes those over that. */}}
{{- define "dnsprobe.over" -}}
{{- mergeOverwrite (include (first .) nil | fromYaml) (last . | default dict) | toYaml -}}
{{- end -}}
