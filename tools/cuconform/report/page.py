"""The HTML report: one file that loads nothing, and needs its script only to filter."""

from __future__ import annotations

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

import jinja2
from markupsafe import Markup

from cuconform.console import display
from cuconform.record import ABSENT, FAILING, CaseResult, area_of, axes
from cuconform.report import figures, uncalled
from cuconform.report.overview import Overview
from cuconform.support.errors import plural, printable
from cuconform.upgrade import costs

T = TypeVar("T")
_TEMPLATES = Path(__file__).with_name("templates")


class Row(NamedTuple):
    """One case across the runs."""

    name: str
    anchor: str
    results: list[CaseResult | None]
    outcomes: list[tuple[str, CaseResult]]  # each distinct result, with the runs that had it
    tags: list[str]  # for the filter


def _distinct(labelled: Iterable[tuple[str, object, T]]) -> list[tuple[str, T]]:
    """Runs that agree, by the middle value, share one figure."""
    groups: dict[str, tuple[list[str], T]] = {}
    for label, key, item in labelled:
        groups.setdefault(repr(key), ([], item))[0].append(label)
    return [(", ".join(labels), item) for labels, item in groups.values()]


def _outcome(case: CaseResult) -> object:
    causes = [(finding.cause, finding.actual) for finding in case.findings]
    known = (case.expected_failure, case.unexpected_pass)
    return case.hash, case.status, case.verdicts, causes, case.observations, known


def _rows(overview: Overview) -> list[Row]:
    by_name = [{case.name: case for case in run.cases} for run in overview.runs]
    changed = {change.case for diff in overview.diffs for change in diff.changes}
    names = sorted({name for cases in by_name for name in cases}, key=lambda n: (area_of(n), n))
    rows, labels = [], overview.labels
    for number, name in enumerate(names):
        results = [cases.get(name) for cases in by_name]
        present = [(label, case) for label, case in zip(labels, results) if case]
        tags = {"failing" if case.status in FAILING else case.status for _, case in present}
        tags |= {"changed"} if name in changed else set()
        tags |= {"observed" for _, case in present if case.observations}
        outcomes = _distinct((label, _outcome(case), case) for label, case in present)
        rows.append(Row(name, f"case-{number}", results, outcomes, sorted(tags)))
    return rows


def _cells(letters: str, tag: str) -> Markup:
    """A template's loop is too slow for 40,000 of these. The letters were checked on reading."""
    cell = {
        letter: Markup("<{0} class={1}></{0}>").format(tag, letter.replace(ABSENT, "n"))
        for letter in set(letters)
    }
    return Markup("".join(cell[letter] for letter in letters))


def fill(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        axes=axes,
        figures=figures,
        costs=costs,
        plural=plural,
        cells=_cells,
        display=display,
    )
    return environment.get_template(template).render(values)


def render(overview: Overview) -> str:
    script = (_TEMPLATES / "page.js").read_text("utf-8")
    rows, areas = _rows(overview), defaultdict(list)
    for row in rows:
        areas[area_of(row.name)].append(row)
    tables = zip(overview.labels, map(figures.order_table, overview.runs))
    return fill(
        "page.html",
        overview=overview,
        verdict=overview.verdict(),
        answers=[each.answer for each in overview.screens],
        labels=overview.labels,
        areas=areas,
        rows=rows,
        anchors={row.name: row.anchor for row in rows},
        rules={name: rule for run in overview.runs for name, rule in run.rules.items()},
        columns=figures.widest_columns(overview.runs),
        order_tables=_distinct((label, table, table) for label, table in tables if table),
        functions=uncalled.by_area(overview.runs[-1]),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
