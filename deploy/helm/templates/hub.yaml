{{- if include "dnsprobe.hasHub" . }}
{{- $hub := .Values.hub | default dict }}
{{- $volume := $hub.persistence | default dict }}
{{- $size := $volume.size | default "5Gi" }}
{{- $ephemeral := eq (toString $volume.enabled) "false" }}
{{- $secret := (.Values.web).configSecret }}
# Agents push to the pod's own address, so that they need neither DNS nor kube-proxy. The Service only gives the StatefulSet one to name.
apiVersion: v1
kind: Service
metadata:
  name: dnsprobe-hub
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-hub
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: dnsprobe-hub
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dnsprobe-hub
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe-hub
spec:
  replicas: 1
  serviceName: dnsprobe-hub
  # An upgrade then replaces a pod that never became ready, too.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: dnsprobe-hub
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dnsprobe-hub
    spec:
      serviceAccountName: dnsprobe-hub
      enableServiceLinks: false
      {{- with $hub.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{- $hub.nodeSelector | default (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      {{- with $hub.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext: {{- include "dnsprobe.over" (list "dnsprobe.hubSecurityContext" $hub.podSecurityContext) | nindent 8 }}
      containers:
        - name: hub
          image: {{ include "dnsprobe.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/dnsprobe-hub]
          args:
            - --retention={{ $hub.retention | default "14d" }}
            - --volume-size={{ $size }}
            - --metric-names={{ .Values.metricNames | default "off" }}
            {{- range .Values.privateNamespaces }}
            - {{ print "--private-namespace=" . | quote }}
            {{- end }}
            {{- if $secret }}
            - --web.config.file=/etc/dnsprobe/web/web-config.yaml
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: MEMORY_LIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
                  divisor: "1"
          ports:
            - name: metrics
              containerPort: 19053
            - name: probes
              containerPort: 19054
            - name: agents
              containerPort: 19055
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: {{- include "dnsprobe.over" (list "dnsprobe.hubResources" $hub.resources) | nindent 12 }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: probes
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: probes
            periodSeconds: 30
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: data
              mountPath: /var/lib/dnsprobe
            - name: socket
              mountPath: /run/dnsprobe
            - name: scrape-token
              mountPath: /etc/dnsprobe/scrape
              readOnly: true
            {{- if $secret }}
            - name: web
              mountPath: /etc/dnsprobe/web
              readOnly: true
            {{- end }}
      volumes:
        - name: socket
          emptyDir: {}
        - name: scrape-token
          secret:
            secretName: dnsprobe-scrape-token
            optional: true
        {{- if $secret }}
        - name: web
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
        {{- if $volume.existingClaim }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ quote $volume.existingClaim }}
        {{- else if $ephemeral }}
        - name: data
          emptyDir: {}
        {{- end }}
  {{- if not (or $volume.existingClaim $ephemeral) }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $volume.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $size }}
  {{- end }}
{{- end }}
