image:
  repository: "" # required: build manifests/nightly/Dockerfile, and push it
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The text of gpucert.yaml. `namespace` is set to the release's.
config:
  expect:
    max_age: 7d
  limits:
    duration: 3h # not for the window, which has its own length
  keep_runs: 30

# The text of a baseline, for every job: --set-file baseline=baseline.yaml
baseline: ""

# Have the nightly run and the window carry out `config.actions`. It grants the rights that those need.
act: false

# For the URLs of `config.notify`: [{secretRef: {name: gpucert-webhooks}}]
envFrom: []

nightly:
  enabled: true
  schedule: "17 2 * * *"
  timeZone: Etc/UTC
  deadlineSeconds: 14400 # above `config.limits.duration`, which ends a run with a report
  args: [--profile=nightly]

# A Deployment that runs window after window.
window:
  enabled: false
  duration: 6h
  pauseSeconds: 3600
  args: [--profile=acceptance]

# A Job that passes or fails the release.
acceptance:
  enabled: true
  hook: helm-test # or argocd, for a PostSync hook
  deadlineSeconds: 14400
  args: [--profile=acceptance, --wait=20m]

# The nightly run and the window each get a claim, unless `existingClaim` names one that both can mount.
persistence:
  size: 10Gi
  storageClassName: ""
  existingClaim: ""

rbac:
  create: true
  # Where the GPU stack runs, such as [gpu-operator]. Without it, no exporter can be reached.
  operandNamespaces: []
  # Switch this off where the classes of manifests/rbac/ are installed already.
  priorityClasses: true

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 4Gi}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
podSecurityContext: # on OpenShift, set the three ids to null
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
