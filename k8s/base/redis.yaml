apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4
          # maxmemory is half of the limit, because rewriting the AOF forks and may copy every page.
          args: [
            redis-server, --requirepass, $(REDISCLI_AUTH), --dir, /data, --save, "",
            --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction, --maxmemory, 2gb,
          ]
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: ringfence, key: REDIS_PASSWORD}}
          ports:
            - {name: redis, containerPort: 6379}
          # There is no liveness probe, which could kill Redis each time that it loads a long AOF.
          readinessProbe:
            exec: {command: [sh, -c, redis-cli ping | grep PONG]}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
