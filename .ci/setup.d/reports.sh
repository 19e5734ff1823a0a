#!/usr/bin/env bash
# The real programs that read what gpucert writes: Prometheus and its kin, actionlint, kubectl, helm, cosign
# and talosctl.
# They go into the virtual environment's bin folder, where the tests look first. debian.sh comes before this.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools="$PWD/.venv/tools"

# Unpacked rather than installed, which would start their services.
if [ ! -x .venv/bin/prometheus-alertmanager ]; then
    mkdir -p "$tools/debian"
    (
        cd "$tools/debian"
        apt-get download -qq prometheus prometheus-alertmanager prometheus-pushgateway
        apt-get download -qq promtool 2>/dev/null || true # part of prometheus until Debian 12
        for package in *.deb; do dpkg-deb --extract "$package" .; done
    )
    ln -sf "$tools"/debian/usr/bin/{prometheus,prometheus-alertmanager,prometheus-pushgateway,promtool} .venv/bin/
fi

# Debian's Alertmanager reads its templates only from here.
if [ ! -e /usr/share/prometheus/alertmanager/default.tmpl ]; then
    mkdir -p /usr/share/prometheus/alertmanager
    cp "$tools"/debian/usr/share/prometheus/alertmanager/*.tmpl /usr/share/prometheus/alertmanager/
fi

if [ ! -x .venv/bin/talosctl ]; then
    .venv/bin/python tools/conda_install.py "$tools/conda" actionlint cosign kubernetes-client kubernetes-helm talosctl
    ln -sf "$tools"/conda/bin/{actionlint,cosign,helm,kubectl,talosctl} .venv/bin/
fi
