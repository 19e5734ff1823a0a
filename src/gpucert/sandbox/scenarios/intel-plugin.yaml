# Intel's device plugin: on two nodes with the driver i915, and on one with xe and shared slots.
nodes:
  - {name: gpu, copies: 2, stack: intel-plugin, card: flex-170, gpus: 2}
  - {name: shared-1, stack: intel-plugin, card: b580, gpus: 1, shared_dev_num: 3}
