#!/bin/sh
# Stands in for NVIDIA's n-body sample. The file that it leaves in its pod's folder tells the exporter of the load.
no_device() {
    echo 'Error: only 0 Devices available, 1 requested.  Exiting.'
    exit 1
}

[ -n "${SIMULATED_GPUS:-}" ] || no_device
device='' index=0 IFS=,
for each in $NVIDIA_VISIBLE_DEVICES; do
    case ${CUDA_VISIBLE_DEVICES:-0} in "$index" | "$each") device=$each ;; esac
    index=$((index + 1))
done
[ -n "$device" ] || no_device
: >"$device.busy"
exec sleep 3600
