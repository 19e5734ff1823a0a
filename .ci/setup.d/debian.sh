#!/usr/bin/env bash
# The programs that the tests take from Debian.
set -euo pipefail
# The runtime of the real kubelet, which itself comes with the sandbox's binaries.
packages=(containerd runc containernetworking-plugins iproute2 iptables busybox-static)
# Compilers and a real OpenCL, for the kernels of the AMD and Intel probes.
packages+=(gcc g++ libc6-dev ocl-icd-libopencl1 pocl-opencl-icd)
# A browser for the reports.
command -v chromium >/dev/null || packages+=(chromium fonts-dejavu-core)

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
