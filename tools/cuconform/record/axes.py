"""Naming a set of variants by the fewest axis values. A set is an integer with a bit per cell."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator

from cuconform.record.model import Axes, Clause

# A set that needs more clauses than this follows no pattern worth reading.
MOST_CLAUSES = 8


def mask_of(cells: Iterable[int]) -> int:
    mask = 0
    for cell in cells:
        mask |= 1 << cell
    return mask


def format_cells(mask: int) -> str:
    """`0-5,12`"""
    spans = (run.span() for run in re.finditer("1+", f"{mask:b}"[::-1]))
    return ",".join(str(a) if b == a + 1 else f"{a}-{b - 1}" for a, b in spans)


def parse_cells(text: str) -> Iterator[int]:
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", text):
        yield from range(int(first), int(last or first) + 1)


def cells_mask(text: str, size: int) -> int:
    """The inverse of `format_cells`. Cells from `size` on, as a damaged record has, are dropped."""
    mask = 0
    for first, last in re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", text):
        start, end = min(int(first), size), min(int(last or first) + 1, size)
        mask |= max((1 << end) - (1 << start), 0)
    return mask


def cells_below(size: int, text: str) -> list[int]:
    return [cell for cell, bit in enumerate(f"{cells_mask(text, size):b}"[::-1]) if bit == "1"]


def format_axes(axes: Axes) -> str:
    return " ".join(f"{axis}={value}" for axis, value in axes.items())


def format_when(when: list[Clause]) -> str:
    """Completes "fails …"."""
    if not when:
        return "with no pattern in the axes"
    if when == [{}]:
        return "in every variant"
    return "when " + ", or ".join(
        " and ".join(f"{axis}={'|'.join(values)}" for axis, values in clause.items())
        for clause in when
    )


class Grid:
    """The cells of programs x matrix, indexed by axis value."""

    def __init__(self, programs: list[Axes], matrix: list[Axes]) -> None:
        width = len(matrix)
        self._all = (1 << width * len(programs)) - 1
        self._masks: dict[str, dict[str, int]] = {}
        first_column = mask_of(range(0, width * len(programs), width))
        for column, axes in enumerate(matrix):
            self._add(axes, first_column << column)
        for row, axes in enumerate(programs):
            self._add(axes, ((1 << width) - 1) << row * width)

    def _add(self, axes: Axes, cells: int) -> None:
        for axis, value in axes.items():
            masks = self._masks.setdefault(axis, {})
            masks[value] = masks.get(value, 0) | cells

    def cells(self, clause: Clause) -> int:
        cells = self._all
        for axis, values in clause.items():
            cells &= sum(self._masks.get(axis, {}).get(value, 0) for value in values)
        return cells

    def _smallest(self, inside: int, outside: int) -> Clause | None:
        """The shortest single clause that holds for all of `inside` and none of `outside`."""
        box = {
            axis: [value for value, cells in masks.items() if cells & inside]
            for axis, masks in self._masks.items()
        }
        spans = {axis: self.cells({axis: values}) for axis, values in box.items()}
        useful = [axis for axis in box if not inside & ~spans[axis] and outside & ~spans[axis]]
        if self.cells({axis: box[axis] for axis in useful}) & outside:
            return None
        choices = (
            {axis: box[axis] for axis in chosen}
            for size in range(len(useful) + 1)
            for chosen in itertools.combinations(useful, size)
        )
        return min(
            (clause for clause in choices if not self.cells(clause) & outside),
            key=lambda clause: sum(map(len, clause.values())),
        )

    def describe(self, inside: int, outside: int) -> list[Clause]:
        """Clauses that cover `inside` and miss `outside`; other cells may go either way.

        Empty when no short description exists.
        """
        if (single := self._smallest(inside, outside)) is not None:
            return [single]
        clauses: list[Clause] = []
        left = inside
        while left:
            clause = self._smallest(left & -left, outside)
            if clause is None or len(clauses) == MOST_CLAUSES:
                return []
            for axis in clause:
                for value in self._masks[axis]:
                    more = self.cells({**clause, axis: [value]})
                    if value not in clause[axis] and more & left and not more & outside:
                        clause[axis].append(value)
            clauses.append(clause)
            left &= ~self.cells(clause)
        return clauses
