apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  # One lost rank fails every pod. Their replacements meet again, and resume from the checkpoints.
  backoffLimit: 8
  activeDeadlineSeconds: 86400
  template:
    metadata:
      labels: {app: training, role: rank}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      restartPolicy: Never
      subdomain: ranks
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: train
          image: ringfence-train
          # /data/parts must hold nnodes × nproc-per-node parts.
          args: [
            torchrun, --nnodes=2, --nproc-per-node=2, --node-rank=$(JOB_COMPLETION_INDEX),
            --master-addr=train-0.ranks, --master-port=29500, --no-python,
            ringfence, train, /data/parts, --checkpoints, /data/checkpoints, --device, cuda,
          ]
          env:
            - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
            - {name: OMP_NUM_THREADS, value: "4"}
          resources:
            requests: {cpu: "8", memory: 32Gi}
            limits: {memory: 32Gi, nvidia.com/gpu: 2}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: home, persistentVolumeClaim: {claimName: home}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
---
# Gives each pod the name train-INDEX.ranks.
apiVersion: v1
kind: Service
metadata:
  name: ranks
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: training, role: rank}
