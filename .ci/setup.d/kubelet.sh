#!/usr/bin/env bash
# The container runtime of the real-kubelet tests. The kubelet itself comes with the sandbox's binaries.
set -euo pipefail
packages=(containerd runc containernetworking-plugins iproute2 iptables busybox-static)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}"
fi
