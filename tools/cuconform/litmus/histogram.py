"""Shows what a litmus test's case observed."""

from __future__ import annotations

from typing import NamedTuple

from cuconform.console.display import STYLES
from cuconform.console.screen import Line
from cuconform.litmus.case import HISTOGRAM, TWIN
from cuconform.litmus.model import ALLOWED, ALWAYS, Litmus
from cuconform.record import CaseResult
from cuconform.support.errors import plural


class Row(NamedTuple):
    outcome: str
    times: int
    sought: bool


class Histogram(NamedTuple):
    instances: int
    seconds: float
    rows: list[Row]
    sought: int


def _observed(result: CaseResult, name: str) -> str:
    return next((o.values[0].value for o in result.observations if o.name == name), "")


def histogram_of(result: CaseResult) -> Histogram | None:
    heading, *entries = _observed(result, HISTOGRAM).split("; ")
    if not heading:
        return None
    rows = []
    for entry in entries:
        outcome, _, count = entry.rpartition(": ")
        rows.append(Row(outcome, int(count.split()[0]), count.endswith(" sought")))
    instances, _, _, seconds, _ = heading.split()
    return Histogram(int(instances), float(seconds), rows, sum(r.times for r in rows if r.sought))


def describe(test: Litmus, result: CaseResult) -> list[Line]:
    lines = [
        Line(""),
        Line(f"{result.status.upper()} {test.path}", STYLES[result.status]),
        Line(f"  {test.verdict}: {test.formula}"),
    ]
    if not (histogram := histogram_of(result)):
        return lines
    note, style = ("formula holds", "bold") if test.verdict == ALLOWED else ("forbidden", "red")
    width = max(len(row.outcome) for row in histogram.rows)
    for row in histogram.rows:
        text = f"  {row.times:>15,}  {row.outcome:<{width}}"
        lines.append(Line(f"{text}  <- {note}", style) if row.sought else Line(text.rstrip()))
    seconds = max(histogram.seconds, 1e-6)
    pace = f"{histogram.instances / seconds:,.0f} a second"
    lines.append(Line(f"  {plural(histogram.instances, 'instance')} in {seconds:.3f} s, {pace}"))
    seen = f"{plural(histogram.sought, 'time')}, {histogram.sought / seconds:,.0f} a second"
    subject = "an exception was" if test.verdict == ALWAYS else "the outcome was"
    lines.append(Line(f"  {subject} " + (f"seen {seen}" if histogram.sought else "not seen")))
    if twin := _observed(result, TWIN):
        lines.append(Line(f"  weakened {twin}"))
    return lines
