"""Groups findings across cases, so that what a partial driver lacks takes a few lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from cuconform.record import ABSENT, CaseResult, Finding, function_of
from cuconform.record.axes import cells_below

_MOST_SYMBOLS = 6


@dataclass
class Cause:
    status: str
    title: str
    variants: Counter[str] = field(default_factory=Counter)  # by case
    symbols: Counter[str] = field(default_factory=Counter)  # variants by missing symbol
    rows: set[frozenset[tuple[str, str]]] = field(default_factory=set)  # of the matrix
    offered: set[tuple[str, str]] = field(default_factory=set)  # values that those cases ran with

    def __str__(self) -> str:
        text = self.title
        if self.symbols:
            text += " " + ", ".join(name for name, _ in self.symbols.most_common(_MOST_SYMBOLS))
        if len(self.symbols) > _MOST_SYMBOLS:
            text += f" and {len(self.symbols) - _MOST_SYMBOLS} more"
        # An axis that the cases or --only narrow to one value tells nothing.
        choices = Counter(axis for axis, _ in self.offered)
        shared = frozenset.intersection(*self.rows) if self.rows else frozenset()
        if telling := [f"{axis}={value}" for axis, value in sorted(shared) if choices[axis] > 1]:
            text += " when " + " and ".join(telling)
        return text


def lack_of(finding: Finding) -> str:
    """The title of a finding in which the driver itself says what it lacks; otherwise empty."""
    if finding.kind == "revision":
        return "cuGetProcAddress misses some form of"
    if finding.missing:
        is_twin = function_of(finding.missing) != finding.missing
        return "the driver lacks" + " the per-thread symbols" * is_twin
    return ""


def group(findings: Iterable[tuple[CaseResult, Finding]]) -> list[Cause]:
    """The most widespread first."""
    causes: dict[tuple[str, str], Cause] = {}
    for case, finding in findings:
        key = (finding.status, lack_of(finding) or finding.cause)
        cause = causes.setdefault(key, Cause(*key))
        cause.variants[case.name] += finding.count
        if finding.missing:
            cause.symbols[finding.missing] += finding.count
        if width := len(case.matrix):
            rows = {cell % width for cell in cells_below(len(case.verdicts), finding.cells)}
            cause.rows.update(frozenset(case.matrix[row].items()) for row in rows)
            ran = {cell % width for cell, letter in enumerate(case.verdicts) if letter != ABSENT}
            cause.offered.update(pair for row in ran for pair in case.matrix[row].items())
    return sorted(causes.values(), key=lambda cause: -len(cause.variants))
