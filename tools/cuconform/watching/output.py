"""What a program prints on one driver and not on another, apart from what varies by itself.

A line's form is its words without its values. Lines of one form make a table, whose cells are
compared wherever all runs on the old driver agree.
"""

from __future__ import annotations

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

Form = tuple[str, ...]
_VALUE = "#"
_NUMBER = r"(?:(?<![\w.])-)?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|nan|inf)"
_UUID = r"\w{8}(?:-\w{4}){3}-\w{12}"
_TOKEN = re.compile(
    rf"{_UUID}|\d+(?:\.\d+){{2,}}|{_NUMBER}(?=(?:[mnuµ]?s|[kmg]i?b)?\b)|\w+|\S", re.I
)
_IS_VALUE = re.compile(r"\d|^-?(nan|inf)$", re.I)
# Straight after a number, unless it names the next one, or at the end of the name before it.
_UNIT = r"[mnuµ]?s|secs?|(milli|micro|nano)?seconds|[kmgt]i?b|[gt]flops|\w+ ?/ ?s(ec)?"
_AFTER = re.compile(rf"([kmgt]i?b\b|({_UNIT})\b(?! #))(?! [:=])", re.I)
_TIMES = "time|elapsed|took|dt|wall|runtime|duration|latency|throughput"
_BEFORE = re.compile(rf"([_(\[] ?({_UNIT})|(\b|_)({_TIMES}))[ )\]:=]*$", re.I)
_MOST_UNSTEADY = 200  # forms that are tried against each other
_FAR = 100  # times the spread of a varying number
_BLOWN_UP = 1e6  # times the largest of a column that varies wildly
_PRECISE = re.compile(r"[1-9](\.?\d){4}")  # no clock gives five digits twice
_MEMORY = re.compile(r"(\b|_)[kmgt]i?b\b", re.I)


class Row(NamedTuple):
    number: int
    text: str
    tokens: list[str]


Table = dict[Form, list[Row]]


class Difference(NamedTuple):
    line: int
    old: str  # empty for a line that only one has
    new: str


class Measurement(NamedTuple):
    """A time, a rate or an amount of memory that the program reports."""

    name: str
    old: list[float]  # one for each run
    new: list[float]


def _number(token: str) -> float:
    with suppress(ValueError):
        return float(token)
    return math.nan


@functools.lru_cache(maxsize=16)
def _rows(text: str) -> list[tuple[Form, Row]]:
    rows = (Row(n, line, _TOKEN.findall(line)) for n, line in enumerate(text.splitlines(), 1))
    return [
        (tuple(_VALUE if _IS_VALUE.search(token) else token for token in row.tokens), row)
        for row in rows
        if row.tokens
    ]


def _is_measurement(form: Form, column: int) -> bool:
    before, after = (
        " ".join(form[max(0, column - 4) : column]),
        " ".join(form[column + 1 : column + 5]),
    )
    return bool(_AFTER.match(after) or _BEFORE.search(before))


def _is_result(form: Form, column: int, cells: list[set[str]]) -> bool:
    """Even one with a unit is a result if it is as steady as a simulated time or speed."""
    is_memory = _MEMORY.search(" ".join(form[max(0, column - 3) : column + 2]))
    is_steady = all(len(cell) == 1 for cell in cells)
    is_exact = is_steady and any("." in min(cell) and _PRECISE.search(min(cell)) for cell in cells)
    return not _is_measurement(form, column) or (is_exact and not is_memory)


def _fits(template: Form, form: Form) -> bool:
    return len(template) == len(form) and all(a in (b, _VALUE) for a, b in zip(template, form))


def _templates(runs: Sequence[set[Form]]) -> list[Form]:
    """For lines with a word that changes, such as the name of a temporary file."""
    steady = set.intersection(*runs)
    first, *others = (sorted(run - steady)[:_MOST_UNSTEADY] for run in runs)
    found = set()
    for form in first:
        alike = (each for run in others for each in run if len(each) == len(form) and each != form)
        merged = (tuple(a if a == b else _VALUE for a, b in zip(form, each)) for each in alike)
        best = min(merged, key=lambda each: each.count(_VALUE), default=())
        if best and best.count(_VALUE) - form.count(_VALUE) <= (len(form) + 1) // 2:
            found.add(best)
    return sorted(found)


class _Noise:
    """How a column varies by itself. In such a column, two runs may also agree by chance."""

    def __init__(self, cells: list[set[str]], *, is_named: bool) -> None:
        varying = [list(map(_number, cell)) for cell in cells if len(cell) > 1]
        spans = [(min(each), max(each)) for each in varying if all(map(math.isfinite, each))]
        self._spread = max((most - least for least, most in spans), default=0)
        self._is_wild = len(spans) < len(varying) or any(b - a > abs(b) / 100 for a, b in spans)
        # Lines that are bare numbers may be about different things.
        sizes = [abs(number) for span in spans for number in span]
        self._most = _BLOWN_UP * max([1, *sizes]) if len(spans) == len(varying) else math.inf
        self._near = None if is_named else (min(sizes, default=1) / 2, 2 * max(sizes, default=0))

    def allows(self, cell: set[str], token: str) -> bool:
        old, new = _number(min(cell)), _number(token)
        if token in cell or (math.isfinite(old) and re.fullmatch("-?(nan|inf)", token, re.I)):
            return token in cell
        if len(cell) == 1 and self._near and not self._near[0] <= abs(old) <= self._near[1]:
            return False
        bound = max(_FAR * self._spread, abs(old) / 4) if len(cell) > 1 else 10 * self._spread
        if "." in token and abs(new) > self._most:  # a whole number may be a random id
            return False
        return self._is_wild or (bound > 0 and abs(new - old) <= bound)


