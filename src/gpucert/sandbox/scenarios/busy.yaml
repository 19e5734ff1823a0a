# Tenants hold 15 of 16 GPUs. Each ends after a while and comes back later; gpu-1 and gpu-2 run one job.
nodes:
  - {name: gpu, copies: 4, stack: operator, card: a100, gpus: 4}
tenants:
  - {name: train-0, job: train, node: gpu-1, gpus: 4, seconds: 30, returns_after: 45}
  - {name: train-1, job: train, node: gpu-2, gpus: 4, seconds: 30, returns_after: 45}
  - {name: finetune, node: gpu-3, gpus: 2, seconds: 10, returns_after: 30}
  - {name: notebook, node: gpu-3, gpus: 2, seconds: 45, returns_after: 30}
  - {name: serve, node: gpu-4, gpus: 3, seconds: 20, returns_after: 45}
