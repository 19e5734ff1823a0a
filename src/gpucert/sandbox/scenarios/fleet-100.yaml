# 100 nodes with eight H100s each, and the device plugin alone: the cheapest node to emulate.
nodes:
  - name: gpu
    copies: 100
    card: h100
    gpus: 8
