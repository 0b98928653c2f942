apiVersion: apps/v1
kind: Deployment
metadata:
  name: service
spec:
  # The autoscaler sets the number of replicas.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: service}
  template:
    metadata:
      labels: {app: service}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # Covers the preStop wait and the 20 seconds that the service gives to requests in flight.
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: service}
      containers:
        - name: service
          image: ringfence-serve
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: ringfence, key: REDIS_PASSWORD}}
            - {name: RINGFENCE_STORE, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
            - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
            - name: READ_KEY
              valueFrom: {secretKeyRef: {name: ringfence, key: READ_KEY}}
            - name: API_KEY
              valueFrom: {secretKeyRef: {name: ringfence, key: API_KEY}}
            - {name: RINGFENCE_API_KEYS, value: "read:$(READ_KEY),$(API_KEY)"}
            - name: RINGFENCE_AUDIT
              valueFrom: {secretKeyRef: {name: ringfence, key: AUDIT, optional: true}}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          # /healthz ignores Redis and MLflow: a restart would not mend them, and would lose the loaded model.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Requests still arrive until every node has seen that the pod is leaving.
            preStop: {exec: {command: [sleep, "10"]}}
          # No CPU limit, since throttling shows in the latency.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: ringfence
spec:
  selector: {app: service}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
# Resolves to every replica, ready or not, for Prometheus to scrape.
apiVersion: v1
kind: Service
metadata:
  name: ringfence-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: service}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: service
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: service}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: service
spec:
  maxUnavailable: 1
  # While Redis is down no replica is ready, and that must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: service}
