apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dnsprobe
  namespace: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: dnsprobe
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dnsprobe
    spec:
      serviceAccountName: dnsprobe
      # Every pod's packets cross the node's network namespace.
      hostNetwork: true
      # The agent sends no DNS. This policy makes its resolv.conf show the
      # cluster domain and the node's suffixes.
      dnsPolicy: ClusterFirstWithHostNet
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      # A DaemonSet's pod never starts on a virtual node.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: localhost/dnsprobe:dev
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --listen=[$(NODE_IP)]:19053
            - --socket=/run/dnsprobe/agent.sock
            - --port=53
            - --metric-names=authenticated
            - --scrape-token-file=/etc/dnsprobe/scrape/token
            - --scrape-token-secret=$(POD_NAMESPACE)/dnsprobe-scrape-token
            - --max-series=2000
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
          ports:
            - name: metrics
              containerPort: 19053
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_RAW]
          resources:
            requests:
              cpu: 10m
              memory: 48Mi
            limits:
              memory: 128Mi
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 30
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: socket
              mountPath: /run/dnsprobe
            - name: scrape-token
              mountPath: /etc/dnsprobe/scrape
              readOnly: true
      volumes:
        - name: socket
          emptyDir: {}
        - name: scrape-token
          secret:
            secretName: dnsprobe-scrape-token
            optional: true
