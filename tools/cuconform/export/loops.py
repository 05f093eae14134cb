"""Folds the turns of a loop, which the log has one by one, back into a loop."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from cuconform.runner.events import Step

_LITERAL = re.compile(r'("(?:\\.|[^"\\])*"|(?<![\w.])-?(?:0x[0-9a-f]+|\d+)(?:u|ull)?\b)')
_COUNTERS = "ijklmn"
_FEWEST_TURNS = 3
_LONGEST_CYCLE = 16  # of turns that differ in more than their literals


class _Turn(NamedTuple):
    steps: list[Step]
    shape: list[list[str]]  # what lies between each step's literals
    literals: list[str]


def _turn(steps: list[Step]) -> _Turn:
    pieces = [_LITERAL.split(step.code) for step in steps]
    return _Turn(steps, [each[::2] for each in pieces], [x for each in pieces for x in each[1::2]])


def _by_turn(literals: Sequence[str], counter: str) -> str:
    """An expression for each turn's literal, of the same size as they are."""
    if len(set(literals)) == 1:
        return literals[0]
    count = len(literals)
    starts = (p for p in range(1, count // 2 + 1) if literals[p] == literals[0])
    period = next((p for p in starts if literals[p:] == literals[:-p]), count)
    index = counter if period == count else f"{counter} % {period}"
    table = ", ".join(literals[:period])
    if literals[0].startswith('"'):
        return f"std::array{{{table}}}[{index}]"
    values = [int(each.rstrip("ul"), 0) for each in literals[:period]]
    wide = literals[0].endswith("ull") or max(values) >> 32 or min(values) < -(2**31)
    kind = ("s" if min(values) < 0 else "u") + ("64" if wide else "32")
    first, step = values[0], values[1] - values[0]
    if values != list(range(first, first + step * period, step) if step else []):
        return f"std::array<{kind}, {period}>{{{table}}}[{index}]"
    # An inner loop keeps one form, so that the turns of the outer one stay alike.
    is_plain = (first, step, counter) == (0, 1, _COUNTERS[0])
    return f"{kind}({index})" if is_plain else f"{kind}({first} + {index} * {step})"


def _as_loop(turns: Sequence[_Turn], cycle: int, counter: str, line: int) -> Iterator[Step]:
    rounds = [turns[start : start + cycle] for start in range(0, len(turns), cycle)]
    columns = zip(*([x for turn in each for x in turn.literals] for each in rounds))
    yield Step(f"for (s64 {counter} = 0; {counter} < {len(rounds)}; ++{counter}) {{", line)
    for turn in rounds[0]:
        for step, (code, *rest) in zip(turn.steps, turn.shape):
            code += "".join(_by_turn(next(columns), counter) + piece for piece in rest)
            yield Step(code.replace("([] {", "([=] {").replace(", [] {", ", [=] {"), step.line)
    yield Step("}", line)


def _folded_by(turns: Sequence[_Turn], start: int, cycle: int) -> int:
    """How many turns from `start` on repeat the first `cycle`; 0 if too few do."""
    later = range(start + cycle, len(turns))
    more = sum(1 for _ in takewhile(lambda n: turns[n].shape == turns[n - cycle].shape, later))
    rounds = 1 + more // cycle
    return rounds * cycle if rounds >= _FEWEST_TURNS else 0


def _loop(turns: Sequence[_Turn], counter: str, line: int) -> Iterator[Step]:
    start = 0
    while start < len(turns):
        cycle = max(range(1, _LONGEST_CYCLE + 1), key=lambda c: _folded_by(turns, start, c))
        count = _folded_by(turns, start, cycle)
        if count:
            yield from _as_loop(turns[start : start + count], cycle, counter, line)
        else:
            count = 1
            yield from turns[start].steps
        start += count


def folded(steps: Iterator[Step], depth: int = 0) -> list[Step]:
    """Takes steps up to the end of the loop that they are in."""
    turns: list[list[Step]] = [[]]
    line = 0
    for step in takewhile(lambda step: step.code != "end", steps):
        if step.code == "turn":
            line = step.line
            turns.append([])
        else:
            turns[-1] += folded(steps, depth + 1) if step.code == "for" else [step]
    counter = _COUNTERS[depth - 1] if depth <= len(_COUNTERS) else f"i{depth}"
    return [*turns[0], *_loop([_turn(each) for each in turns[1:] if each], counter, line)]
