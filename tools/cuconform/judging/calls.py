"""Finds out which functions failing variants call, and which their passing neighbours do.

The runner names a function only for the first variant of a request that calls it, so a few
variants of a failing case run again, each by itself. No verdict depends on that.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping

from cuconform.judging.verdict import Judged
from cuconform.record import CaseResult, Finding, function_of
from cuconform.record.axes import parse_cells
from cuconform.runner.hazards import AT_START

_MOST_FINDINGS = 4
_STATEMENT = re.compile(r"^[^#\n]*?\b(cu[A-Z]\w*)\((.*(?:\n[ \t]+[^\n(]*\))?)", re.MULTILINE)


def _names(symbols: Iterable[str]) -> set[str]:
    """A per-thread twin counts as itself and as its function."""
    return {name for each in symbols if each.startswith("cu") for name in (each, function_of(each))}


def _writers(text: str, finding: Finding) -> list[str]:
    """The plain calls that set the values of the line that differs."""
    words = set(re.findall(r"\w+", f"{finding.expected} {finding.actual}"))
    statements = _STATEMENT.findall(text)
    return sorted({name for name, rest in statements if words & set(re.findall(r"&(\w+)", rest))})


def note_calls(
    result: CaseResult,
    cells: Mapping[int, Judged],
    text: str,
    alone: Callable[[int], list[str] | None],
) -> None:
    """`alone` gives the symbols that a cell calls, or None if that is not worth the time."""
    every = _names(name for judged in cells.values() for name in judged.event.first_calls)
    passed = [cell for cell, judged in cells.items() if judged.status == "pass"]
    if not (failures := result.failures):
        result.passing_calls = sorted(every) if passed else []
        return

    def nearest(cell: int) -> int:
        axes = result.axes(cell).items()
        return max(passed, key=lambda other: len(axes & result.axes(other).items()))

    neighbours: set[int] = set()
    for number, finding in enumerate(failures):
        ran = [cell for cell in parse_cells(finding.cells) if not cells[cell].outcome.skipped]
        sample = {ran[0], ran[len(ran) * 3 // 5], ran[-1]} if ran else set()
        sample = sample if number < _MOST_FINDINGS else set()
        # Each of those would cost a new process.
        sound = [cell for cell in sample if finding.status == "fail"]
        seen = [alone(cell) for cell in sound if not cells[cell].event.restart]
        seen += [re.findall(r"^\w+", "\n".join(finding.trace), re.M)] * (finding.kind == "death")
        if exact := [_names(symbols) for symbols in seen if symbols]:
            finding.calls = sorted(set.intersection(*exact))
        else:
            called = _names(name for cell in ran for name in cells[cell].event.first_calls)
            finding.calls = sorted(name for name in called if name not in AT_START or name in text)
        finding.writers = _writers(text, finding)
        neighbours.update(map(nearest, sample if passed else ()))
    known = (name for cell in passed for name in cells[cell].event.first_calls)
    found = (name for cell in sorted(neighbours) for name in alone(cell) or ())
    result.passing_calls = sorted(_names([*known, *found]))
