expect:
  gpu_nodes: 2-8
  gpus: 32
  driver: 570.10
  features: [operator, dcgm]
  min_coverage: 0.9
  max_age: 7d
namespace: gpucert
mirror: registry.example.com/mirror
pull_secrets: {names: [registry-login]}
tolerations:
  - {key: dedicated, value: true, effect: NoSchedule}
patches:
  pod:
    metadata: {labels: {team: platform}}
timeouts: {pull: 1h30m, run: 600}
limits: {gpus: 16, duration: 3h}
thresholds:
  - {metric: tensorrt.fp16.throughput, model: "*A100*", min: 150.5}
gate: {gpu_tolerance: 5%, fleet_tolerance: 2.5%, retests: 4, peers: true}
waivers:
  - {check: driver.ecc, nodes: [gpu-7], reason: replacement ordered, expires: 2027-01-31}
keep_runs: 30
pushgateway: http://pushgateway.monitoring:9091
