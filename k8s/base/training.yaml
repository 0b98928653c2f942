# RINGFENCE_HOME. `publish` keeps a snapshot of the graph here, which `export` and `retrain` read.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: home
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 50Gi}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: retrain
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 72000
      template:
        metadata:
          labels: {app: training}
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          restartPolicy: Never
          containers:
            - name: retrain
              image: ringfence-train
              args: [ringfence, retrain]
              env:
                - name: REDIS_PASSWORD
                  valueFrom: {secretKeyRef: {name: ringfence, key: REDIS_PASSWORD}}
                - {name: RINGFENCE_STORE, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
                - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
                # Otherwise torch starts a thread for each core of the node.
                - name: OMP_NUM_THREADS
                  valueFrom: {resourceFieldRef: {resource: requests.cpu}}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: home, mountPath: /data}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: home, persistentVolumeClaim: {claimName: home}}
            - {name: tmp, emptyDir: {}}
---
# For commands run by hand. Scale it to 0 afterwards: while it runs, it ties the home to its node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
spec:
  replicas: 0
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: training, role: console}
  template:
    metadata:
      labels: {app: training, role: console}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: console
          image: ringfence-train
          args: [sleep, infinity]
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: ringfence, key: REDIS_PASSWORD}}
            - {name: RINGFENCE_STORE, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
            - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
            - name: OMP_NUM_THREADS
              valueFrom: {resourceFieldRef: {resource: requests.cpu}}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, persistentVolumeClaim: {claimName: home}}
        - {name: tmp, emptyDir: {}}
