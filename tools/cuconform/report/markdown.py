"""Markdown for a ticket. Whatever a driver or a case wrote goes in code, where it stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable

from cuconform.console import display, screen
from cuconform.record import Record
from cuconform.report import uncalled
from cuconform.report.overview import Overview
from cuconform.support.errors import printable
from cuconform.upgrade.survey import Survey, screen_of

_MOST_ROWS = 400


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = " ".join(printable(text).split())
    padding = " " * ("`" in text)
    return text and f"{_fence(text, 1)}{padding}{text}{padding}{_fence(text, 1)}"


def _block(lines: Iterable[screen.Line]) -> str:
    text = display.plain(lines).strip("\n")
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def _row(name: str, values: list[str]) -> str:
    cells = (_code(re.sub(r"(\\*)\|", r"\1\1\\|", value)) for value in values)
    return f"| {name} | {' | '.join(cells)} |"


def _opening(screens: list[screen.Screen]) -> list[str]:
    """What the terminal shows, and then as much more as a ticket takes."""
    first, more = (screen.lines(screens, verbose=False, rows=n) for n in (screen.ROWS, _MOST_ROWS))
    return [_block(first), *["## In more detail", _block(more)] * (more != first)]


def _uncalled(run: Record) -> list[str]:
    areas = [area for area in uncalled.by_area(run) if area.uncalled]
    rows = [f"| {area.name} | {len(area.uncalled)} of {area.functions} |" for area in areas]
    table = "\n".join(["| area | functions |", "|---|---|", *rows])
    return ["## Functions that no case called", table] if areas else []


def render_survey(survey: Survey) -> str:
    return "\n\n".join([f"# cuconform: {survey.headline}", *_opening([screen_of(survey)])]) + "\n"


def render(overview: Overview) -> str:
    labels, parts = overview.labels, [f"# cuconform: {overview.verdict().headline}"]
    parts += _opening(overview.screens)
    table = [_row("", labels), "|---" * (len(labels) + 1) + "|"]
    parts += ["## Runs", "\n".join(table + [_row(*fact) for fact in overview.facts()])]
    parts += _uncalled(overview.runs[-1])
    return "\n\n".join(parts) + "\n"
