# Prints how two GPUs of a node are joined. The container runtime brings nvidia-smi.
apiVersion: v1
kind: Pod
metadata:
  name: links
spec:
  restartPolicy: Never
  containers:
    - name: links
      image: docker.io/library/debian:12-slim
      command: [nvidia-smi, topo, -m]
      resources:
        limits:
          nvidia.com/gpu: 2
