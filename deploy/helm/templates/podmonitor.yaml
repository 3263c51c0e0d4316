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
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [dnsprobe, dnsprobe-hub]}
  podMetricsEndpoints:
    - port: metrics
      # Alerts come from the hub, so that is scraped more often.
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_name], regex: dnsprobe-hub, targetLabel: __scrape_interval__, replacement: 15s}
      interval: {{ .Values.podMonitor.interval }}
      {{- if not .Values.podMonitor.basicAuth }}
      authorization:
        credentials: {name: dnsprobe-scrape-token, key: token}
      {{- end }}
      {{- with pick .Values.podMonitor "scheme" "tlsConfig" "basicAuth" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}
