# A managed cloud: no operator, no GFD, and the driver mounted at /usr/local/nvidia.
nodes:
  - name: gpu-1
    stack: gke
    gpus: 2
    runtime_class: null
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
  - name: gpu-2
    stack: gke
    card: t4
    gpus: 1
    sharing: {replicas: 2}
    runtime_class: null
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
