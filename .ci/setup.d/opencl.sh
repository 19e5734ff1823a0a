#!/usr/bin/env bash
# A real OpenCL, for the program of the Intel compute probe.
set -euo pipefail
if ! command -v cc >/dev/null || [ ! -e /etc/OpenCL/vendors/pocl.icd ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends gcc libc6-dev ocl-icd-libopencl1 pocl-opencl-icd
fi
