# Agents push to the pod's own address, so that they need neither DNS nor kube-proxy. The Service only gives the StatefulSet one to name.
apiVersion: v1
kind: Service
metadata:
  name: dnsprobe-hub
  namespace: dnsprobe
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
  namespace: dnsprobe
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
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: hub
          image: localhost/dnsprobe:dev
          imagePullPolicy: IfNotPresent
          command: [/dnsprobe-hub]
          args:
            - --retention=14d
            - --volume-size=5Gi
            - --metric-names=authenticated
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
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              memory: 1Gi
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
      volumes:
        - name: socket
          emptyDir: {}
        - name: scrape-token
          secret:
            secretName: dnsprobe-scrape-token
            optional: true
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 5Gi
