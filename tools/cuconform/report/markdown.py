"""Markdown for a ticket. Whatever a driver or a case wrote goes in code, where it stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from cuconform.console import display
from cuconform.console.exporting import export_command
from cuconform.record import FAILING, CaseResult, Record
from cuconform.report import uncalled
from cuconform.report.overview import Overview
from cuconform.support.errors import printable
from cuconform.upgrade import wording
from cuconform.upgrade.survey import Survey
from cuconform.upgrade.survey import lines as survey_lines

_MOST_IN_FULL = 8


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = " ".join(printable(text).split())
    padding = " " * ("`" in text)
    return text and f"{_fence(text, 1)}{padding}{text}{padding}{_fence(text, 1)}"


def _block(lines: Iterable[display.Line]) -> str:
    text = display.plain(lines).strip("\n")
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def _row(name: str, values: list[str]) -> str:
    cells = (_code(re.sub(r"(\\*)\|", r"\1\1\\|", value)) for value in values)
    return f"| {name} | {' | '.join(cells)} |"


def _results(run: Record) -> list[display.Line]:
    """The first failing cases in full, the findings of the others, and then the run's summary."""
    failed = [case for case in run.cases if case.failed]
    lines = []
    for number, case in enumerate(failed):
        lines += [display.Line(""), display.case_line(case)]
        if number < _MOST_IN_FULL:
            brief = replace(case, findings=case.failures, observations=[])
            lines += display.case_details(brief, run.rules)
        else:
            lines += wording.indented(wording.finding_lines(case.failures, verbose=False), 2)
    others = replace(run, cases=[case for case in run.cases if not case.failed])
    return [*lines, *display.report(others)]


def _exports(cases: Iterable[CaseResult]) -> list[str]:
    commands = (export_command(case.name, f) for case in cases for f in case.failures)
    lines = list(map(display.Line, dict.fromkeys(commands)))
    how = "Each command writes a C++ program that shows one failure, and needs only the driver."
    return ["## For the vendor", how, _block(lines)] if lines else []


def _uncalled(run: Record) -> list[str]:
    areas = [area for area in uncalled.by_area(run) if area.uncalled]
    rows = [f"| {area.name} | {len(area.uncalled)} of {area.functions} |" for area in areas]
    table = "\n".join(["| area | functions |", "|---|---|", *rows])
    return ["## Functions that no case called", table] if areas else []


def render_survey(survey: Survey) -> str:
    parts = [f"# cuconform: {survey.headline}", _block(survey_lines(survey, verbose=False))]
    parts += _exports(case for group in survey.groups for case in group.to_report)
    return "\n\n".join(parts) + "\n"


def render(overview: Overview) -> str:
    labels, own = overview.labels, overview.verdict()
    parts = [f"# cuconform: {own.headline}"]
    parts += [f"> {display.REFERENCE_NOTICE}"] if overview.on_reference else []
    if not overview.diffs:
        parts.append(_block(map(display.Line, [*own.detail.split("\n"), *overview.advice])))
    for title, diff, verdict in overview.comparisons():
        parts += [f"## {_code(title)}: {verdict.headline}", f"{verdict.detail}."]
        if lines := wording.caveat_lines(diff) + wording.change_lines(diff):
            parts.append(_block(lines))
    parts += ["## Your program", _block(marked)] if (marked := overview.relevance()) else []
    table = [_row("", labels), "|---" * (len(labels) + 1) + "|"]
    parts += ["## Runs", "\n".join(table + [_row(*fact) for fact in overview.facts()])]
    for label, run in zip(labels, overview.runs):
        if any(case.status != "pass" or case.unexpected_pass for case in run.cases):
            parts += [f"## Results of {_code(label)}", _block(_results(run))]
    judged = overview.runs[1:] or overview.runs
    parts += _exports(case for run in judged for case in run.cases if case.status in FAILING)
    parts += _uncalled(overview.runs[-1])
    return "\n\n".join(parts) + "\n"
