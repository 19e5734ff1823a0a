# A gpucert baseline, written by `gpucert baseline accept`. docs/gate.md explains it.
baseline_version: 1
simulated: true
entries:
- metric: rapids.throughput
  gpu_model: NVIDIA A100-SXM4-40GB
  settings:
    rows: '10000000'
    sharing: none
    tool_major: '25'
  value: 2995600000.0
  unit: rows/s
  spread:
    total: 0.78%
    between_runs: 0.88%
    fleet: 0.00%
  runs: 2
  gpus: 4
  probe: rapids
  context:
    driver: 570.148.08
    image: nvcr.io/nvidia/rapidsai/base:25.06-cuda12.8-py3.12
    image_digest: sha256:b14d0f78cc444c58be5228be98c78212fb2dd4e9aea9eb9016193e8e0480f94d
    power_limit_w: '400'
    tenants: '0'
    tool_version: 25.06.00
complete: true
