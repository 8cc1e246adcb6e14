"""Install pixi from conda-forge into the folder named on the command line. Needs only py-rattler."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def install_pixi(prefix: str) -> None:
    records = await solve(["conda-forge"], ["pixi ==0.69.0"], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_pixi(sys.argv[1]))
    # py-rattler's threads cannot be stopped, and one that calls Python while it shuts down crashes the process.
    os._exit(0)
