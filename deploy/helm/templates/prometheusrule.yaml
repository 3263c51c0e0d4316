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
spec: {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
