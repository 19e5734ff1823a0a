# A check from the config alone:  gpucert run --config examples/config/gpucert.yaml -m own
checks:
  - name: matmul
    manifest: matmul.yaml
    success: "^0 wrong elements$"
    timeout: 5m
    measurements:
      - {name: throughput, pattern: "([0-9.]+) TFLOPS", unit: TFLOPS, higher_is_better: true}
