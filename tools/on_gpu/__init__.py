"""`make test-gpu`: the real probes and checks on this machine's own GPUs, with local processes in place of pods."""
