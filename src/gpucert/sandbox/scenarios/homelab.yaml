# One RTX 2080 in four slices under WSL2: no GFD, and /dev/dxg in place of /dev/nvidia*.
nodes:
  - name: wsl-1
    stack: plugin
    wsl: true
    card: rtx-2080
    gpus: 1
    gfd: false
    sharing: {replicas: 4}
    runtime_class: null
    exporter: true
    leaks_gpus: true
    tracing: no-kernel-data
