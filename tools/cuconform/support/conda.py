"""Conda packages, by way of rattler, which is large and so is imported only here and when used."""

from __future__ import annotations

import asyncio
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cuconform.support.errors import CannotJudge

FORGE = "conda-forge"
LICENCES = Path("share", "licenses")


def platform_of(machine: str) -> str:
    return "linux-" + machine.removeprefix("x86_")


@contextmanager
def _rattler(doing: str) -> Iterator[tuple[Any, Path]]:
    """With a cache that lasts no longer."""
    try:
        import rattler

        with tempfile.TemporaryDirectory() as cache:
            yield rattler, Path(cache)
    except Exception as error:  # rattler's errors have no base class of their own
        raise CannotJudge(f"cannot {doing}: {' '.join(str(error).split())}") from error


def builds_of(name: str, channel: str, machine: str) -> list[Any]:
    with _rattler(f"list the builds of {name}") as (rattler, cache):
        # Only a channel without noarch counts as missing.
        platforms = [platform_of(machine), "noarch"]
        query = rattler.Gateway(cache).query([channel], platforms, [name], recursive=False)
        return [build for builds in asyncio.run(query) for build in builds]


def solve(specs: Sequence[str], channel: str, machine: str) -> list[Any]:
    with _rattler(f"find {' '.join(specs)}") as (rattler, cache):
        platforms, host = [platform_of(machine), "noarch"], rattler.VirtualPackage.detect()
        work = rattler.solve(
            [channel], specs, rattler.Gateway(cache), platforms, virtual_packages=host
        )
        return list(asyncio.run(work))


def install(builds: list[Any], prefix: Path) -> None:
    """Rattler checks each one's SHA-256. None of their scripts runs."""
    # Beside the prefix, so that files are linked and not copied.
    with _rattler("fetch") as (rattler, _), tempfile.TemporaryDirectory(dir=prefix.parent) as cache:
        quietly = {"show_progress": False, "execute_link_scripts": False}
        asyncio.run(rattler.install(builds, prefix, cache_dir=cache, **quietly))
        for licences in Path(cache).glob("*/info/licenses"):
            shutil.copytree(licences, prefix / LICENCES / licences.parts[-3])
