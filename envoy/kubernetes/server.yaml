# `penstock serve`. It needs the Secrets penstock-admin and penstock-proxy: see docs/deploy.md.
apiVersion: v1
kind: Service
metadata:
  name: penstock
  namespace: penstock
spec:
  selector:
    app.kubernetes.io/name: penstock
  ports:
    - name: http
      port: 8070
      targetPort: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: penstock
  namespace: penstock
spec:
  # Exactly one: it owns the database. Proxies keep their rules while it is away.
  replicas: 1
  serviceName: penstock
  selector:
    matchLabels:
      app.kubernetes.io/name: penstock
  template:
    metadata:
      labels:
        app.kubernetes.io/name: penstock
    spec:
      automountServiceAccountToken: false
      # The Service would otherwise add PENSTOCK_* variables of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: penstock
          # Build it from the Dockerfile, and push it where your cluster can pull it.
          image: penstock:0.1.0
          args: [serve]
          env:
            # For commands: kubectl -n penstock exec penstock-0 -- penstock status
            - name: PENSTOCK_TOKEN
              valueFrom:
                secretKeyRef:
                  name: penstock-admin
                  key: PENSTOCK_ADMIN_TOKEN
          envFrom:
            - secretRef:
                name: penstock-admin
            - secretRef:
                name: penstock-proxy
            # With quota.yaml, so that look-ups and resets reach the counts that the replicas keep.
            - secretRef:
                name: penstock-redis
                optional: true
            - secretRef:
                name: penstock-viewer
                optional: true
          ports:
            - name: http
              containerPort: 8070
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 5Gi
