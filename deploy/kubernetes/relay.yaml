apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendoff
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: sendoff
  template:
    metadata:
      labels: *labels
    spec:
      # Above relay.shutdown_timeout.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      volumes:
        - name: config
          configMap:
            name: sendoff
      initContainers:
        # Safe from several pods at once. Only this container has a user who may change tables.
        - name: migrate
          image: sendoff
          args: [migrate]
          envFrom:
            - secretRef:
                name: sendoff-migrate
          volumeMounts: &mounts
            - name: config
              mountPath: /etc/sendoff
              readOnly: true
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: &resources
            requests:
              cpu: 100m
              memory: 128Mi
            limits:
              memory: 512Mi
      containers:
        - name: relay
          image: sendoff
          args: [run]
          envFrom:
            - secretRef:
                name: sendoff
          ports:
            - name: admin
              containerPort: 8780
          # A restart does not mend a database, so liveness asks only for the loops.
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            timeoutSeconds: 5
          volumeMounts: *mounts
          securityContext: *confined
          resources: *resources
---
apiVersion: v1
kind: Service
metadata:
  name: sendoff
spec:
  selector:
    app.kubernetes.io/name: sendoff
  ports:
    - name: admin
      port: 8780
      targetPort: admin
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sendoff
spec:
  maxUnavailable: 1
  # Or a database that is down would keep nodes from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sendoff
