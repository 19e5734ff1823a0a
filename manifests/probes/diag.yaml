# dcgmi diag on each card in turn.
spec:
  containers:
    - name: probe
      image: dcgm
      command: [/bin/sh, /gpucert/diag.sh]
