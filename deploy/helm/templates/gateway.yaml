{{- if (.Values.gateway).enabled }}
{{- $port := .Values.gateway.port | default (ternary 19443 10250 (.Values.gateway.hostNetwork | default false)) | int }}
# A replica registers the APIService once it serves, with its own certificate to verify it by.
apiVersion: v1
kind: Service
metadata:
  name: dnsprobe-gateway
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
spec:
  selector:
    app.kubernetes.io/name: dnsprobe-gateway
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dnsprobe-gateway
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: dnsprobe-gateway
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dnsprobe-gateway
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
spec:
  replicas: {{ .Values.gateway.replicas | default 2 | int }}
  {{- if .Values.gateway.hostNetwork }}
  # A new pod may need the port that an old one holds.
  strategy: {rollingUpdate: {maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: dnsprobe-gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dnsprobe-gateway
    spec:
      serviceAccountName: dnsprobe-gateway
      enableServiceLinks: false
      {{- if .Values.gateway.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.gateway.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{- .Values.gateway.nodeSelector | default (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      {{- with .Values.gateway.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: dnsprobe-gateway
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gateway
          image: {{ include "dnsprobe.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/dnsprobe-gateway]
          args:
            - --listen=:{{ $port }}
            - --agent-namespace={{ .Release.Namespace }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: https
              containerPort: {{ $port }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: {{- include "dnsprobe.over" (list "dnsprobe.gatewayResources" .Values.gateway.resources) | nindent 12 }}
          readinessProbe:
            httpGet:
              path: /healthz
              port: https
              scheme: HTTPS
            periodSeconds: 1
            timeoutSeconds: 3
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
