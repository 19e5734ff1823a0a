# Looks for nvidia-smi in an image that does not bring its own.
spec:
  containers:
    - name: probe
      image: docker.io/library/debian:12-slim
      command: [/bin/sh, -c, "command -v nvidia-smi; true"]
