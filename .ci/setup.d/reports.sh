#!/usr/bin/env bash
# The real programs that read what gpucert writes: a browser, promtool, actionlint, kubectl and Allure's generator.
# All but the Debian packages go into the virtual environment's bin folder, where the tests look first.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools="$PWD/.venv/tools"

packages=()
command -v chromium >/dev/null || packages+=(chromium fonts-liberation)
command -v java >/dev/null || packages+=(default-jre-headless)
command -v npm >/dev/null || packages+=(npm)
if ((${#packages[@]})); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

if [ ! -x .venv/bin/promtool ]; then
    .venv/bin/python - "$tools" <<'PYTHON'
import asyncio
import sys

import rattler


async def install():
    wanted = ["prometheus", "actionlint", "kubernetes-client"]
    records = await rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, sys.argv[1], show_progress=False)


asyncio.run(install())
PYTHON
    ln -sf "$tools"/bin/{actionlint,kubectl,promtool} .venv/bin/
fi

if [ ! -x .venv/bin/allure ]; then
    npm install --silent --no-audit --no-fund --prefix "$tools/npm" allure-commandline@2
    ln -sf "$tools/npm/node_modules/.bin/allure" .venv/bin/
fi
