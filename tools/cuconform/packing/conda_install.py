"""Usage: conda_install.py PREFIX PLATFORM SPEC...

Installs packages from conda-forge, with their licences in PREFIX/share/licenses. It runs in the
environment that `fetching.py` makes, which is the only one to have rattler.
"""

from __future__ import annotations

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import rattler


async def install(prefix: Path, platform: str, specs: list[str]) -> None:
    packages = await rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[platform, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    with tempfile.TemporaryDirectory(dir=prefix.parent) as cache:
        await rattler.install(packages, prefix, cache_dir=cache, show_progress=False)
        for licences in Path(cache).glob("*/info/licenses"):
            shutil.copytree(licences, prefix / "share" / "licenses" / licences.parts[-3])


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
    except Exception as error:  # rattler's errors have no base class of their own
        sys.exit(str(error))
