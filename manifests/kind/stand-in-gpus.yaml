# Runs device_plugin.py from the folder that gpucert mounts into the worker node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stand-in-gpus
  namespace: kube-system
spec:
  selector:
    matchLabels: {name: stand-in-gpus}
  template:
    metadata:
      labels: {name: stand-in-gpus}
    spec:
      nodeSelector: {gpucert.io/kind-gpus: "true"}
      containers:
        - name: plugin
          image: docker.io/library/python:3.12-slim
          command: [sh, -c, pip install grpcio-tools && exec python /stand-ins/device_plugin.py /stand-ins]
          volumeMounts:
            - {name: sockets, mountPath: /var/lib/kubelet/device-plugins}
            - {name: stand-ins, mountPath: /stand-ins, readOnly: true}
      volumes:
        - name: sockets
          hostPath: {path: /var/lib/kubelet/device-plugins}
        - name: stand-ins
          hostPath: {path: /stand-ins}
