# The nightly run's config. Add the `expect` keys that `gpucert init` writes, so that a lost node fails the run.
namespace: gpucert
expect:
  max_age: 7d # a GPU that is busy tonight counts if it passed within a week, on the same driver
limits:
  duration: 3h
keep_runs: 30
# pushgateway: http://pushgateway.monitoring:9091
