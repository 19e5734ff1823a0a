# The throw-away cluster of `gpucert run --kind`. gpucert adds the mounts that bring in real or stand-in GPUs.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
networking:
  apiServerAddress: 127.0.0.1
nodes:
  - role: control-plane
  - role: worker
    labels:
      gpucert.io/kind-gpus: "true"
