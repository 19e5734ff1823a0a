#!/bin/sh
# Stands in for NVIDIA's n-body sample. The file that it leaves in its pod's folder tells the exporter of the load.
[ -n "${SIMULATED_GPUS:-}" ] || { echo 'Error: only 0 Devices available, 1 requested.  Exiting.'; exit 1; }
: >"${CUDA_VISIBLE_DEVICES:-${NVIDIA_VISIBLE_DEVICES%%,*}}.busy"
exec sleep 3600
