# One NVIDIA node under the operator, and three small nodes whose Intel GPUs go through DRA.
nodes:
  - name: gpu-1
    stack: operator
    card: l40s
    gpus: 1
    os_image: Talos (v1.11.5)
    post_start: fails
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
  - name: mini
    copies: 3
    gpus: 0
    intel_gpus: 1
    os_image: Talos (v1.11.5)
