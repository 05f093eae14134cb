"""Lays out the page's figures: variant grids, the stream-order table and byte maps."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from cuconform.record import (
    ABSENT,
    LETTER,
    STATUS_OF_LETTER,
    STATUSES,
    Arguments,
    Axes,
    CaseResult,
    Record,
    gravest,
)
from cuconform.record.axes import cells_mask

ORDER_CASE = "order/table.test"
_SMALL_GRID = 120
_BYTES_IN_ROW = 16
_MOST_BYTE_ROWS = 24
_GRAVITY = [LETTER[status] for status in STATUSES] + [ABSENT]


class Columns:
    """A matrix's rows as columns, sorted so that their headings nest."""

    def __init__(self, matrix: list[Axes]) -> None:
        names = dict.fromkeys(axis for axes in matrix for axis in axes)
        values = {x: list(dict.fromkeys(axes.get(x, "") for axes in matrix)) for x in names}
        self.axes = sorted(values, key=lambda axis: len(values[axis]))
        self.order = sorted(
            range(len(matrix)),
            key=lambda row: [values[axis].index(matrix[row].get(axis, "")) for axis in self.axes],
        )
        self.settings = [matrix[row] for row in self.order]
        self._places = {frozenset(axes.items()): n for n, axes in enumerate(self.settings)}

    def headings(self) -> list[tuple[str, list[tuple[str, int]]]]:
        """For each axis, its values with the number of columns that each spans."""
        rows = []
        for depth, axis in enumerate(self.axes, 1):
            paths = ([axes.get(name, "") for name in self.axes[:depth]] for axes in self.settings)
            rows.append((axis, [(path[-1], len(list(run))) for path, run in groupby(paths)]))
        return rows

    def strip(self, case: CaseResult) -> str:
        """The gravest verdict in each column; one letter for a case with other axes."""
        places = [self._places.get(frozenset(axes.items()), -1) for axes in case.matrix]
        if not case.itemized or -1 in places:
            return LETTER[case.status]
        letters = [ABSENT] * len(self.settings)
        for row, place in enumerate(places):
            column = {letters[place], *case.verdicts[row :: len(places)]}
            letters[place] = min(column, key=_GRAVITY.index)
        return "".join(letters)


def widest_columns(runs: Iterable[Record]) -> Columns:
    """The standard matrix, which is the widest among those with the commonest axes."""
    matrices = [case.matrix for run in runs for case in run.cases if case.matrix]
    uses = Counter(frozenset(matrix[0]) for matrix in matrices)
    return Columns(max(matrices, key=lambda x: (uses[frozenset(x[0])], len(x)), default=[]))


class VariantGrid(NamedTuple):
    columns: Columns
    axes: list[str]
    rows: list[tuple[list[str], str]]  # a program's values, and a letter for each column


def variant_grid(case: CaseResult) -> VariantGrid:
    columns, width = Columns(case.matrix), len(case.matrix)
    axes = list(dict.fromkeys(axis for program in case.programs for axis in program))
    rows = []
    for number, program in enumerate(case.programs):
        letters = "".join(case.verdicts[number * width + row] for row in columns.order)
        if letters.strip(ABSENT):
            rows.append(([program.get(axis, "") for axis in axes], letters))
    return VariantGrid(columns, axes, rows)


def uniform_axes(case: CaseResult) -> dict[str, list[str]]:
    """The values of each axis, for a case whose grid would be large and all of one colour."""
    if case.variants <= _SMALL_GRID or len(set(case.verdicts) - {ABSENT}) != 1:
        return {}
    pairs = dict.fromkeys(pair for axes, _ in case.each_variant() for pair in axes.items())
    return {axis: [value for name, value in pairs if name == axis] for axis in dict(pairs.keys())}


class OrderTable(NamedTuple):
    held: list[str]
    subjects: list[str]
    cells: dict[tuple[str, str], tuple[str, str]]  # what the driver did, and the status


def order_table(run: Record) -> OrderTable | None:
    case = next((case for case in run.cases if case.name == ORDER_CASE), None)
    if not case:
        return None
    size = len(case.verdicts)
    answers = [(a.value.rpartition(" ")[2], cells_mask(a.cells, size)) for a in case.answers]
    seen: dict[tuple[str, str], tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for cell, letter in enumerate(case.verdicts):
        axes = case.axes(cell)
        if letter != ABSENT and "held" in axes and "subject" in axes:
            subject = axes["subject"] + (", other thread" if axes.get("who") == "other" else "")
            words, statuses = seen[axes["held"], subject]
            words.update(word for word, cells in answers if cells >> cell & 1)
            statuses.add(STATUS_OF_LETTER[letter])
    if not seen:
        return None
    cells = {}
    for place, (words, statuses) in seen.items():
        status = gravest(statuses)
        cells[place] = (" or ".join(sorted(words)) or status, status)
    held, subjects = (list(dict.fromkeys(names)) for names in zip(*seen))
    return OrderTable(held, subjects, cells)


class ByteRow(NamedTuple):
    offset: int
    after_gap: bool
    fields: list[tuple[str, str, int]]  # name, style and width
    values: list[tuple[str, str]]  # hex and style


def byte_map(block: Arguments) -> list[ByteRow]:
    """A long block is cut down to the rows with wrong bytes and their neighbours."""
    size, wrong = len(block.bytes) // 2, set(block.wrong)
    starts = list(range(0, size, _BYTES_IN_ROW))
    if len(starts) > _MOST_BYTE_ROWS and wrong:
        near = {offset // _BYTES_IN_ROW + step for offset in wrong for step in (-1, 0, 1)}
        starts = [start for start in starts if start // _BYTES_IN_ROW in near]

    def owner(offset: int) -> tuple[str, str, int]:
        for number, field in enumerate(field for field in block.fields if not field.padding):
            if field.offset <= offset < field.offset + field.size:
                return field.name, ("even", "odd")[number % 2], number
        return "padding", "padding", -1

    rows: list[ByteRow] = []
    for start in starts[:_MOST_BYTE_ROWS]:
        owners = {n: owner(n) for n in range(start, min(start + _BYTES_IN_ROW, size))}
        fields = [
            (name, style, len(list(run))) for (name, style, _), run in groupby(owners.values())
        ]
        values = [
            (block.bytes[2 * n : 2 * n + 2], "wrong" if n in wrong else style)
            for n, (_, style, _) in owners.items()
        ]
        follows = rows[-1].offset + _BYTES_IN_ROW if rows else 0
        rows.append(ByteRow(start, start != follows, fields, values))
    return rows


def place(ratio: float) -> float:
    """In percent of a logarithmic scale from 1/32 to 32. What lies beyond it goes at its end."""
    return round(50 + 10 * math.log2(min(max(ratio, 1 / 32), 32)), 1)
