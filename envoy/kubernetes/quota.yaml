# Stateless replicas that count for fleet rules in Redis. Optional: the server can count alone.
# They need the Secrets penstock-proxy and penstock-redis: see docs/deploy.md.
apiVersion: v1
kind: Service
metadata:
  name: penstock-quota
  namespace: penstock
spec:
  # Headless, so that each Envoy sees every replica and spreads its calls.
  clusterIP: None
  selector:
    app.kubernetes.io/name: penstock-quota
  ports:
    - name: http
      port: 8070
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: penstock-quota
  namespace: penstock
spec:
  maxUnavailable: 1
  # While Redis is down no replica is ready, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: penstock-quota
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: penstock-quota
  namespace: penstock
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: penstock-quota
  template:
    metadata:
      labels:
        app.kubernetes.io/name: penstock-quota
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: penstock
          image: penstock:0.1.0
          args: [serve, --quota-only]
          envFrom:
            - secretRef:
                name: penstock-proxy
            - secretRef:
                name: penstock-redis
            - secretRef:
                name: penstock-viewer
                optional: true
          ports:
            - name: http
              containerPort: 8070
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
          # Fails while Redis cannot be reached.
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
          # Envoy learns from DNS that a replica is leaving, which takes a few seconds.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "10"]
          resources:
            requests:
              cpu: 500m
              memory: 64Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
