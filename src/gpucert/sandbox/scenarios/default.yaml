nodes:
  - name: gpu
    copies: 2
    card: a100
    gpus: 4
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
