apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: home
spec:
  # Add a storageClassName if the default class does not offer this.
  accessModes: [ReadWriteMany]
