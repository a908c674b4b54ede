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
      # Must be longer than relay.shutdown_timeout.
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
        # Several pods can migrate at once. Only this container's database user may alter tables.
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
          # A restart cannot fix the database, so this probe checks only that the relay is running.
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
  # Otherwise a database outage would make every pod unready, and block node drains.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sendoff
