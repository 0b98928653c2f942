apiVersion: batch/v1
kind: CronJob
metadata:
  name: retrain
spec:
  jobTemplate:
    spec:
      template:
        spec:
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: retrain
              args: [ringfence, retrain, --ranks, "2", --device, cuda]
              resources:
                requests: {cpu: "8", memory: 32Gi}
                limits: {memory: 32Gi, nvidia.com/gpu: 2}
              volumeMounts:
                - {name: shm, mountPath: /dev/shm}
          volumes:
            # NCCL needs more shared memory than a container's 64 MB.
            - {name: shm, emptyDir: {medium: Memory}}