class Baseline:
    """The output of two or more runs on the old driver."""

    def __init__(self, texts: Sequence[str]) -> None:
        rows = [_rows(text) for text in texts]
        forms = [{form for form, _ in run} for run in rows]
        self._steady = set.intersection(*forms)
        # A random name may have no digit for once.
        with_values = sorted(form for form in self._steady if _VALUE in form)[:_MOST_UNSTEADY]
        self._templates = _templates(forms) + with_values
        self._runs = [self._table(run) for run in rows]
        common = set(self._runs[0]).intersection(*self._runs)
        self._has_free_text = all(set(run) - common for run in self._runs)
        if self._has_free_text:  # whose short lines fit one template by chance
            common = {f for f in common if f in self._steady or sum(map(str.isalpha, f)) > 1}
        self._counted = {form for form in common if len({len(r[form]) for r in self._runs}) == 1}
        self._common = common
        self.lines = len(rows[0])

    def _table(self, rows: Sequence[tuple[Form, Row]]) -> Table:
        table = defaultdict(list)
        for form, row in rows:
            fitting = (each for each in self._templates if _fits(each, form))
            table[form if form in self._steady else next(fitting, form)].append(row)
        return dict(table)

    @property
    def steady_lines(self) -> int:
        runs = (zip(*(run[form] for run in self._runs)) for form in self._counted)
        return sum(len({row.text for row in rows}) == 1 for each in runs for rows in each)

    def _order(self, table: Table) -> list[tuple[int, Form, str]]:
        return sorted((row.number, form, row.text) for form in self._counted for row in table[form])

    def _cells(
        self, form: Form, new: list[Row], same: set[tuple[str, str]]
    ) -> Iterator[Difference]:
        old = [run[form] for run in self._runs]
        columns = [n for n, token in enumerate(form) if token == _VALUE]

        def steady_cells(runs: list[list[Row]]) -> int:
            plain = [n for n in columns if not _is_measurement(form, n)]
            return sum(len({r.tokens[n] for r in rows}) == 1 for rows in zip(*runs) for n in plain)

        # Threads and processes print in any order.
        *in_order, ordered = (sorted(rows, key=lambda row: row.tokens) for rows in (*old, new))
        if steady_cells(in_order) > steady_cells(old):
            old, new = in_order, ordered
        for column in columns:
            cells = [{row.tokens[column] for row in rows} for rows in zip(*old)]
            noise = _Noise(cells, is_named=any(map(str.isidentifier, form)))
            is_result = _is_result(form, column, cells)
            for cell, was, row in zip(cells, old[0], new):
                now = row.tokens[column]
                if not is_result and "nan" not in now.lower():
                    continue
                if (was.tokens[column], now) not in same and not noise.allows(cell, now):
                    yield Difference(row.number, was.text, row.text)

    def differences(self, text: str, same: set[tuple[str, str]]) -> list[Difference]:
        """`same` has pairs of values that are meant to differ, such as the drivers' versions."""
        new, found = self._table(_rows(text)), []
        for form, rows in new.items():
            if not self._has_free_text and not any(form in run for run in self._runs):
                found.append(Difference(rows[0].number, "", rows[0].text))
        for form in self._common:
            old, rows = self._runs[0][form], new.get(form, [])
            if not rows or (form in self._counted and len(rows) < len(old)):
                found.append(Difference(old[len(rows)].number, old[len(rows)].text, ""))
            elif form in self._counted and len(rows) > len(old):
                found.append(Difference(rows[len(old)].number, "", rows[len(old)].text))
            if form in self._counted:
                found += self._cells(form, rows, same)
        orders = [self._order(run) for run in self._runs]
        if not found and len({tuple(form for _, form, _ in order) for order in orders}) == 1:
            pairs = zip(orders[0], self._order(new))
            found = [Difference(b[0], a[2], b[2]) for a, b in pairs if a[1] != b[1]]
        return _paired(found)

    def measurements(self, texts: Sequence[str]) -> Iterator[Measurement]:
        """Of several lines with one form, each run's median counts."""
        new = [self._table(_rows(text)) for text in texts]
        for form in self._runs[0]:
            for column in range(len(form) if all(form in run for run in self._runs + new) else 0):
                if form[column] == _VALUE and _is_measurement(form, column):
                    each = (
                        sorted(_number(r.tokens[column]) for r in run[form])
                        for run in self._runs + new
                    )
                    middles = [numbers[len(numbers) // 2] for numbers in each]
                    name = " ".join(form[max(0, column - 3) : column + 2]).strip(" #:=,")
                    if all(map(math.isfinite, middles)):
                        yield Measurement(name, middles[: -len(new)], middles[-len(new) :])


def _paired(found: list[Difference]) -> list[Difference]:
    """A line that went and one that came in its place are one difference."""
    by_line: dict[int, Difference] = {}
    for each in sorted(found):
        other = by_line.get(each.line, each)
        by_line[each.line] = Difference(each.line, each.old or other.old, other.new or each.new)
    return list(by_line.values())
