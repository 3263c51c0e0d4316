# A replica registers the APIService once it serves, with its own certificate to verify it by.
apiVersion: v1
kind: Service
metadata:
  name: dnsprobe-gateway
  namespace: dnsprobe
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
  namespace: dnsprobe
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
  namespace: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe-gateway
spec:
  replicas: 2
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
      nodeSelector:
        kubernetes.io/os: linux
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
          image: localhost/dnsprobe:dev
          imagePullPolicy: IfNotPresent
          command: [/dnsprobe-gateway]
          args:
            # Firewalls around a managed control plane leave kubelet's port open.
            - --listen=:10250
            - --agent-namespace=dnsprobe
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: https
              containerPort: 10250
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: 10m
              memory: 48Mi
            limits:
              memory: 512Mi
          readinessProbe:
            httpGet:
              path: /healthz
              port: https
              scheme: HTTPS
            periodSeconds: 1
            timeoutSeconds: 3
          terminationMessagePolicy: FallbackToLogsOnError
