"""The functions of cuda.h, and which of them a run left untested."""

from __future__ import annotations

from collections.abc import Iterable

from cuconform.record import function_of
from cuconform.runner.process import ask_runner


def by_area() -> dict[str, list[str]]:
    """As in the header that the runner was built with, and in its order."""
    areas: dict[str, list[str]] = {}
    for line in ask_runner("--functions").splitlines():
        function, _, area = line.partition(" ")
        areas.setdefault(area, []).append(function)
    return areas


def uncalled(areas: dict[str, list[str]], symbols: Iterable[str]) -> dict[str, list[str]]:
    """A function counts as called if any of its symbols was."""
    called = {function_of(symbol, revised=False) for symbol in symbols}
    left = {area: [name for name in names if name not in called] for area, names in areas.items()}
    return {area: names for area, names in left.items() if names}
