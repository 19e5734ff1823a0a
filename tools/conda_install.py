"""conda_install.py FOLDER PACKAGE...: install programs of conda-forge that the tests run."""

import asyncio
import sys

import rattler


async def install(folder: str, wanted: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
