apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sandstile-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
