{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: dnsprobe-dashboards
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe
    {{- with .Values.dashboards.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data: {{- (.Files.Glob "files/*.json").AsConfig | nindent 2 }}
{{- end }}
