#!/usr/bin/env bash
# Allure's generator, and the Java that it runs on. debian.sh comes before this.
set -euo pipefail
cd "$(dirname "$0")/../.."
packages=()
command -v java >/dev/null || packages+=(default-jre-headless)
command -v npm >/dev/null || packages+=(npm)
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"

if [ ! -x .venv/bin/allure ]; then
    npm install --silent --no-audit --no-fund --prefix .venv/tools/npm allure-commandline@2
    ln -sf "$PWD/.venv/tools/npm/node_modules/.bin/allure" .venv/bin/
fi
