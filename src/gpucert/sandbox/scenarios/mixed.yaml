# A node of each vendor, and one with AMD's DRA driver.
nodes:
  - {name: gpu-1, stack: operator, card: a100, gpus: 2}
  - {name: gpu-2, stack: amd-plugin, card: mi210, gpus: 2, exporter: true, rocm: 6}
  - {name: gpu-3, stack: intel-plugin, card: flex-170, gpus: 1}
  - {name: gpu-4, stack: amd-dra, card: mi300x, gpus: 2}
