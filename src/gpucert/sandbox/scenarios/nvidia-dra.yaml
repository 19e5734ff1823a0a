# NVIDIA's DRA driver and no device plugin.
nodes:
  - name: gpu
    copies: 2
    stack: dra
    card: h100
    gpus: 2
    driver: 580.105.08
    cuda: "13.0"
    runtime_class: null
