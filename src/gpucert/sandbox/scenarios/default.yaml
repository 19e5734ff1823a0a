# The GPU Operator on two data-centre nodes and a time-sliced workstation, and Intel's DRA driver on a fourth node.
nodes:
  - name: gpu
    copies: 2
    stack: operator
    card: a100
    gpus: 4
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
  - name: rtx-1
    stack: operator
    card: rtx-2080
    gpus: 1
    sharing: {replicas: 4}
  - name: intel-1
    gpus: 0
    intel_gpus: 1
