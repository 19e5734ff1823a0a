# An all-reduce between two GPUs, as a job with two-way tensor parallelism makes them.
apiVersion: v1
kind: Pod
metadata:
  name: pair
spec:
  restartPolicy: Never
  containers:
    - name: pair
      image: ghcr.io/coreweave/nccl-tests:12.6.3-devel-ubuntu22.04-nccl2.30.4-1-2eedd7c
      command: [/opt/nccl-tests/build/all_reduce_perf]
      args: [--ngpus=2, --minbytes=67108864, --maxbytes=67108864, --run_cycles=6]
      env:
        - {name: OMPI_MCA_ess_singleton_isolated, value: "1"}
      resources:
        limits:
          nvidia.com/gpu: 2
      volumeMounts:
        - {name: shm, mountPath: /dev/shm}
  volumes:
    - name: shm
      emptyDir: {medium: Memory, sizeLimit: 1Gi}
