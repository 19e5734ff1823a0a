#!/usr/bin/env bash
# A real tritonserver for the CPU, out of NVIDIA's wheel. It holds numpy back, so it gets an environment of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."
home=.venv/pytriton
if [ ! -e "$home/installed" ]; then
    "${PYTHON:-python3}" -m venv "$home"
    "$home/bin/python" -m pip install --quiet --no-compile nvidia-pytriton==0.7.0 onnxruntime
    version=$("$home/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')
    server=$home/lib/python$version/site-packages/pytriton/tritonserver
    cp "$server/python_backend_stubs/$version/triton_python_backend_stub" "$server/backends/python/"
    chmod +x "$server/bin/tritonserver" "$server/backends/python/triton_python_backend_stub"
    touch "$home/installed"
fi
