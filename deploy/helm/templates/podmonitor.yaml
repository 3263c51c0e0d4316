{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: dnsprobe
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: dnsprobe
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      {{- if not .Values.podMonitor.basicAuth }}
      authorization:
        credentials: {name: dnsprobe-scrape-token, key: token}
      {{- end }}
      {{- with pick .Values.podMonitor "scheme" "tlsConfig" "basicAuth" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}
