apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: gpucert-reports
  namespace: gpucert
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
