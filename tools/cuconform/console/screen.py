"""A verdict as data, and as much of it as fits one screen. The page is drawn from the same data."""

from __future__ import annotations

import math
import re
import shutil
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cuconform.record.exits import GRAVEST_FIRST
from cuconform.support.errors import one_line, plural

ROWS = 40
VERBOSE = math.inf  # the rank of a line that only -v shows
STYLES = {0: "bold green", 1: "bold red", 2: "bold yellow"}  # for each exit code
_MOST_NAMED = 16  # of many verdicts


class Line(NamedTuple):
    text: str
    style: str = ""
    rank: float = 0  # the higher, the sooner it is left out. Equals in an item go together
    rows: int = 3  # that it may be wrapped to. A command has 0, and is never broken
    about: str = ""  # the case or the group, for the page's links


def below(lines: Iterable[Line], depth: int = 2, rank: float = 0) -> list[Line]:
    """Indented further, or less far, and left out that much sooner."""
    more, less = " " * depth, " " * -depth
    return [x._replace(text=more + x.text.removeprefix(less), rank=x.rank + rank) for x in lines]


class Part(NamedTuple):
    title: str
    lines: list[Line]  # one that is not indented begins an item; the most important come first
    weight: float = 1  # its claim on the rows
    tone: str = ""  # good, bad or open, for the page

    @property
    def items(self) -> list[list[Line]]:
        starts = [n for n, line in enumerate(self.lines) if not (n and line.text.startswith(" "))]
        return [self.lines[a:b] for a, b in zip(starts, [*starts[1:], len(self.lines)])]


class Screen(NamedTuple):
    code: int  # as the command would exit
    headline: str
    answer: Line
    parts: list[Part]
    tally: Line  # the last line, which counts all that there is


def _width() -> int:
    return max(shutil.get_terminal_size((100, ROWS)).columns, 80)


def height(lines: Iterable[Line]) -> int:
    return sum(max(math.ceil(len(one_line(line.text)) / _width()), 1) for line in lines)


def wrapped(line: Line) -> list[Line]:
    text = one_line(line.text[: 1000 * line.rows]).expandtabs()
    text = re.sub(r"\[.{,80}\]$", lambda remark: remark[0].replace(" ", "\0"), text)  # kept whole
    depth = " " * min(len(text) - len(text.lstrip()) + 2, 20)
    wrapper = textwrap.TextWrapper(_width(), "", depth, max_lines=line.rows, break_on_hyphens=False)
    rows = [row.replace("\0", " ") for row in wrapper.wrap(text)] if line.rows else [line.text]
    return [line._replace(text=row) for row in rows]


def _ranked(parts: Sequence[Part]) -> Iterator[tuple[int, int, Line]]:
    """Each line after its part's and item's numbers, with a rank that holds across them all."""
    for place, part in enumerate(parts):
        for number, item in enumerate(part.items):
            title = [Line(part.title, "bold", item[0].rank, rows=1)] * bool(part.title)
            for line in title * (not number) + below(item, 2 * len(title)):
                rank = (1 + number) * (1 + line.rank) / part.weight
                # No part goes without its first item while another has a second.
                yield place, number, line._replace(rank=rank if number or line.rank else place / 99)


def flat(parts: Sequence[Part]) -> list[Line]:
    return [line for _, _, line in _ranked(parts)]


def _fitted(parts: Sequence[Part], room: int) -> list[Line]:
    ranked, blocks = list(_ranked(parts)), defaultdict(list)
    for index, (place, number, line) in enumerate(ranked):
        blocks[line.rank, place, number].append(index)
    shown: dict[int, list[Line]] = {}
    counts: Counter[int] = Counter()  # of the items shown, by part
    full = set()  # the items of which something did not fit
    for (rank, place, number), block in sorted(blocks.items()):
        if rank < VERBOSE and number <= counts[place] and (place, number) not in full:
            rows = {index: wrapped(ranked[index][2]) for index in block}
            if (needed := sum(map(height, rows.values()))) < room:  # one is for the closing hint
                shown.update(rows)
                room, counts[place] = room - needed, max(counts[place], number + 1)
            else:
                full.add((place, number))
    totals = Counter(place for place, _ in {each[:2] for each in ranked})
    for place in (n for n in +counts if parts[n].title and counts[n] < totals[n]):
        title = next(shown[index] for index, each in enumerate(ranked) if each[0] == place)
        extent = f" (the first {counts[place]} of {totals[place]:,})"
        title[0] = title[0]._replace(text=title[0].text[: _width() - len(extent)] + extent)
    hidden = sum((totals - counts).values())
    more = f"{plural(hidden, 'more item')}, and " * bool(hidden)
    hint = Line(f"-v shows {more}every detail", "dim")
    return [row for n in sorted(shown) for row in shown[n]] + [hint] * (len(shown) < len(ranked))


def _one(screen: Screen, rows: int) -> list[Line]:
    first, last = wrapped(screen.answer), [screen.tally._replace(text=screen.tally.text[:400])]
    return [*first, *_fitted(screen.parts, rows - height(first + last)), *last]


def lines(screens: Sequence[Screen], *, verbose: bool, rows: int = ROWS) -> list[Line]:
    """The two gravest share the rows, and each of the others has one for its answer."""
    if verbose:
        return [x for s in screens for x in (Line(""), s.answer, *flat(s.parts), s.tally)][1:]
    order = sorted(range(len(screens)), key=lambda n: GRAVEST_FIRST.index(screens[n].code))
    full, named = order[:2], sorted(order[:_MOST_NAMED])
    more = [Line(f"and {plural(len(order) - len(named), 'more verdict')}, none graver; see -v")]
    shown: list[Line] = []
    share = (rows - 2 * bool(order[2:]) - len(named) + 1) // len(full)
    for n in named:
        brief = wrapped(screens[n].answer._replace(rows=1))
        shown += [Line("")] * bool(shown) + _one(screens[n], share) if n in full else brief
    return shown + more * (len(order) > len(named))
