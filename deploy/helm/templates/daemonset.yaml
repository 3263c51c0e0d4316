{{- $secret := (.Values.web).configSecret }}
{{- $probePort := (.Values.web).probePort | default 19054 | int }}
{{- $hub := include "dnsprobe.hasHub" . }}
{{- $identity := (.Values.identity).enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dnsprobe
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dnsprobe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: dnsprobe
  updateStrategy: {{- .Values.updateStrategy | default (include "dnsprobe.updateStrategy" . | fromYaml) | toYaml | nindent 4 }}
  template:
    metadata:
      labels: {{- merge (dict "app.kubernetes.io/name" "dnsprobe") (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: dnsprobe
      # Every pod's packets cross the node's network namespace.
      hostNetwork: true
      # The agent sends no DNS. This policy makes its resolv.conf show the
      # cluster domain and the node's suffixes.
      dnsPolicy: ClusterFirstWithHostNet
      enableServiceLinks: false
      # An agent that has to stop waits up to 25 s for a hub that is restarting too.
      terminationGracePeriodSeconds: {{ if $hub }}30{{ else }}5{{ end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      # A DaemonSet's pod never starts on a virtual node.
      affinity: {{- include "dnsprobe.over" (list "dnsprobe.affinity" .Values.affinity) | nindent 8 }}
      securityContext: {{- include "dnsprobe.over" (list "dnsprobe.podSecurityContext" .Values.podSecurityContext) | nindent 8 }}
      containers:
        - name: agent
          image: {{ include "dnsprobe.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --listen=[$(NODE_IP)]:{{ int .Values.listenPort }}
            - --socket=/run/dnsprobe/agent.sock
            {{- range .Values.dnsPorts }}
            - --port={{ int . }}
            {{- end }}
            - --metric-names={{ .Values.metricNames | default "off" }}
            - --scrape-token-file=/etc/dnsprobe/scrape/token
            - --scrape-token-secret=$(POD_NAMESPACE)/dnsprobe-scrape-token
            - --max-series={{ int .Values.maxSeries }}
            {{- with .Values.logLookups }}
            - --log-lookups={{ join "," . }}
            {{- end }}
            {{- range .Values.privateNamespaces }}
            - {{ print "--private-namespace=" . | quote }}
            {{- end }}
            {{- if $secret }}
            - --web.config.file=/etc/dnsprobe/web/web-config.yaml
            - --probe-listen=127.0.0.1:{{ $probePort }}
            {{- end }}
            {{- if $hub }}
            - --hub=$(POD_NAMESPACE)/dnsprobe-hub
            - --hub-token-file=/etc/dnsprobe/hub/token
            {{- end }}
            {{- if (.Values.gateway).enabled }}
            - --tenants
            {{- end }}
            {{- if $identity }}
            - --identity=/host/cgroup
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NODE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ int .Values.listenPort }}
          {{- $context := include "dnsprobe.over" (list "dnsprobe.securityContext" .Values.securityContext) | fromYaml }}
          {{- if $identity }}
          {{- $capabilities := $context.capabilities | default dict }}
          {{- $_ := set $capabilities "add" (concat ($capabilities.add | default list) (list "BPF" "NET_ADMIN" "PERFMON") | uniq) }}
          {{- $_ = set $context "capabilities" $capabilities }}
          {{- end }}
          securityContext: {{- toYaml $context | nindent 12 }}
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          readinessProbe:
            httpGet:
              path: /readyz
              {{- if $secret }}
              host: 127.0.0.1
              {{- end }}
              port: {{ if $secret }}{{ $probePort }}{{ else }}metrics{{ end }}
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /healthz
              {{- if $secret }}
              host: 127.0.0.1
              {{- end }}
              port: {{ if $secret }}{{ $probePort }}{{ else }}metrics{{ end }}
            periodSeconds: 30
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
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
            {{- if $hub }}
            - name: hub-token
              mountPath: /etc/dnsprobe/hub
              readOnly: true
            {{- end }}
            {{- if $identity }}
            - name: cgroup
              mountPath: /host/cgroup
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
        {{- if $hub }}
        # This token names the node, and is good for the hub alone.
        - name: hub-token
          projected:
            sources:
              - serviceAccountToken: {audience: dnsprobe-hub, path: token}
        {{- end }}
        {{- if $identity }}
        - name: cgroup
          hostPath:
            path: {{ .Values.identity.cgroupRoot | default "/sys/fs/cgroup" | quote }}
        {{- end }}
