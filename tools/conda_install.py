"""conda_install.py FOLDER PACKAGE...: install programs of conda-forge that the tests run."""

import asyncio
import os
import sys

import rattler


async def install(folder: str, wanted: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    # rattler's threads cannot be stopped, and crash an interpreter that shuts down while one still holds on to it:
    # https://github.com/PyO3/pyo3-async-runtimes/issues/40
    os._exit(0)
