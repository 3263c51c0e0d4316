{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: dnsprobe
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- $spec := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $severities := .Values.prometheusRule.severities | default dict }}
{{- $unused := omit $severities "critical" "warning" "info" }}
{{- range $group := $spec.groups }}
  {{- $rules := list }}
  {{- range $rule := $group.rules }}
    {{- if $rule.alert }}
      {{- $_ := unset $unused $rule.alert }}
      {{- $severity := get $severities $rule.alert | default (get $severities $rule.labels.severity) }}
      {{- /* A fault's severity is its finding's. */}}
      {{- if and (not $severity) (contains "{{" $rule.labels.severity) (or $severities.critical $severities.warning) }}
        {{- $severity = printf `{{ if eq $labels.severity "critical" }}%s{{ else }}%s{{ end }}` ($severities.critical | default "critical") ($severities.warning | default "warning") }}
      {{- end }}
      {{- $_ = set $rule "labels" (merge (dict "severity" ($severity | default $rule.labels.severity)) $rule.labels ($.Values.prometheusRule.alertLabels | default dict)) }}
    {{- end }}
    {{- if or (include "dnsprobe.hasHub" $) (ne (toString $rule.alert) "DnsprobeHubAbsent") }}
      {{- $rules = append $rules $rule }}
    {{- end }}
  {{- end }}
  {{- $_ := set $group "rules" $rules }}
{{- end }}
{{- range $name, $_ := $unused }}
  {{- fail (printf "prometheusRule.severities: there is no alert %s" $name) }}
{{- end }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
