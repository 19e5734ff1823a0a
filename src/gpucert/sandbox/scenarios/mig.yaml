# Both MIG strategies. The mixed node keeps one card whole.
nodes:
  - name: single-1
    stack: operator
    gpus: 1
    states:
      0: {mig: [2g.10gb, 2g.10gb, 2g.10gb]}
    labels: {nvidia.com/mig.config: all-2g.10gb, nvidia.com/mig.config.state: success}
  - name: mixed-1
    stack: operator
    gpus: 2
    mig_strategy: mixed
    states:
      0: {mig: [3g.20gb, 2g.10gb, 1g.5gb, 1g.5gb]}
    labels: {nvidia.com/mig.config: custom, nvidia.com/mig.config.state: success}
