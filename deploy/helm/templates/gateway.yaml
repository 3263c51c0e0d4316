{{- if (.Values.gateway).enabled }}
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.dnsprobe.github.io
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
spec:
  group: dnsprobe.github.io
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 100
  # Each replica makes its own certificate.
  insecureSkipTLSVerify: true
  service:
    name: dnsprobe-gateway
    namespace: {{ .Release.Namespace }}
---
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
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gateway
          image: {{ include "dnsprobe.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/dnsprobe-gateway]
          args:
            # Firewalls around a managed control plane leave kubelet's port open.
            - --listen=:10250
            - --agent-namespace={{ .Release.Namespace }}
          ports:
            - name: https
              containerPort: 10250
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
            periodSeconds: 3
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
