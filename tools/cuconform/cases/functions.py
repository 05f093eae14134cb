"""The functions of cuda.h, and which of them a run left untested."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable

from cuconform.record import function_of
from cuconform.support import layout
from cuconform.support.errors import CannotJudge


def _ask_runner(flag: str) -> str:
    done = subprocess.run([layout.runner(), flag], capture_output=True, text=True)
    if done.returncode:
        raise CannotJudge(f"{layout.runner()} {flag} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def header_version() -> str:
    return _ask_runner("--header")


def by_area() -> dict[str, list[str]]:
    """As in the header that the runner was built with, and in its order."""
    areas: dict[str, list[str]] = {}
    for line in _ask_runner("--functions").splitlines():
        function, _, area = line.partition(" ")
        areas.setdefault(area, []).append(function)
    return areas


def uncalled(areas: dict[str, list[str]], symbols: Iterable[str]) -> dict[str, list[str]]:
    """A function counts as called if any of its symbols was."""
    called = {function_of(symbol, revised=False) for symbol in symbols}
    left = {area: [name for name in names if name not in called] for area, names in areas.items()}
    return {area: names for area, names in left.items() if names}
