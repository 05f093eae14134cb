"""Words for a person about a diff, shared by the terminal and the reports."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from cuconform.console import display
from cuconform.console.display import Line
from cuconform.costs.verdict import BETTER, WORSE
from cuconform.record import FAILING, Finding, Record
from cuconform.record.axes import format_when
from cuconform.support.errors import one_line, plural
from cuconform.upgrade import costs
from cuconform.upgrade.changes import Change, Kind
from cuconform.upgrade.diff import Diff

VERDICT_STYLES = {0: "bold green", 1: "bold red", 2: "bold yellow"}
_STYLES = {
    Kind.REGRESSION: "red",
    Kind.LOST: "red",
    Kind.COST: "red",
    Kind.CHANGED: "yellow",
    Kind.OBSERVATION: "yellow",
    Kind.FIX: "green",
}
_MOST_CASES = 20
_MOST_CHANGES = 4
_MOST_NAMES = 8
_WIDTH = 200


class Verdict(NamedTuple):
    code: int  # as the command would exit
    headline: str
    detail: str

    def line(self) -> Line:
        return Line(f"{self.headline}. {self.detail}.", VERDICT_STYLES[self.code])


def driver_name(run: Record) -> str:
    """Short, such as `580.178.04` or `reference + libshim.so`."""
    driver = run.driver
    name = driver.version or PurePosixPath(driver.path).name
    if driver.reference and driver.path.endswith("/reference/libcuda.so.1"):
        name = "reference"
    return one_line(" + ".join([name, *(PurePosixPath(path).name for path in driver.preload)]))


def identify(run: Record) -> str:
    facts = [*display.versions(run.driver), run.gpu.name, run.driver.path]
    return f"{driver_name(run)} ({', '.join(filter(None, facts))})"


def some(names: list[str], *, verbose: bool) -> str:
    if verbose or len(names) <= _MOST_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[:_MOST_NAMES])} and {len(names) - _MOST_NAMES:,} more"


def transition(change: Change) -> str:
    name = f"{change.observation}: " if change.observation else ""
    return f"{name}{change.before} -> {change.after}" if change.before or change.after else ""


def extent(of: Change | Finding) -> str:
    return f"{format_when(of.when)} ({plural(of.count, 'variant')})" if of.count else ""


def remarks(change: Change) -> list[str]:
    said = [*filter(None, [change.mark, change.shift, "the case was edited too" * change.edited])]
    if change.reruns:
        word = "steady" if change.recurred == change.reruns else "intermittent"
        said.append(f"{word}: seen again in {change.recurred} of {plural(change.reruns, 'rerun')}")
    return said


def reason(finding: Finding) -> str:
    if finding.expected or finding.actual:
        return f"expected '{finding.expected}', got '{finding.actual}'"
    return (finding.message or finding.cause).partition("\n")[0]


def finding_lines(findings: list[Finding], *, verbose: bool, again: bool = False) -> list[Line]:
    """Every finding, however many: the one that was left out may be the one that matters."""
    lines = []
    for number, finding in enumerate(findings):
        why = reason(finding)
        lines.append(Line(why if verbose or not why[_WIDTH:] else why[:_WIDTH] + "..."))
        if findings[1:] and finding.count:
            lines.append(Line(f"  {finding.status} {extent(finding)}", "dim"))
        if again and finding.command and (verbose or number < _MOST_CHANGES):
            lines.append(Line(f"again: {finding.command}", "cyan"))
    return lines


def background_lines(paragraphs: list[str]) -> list[Line]:
    wrapped = (textwrap.wrap(text, 96, subsequent_indent="  ") for text in paragraphs)
    return [Line(text, "dim") for paragraph in wrapped for text in paragraph]


def indented(lines: Iterable[Line], depth: int) -> list[Line]:
    return [Line(" " * depth + line.text, line.style) for line in lines if line.text]


def headline(diff: Diff, *, strict: bool = False) -> str:
    code = diff.exit_code(strict=strict)
    if code != 1:
        return "No verdict" if code else "No regression" + " in what ran" * bool(diff.left_out)
    if diff.of_kind(Kind.REGRESSION):
        return "Regression"
    if diff.of_kind(Kind.LOST):
        return "Coverage was lost"
    if diff.of_kind(Kind.COST):
        return "Regression in cost"
    if diff.wrong_driver:
        return "Wrong driver"
    return "Failures changed" if diff.of_kind(Kind.CHANGED) else "Observations changed"


def tally(diff: Diff) -> str:
    counts = [
        f"{kind.heading.lower()}: {len(cases):,}"
        for kind in Kind
        if (cases := {change.case for change in diff.of_kind(kind)})
    ]
    if diff.surface:
        counts.append(f"changes to the surface: {sum(map(len, diff.surface.values())):,}")
    if not counts and not any(each.word in (BETTER, WORSE) for each in diff.costs):
        counts.append("no difference")
    if diff.costs:
        counts.append(costs.tally(diff.costs))
    if diff.failing_in_both:
        counts.append(f"failing in both: {len(diff.failing_in_both):,}")
    if diff.left_out:
        counts.append(f"left out: {len(diff.left_out):,}")
    return "; ".join([f"{plural(diff.compared, 'case')} compared", *counts])


def verdict_on(diff: Diff, *, strict: bool) -> Verdict:
    return Verdict(diff.exit_code(strict=strict), headline(diff, strict=strict), tally(diff))


def _change_lines(change: Change, verbose: bool) -> list[Line]:
    said = f"[{'; '.join(remarks(change))}]" if remarks(change) else ""
    text = " ".join(filter(None, (transition(change), extent(change), said)))
    lines = [Line(f"    {text}", _STYLES.get(change.kind, ""))] if text else []
    again = change.kind is Kind.REGRESSION
    return lines + indented(finding_lines(change.findings, verbose=verbose, again=again), 6)


def change_lines(diff: Diff, *, verbose: bool = False) -> list[Line]:
    lines = []
    for kind in Kind:
        cases = [(name, list(each)) for name, each in groupby(diff.of_kind(kind), lambda c: c.case)]
        lines += [Line(""), Line(kind.heading, "bold")] if cases else []
        for name, changes in cases if verbose else cases[:_MOST_CASES]:
            lines.append(Line(f"  {name}"))
            lines += indented(background_lines(changes[0].background), 4)
            shown = [
                change
                for number, change in enumerate(changes)
                if verbose or number < _MOST_CHANGES or change.after in FAILING
            ]
            for change in shown:
                lines += _change_lines(change, verbose)
            if more := len(changes) - len(shown):
                lines.append(Line(f"    and {plural(more, 'more change')}; see them with -v"))
        if not verbose and (more := len(cases[_MOST_CASES:])):
            lines.append(Line(f"  and {plural(more, 'more case')}; see them with -v"))
    return lines + costs.lines(diff.costs, verbose=verbose) + _surface_lines(diff, verbose)


def _surface_lines(diff: Diff, verbose: bool) -> list[Line]:
    lines = []
    for heading, names in diff.surface.items():
        shown = names if verbose else names[:_MOST_CASES]
        lines += [Line(f"  {heading}"), *(Line(f"    {name}") for name in shown)]
        if more := len(names) - len(shown):
            lines.append(Line(f"    and {more:,} more; see them with -v"))
    return display.section("The driver's surface", lines)


def caveat_lines(diff: Diff) -> list[Line]:
    return [
        *(Line(f"warning: {warning}", "yellow") for warning in diff.warnings),
        *(Line(f"not judged: {why}", "yellow") for why in diff.unjudged),
        *(Line(text, "yellow") for text in diff.advice),
        *([Line(f"wrong driver: {diff.wrong_driver}", "red")] if diff.wrong_driver else []),
    ]


def diff_lines(
    old: Record, new: Record, diff: Diff, more: Sequence[Line], *, strict: bool, verbose: bool
) -> list[Line]:
    lines = [Line(f"old  {identify(old)}"), Line(f"new  {identify(new)}")]
    if old.driver.reference and new.driver.reference:
        lines.append(Line(display.REFERENCE_NOTICE, "yellow"))
    lines += [*change_lines(diff, verbose=verbose), *more, Line("")]
    return [*lines, *caveat_lines(diff), verdict_on(diff, strict=strict).line()]
