# Example Prometheus rules for metrics.prom. With the Prometheus Operator, they go under `spec` of a PrometheusRule.
# If your nightly run has -m or --nodes, leave out `selection=""`, which stands for a whole run.
groups:
  - name: gpucert
    rules:
      - alert: GpucertFailed
        expr: gpucert_verdict{profile="nightly", verdict="fail"} == 1
        labels: {severity: critical}
        annotations:
          summary: The nightly GPU certification failed.
      - alert: GpucertNodeFault
        expr: gpucert_node_fault{profile="nightly"} == 1
        labels: {severity: warning}
        annotations:
          summary: 'The {{ $labels.layer }} layer is broken on {{ or $labels.node "the cluster" }}.'
      - alert: GpucertGpusOverdue
        expr: gpucert_gpus{profile="nightly", state="overdue"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} busy GPUs have not passed within expect.max_age."
      - alert: GpucertNoRecentPass
        expr: time() - gpucert_last_success_timestamp_seconds{profile="nightly", selection=""} > 3 * 86400
        labels: {severity: warning}
        annotations:
          summary: No nightly GPU certification has passed for three days.
      # A run that cannot start writes no metrics, and a simulated one says nothing about hardware.
      - alert: GpucertNotRunning
        expr: |
          absent(
            time() - gpucert_last_run_timestamp_seconds{profile="nightly", selection=""} < 30 * 3600
            and gpucert_simulated == 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No nightly GPU certification has reported for 30 hours.
      - alert: GpucertWaiverExpiring
        expr: gpucert_waiver_expiry_timestamp_seconds{profile="nightly"} - time() < 7 * 86400
        labels: {severity: info}
        annotations:
          summary: "The waiver of {{ $labels.check }} on {{ $labels.nodes }} ends within a week, or has ended."
