"""Words for a person about a driver, a finding and a change."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from cuconform.console import commands, display
from cuconform.console.screen import Line, below
from cuconform.costs.verdict import BETTER, WORSE
from cuconform.record import Finding, Record
from cuconform.record.axes import format_when
from cuconform.support.errors import one_line, plural
from cuconform.upgrade.changes import Change, Kind
from cuconform.upgrade.diff import Diff

_RESULT = re.compile(r"(?:(cu\w+): )?([A-Z][A-Z_]+)")


def driver_name(run: Record) -> str:
    """Short, such as `580.178.04` or `reference + libshim.so`."""
    driver = run.driver
    name = driver.version or PurePosixPath(driver.path).name
    if driver.reference and driver.path.endswith("/reference/libcuda.so.1"):
        name = "reference"
    return one_line(" + ".join([name, *(PurePosixPath(path).name for path in driver.preload)]))


def transition(change: Change) -> str:
    name = f"{change.observation}: " if change.observation else ""
    return f"{name}{change.before} -> {change.after}" if change.before or change.after else ""


def extent(of: Change | Finding) -> str:
    return f"{format_when(of.when)} ({plural(of.count, 'variant')})" if of.count else ""


def meaning(change: Change) -> str:
    """Of a changed observation, which is mostly what a call returns."""
    old, new = _RESULT.fullmatch(change.before), _RESULT.fullmatch(change.after)
    if not (old and new):
        return f"{change.observation} is now '{change.after}', and was '{change.before}'"
    call = new[1] or "the call"
    if new[2] == "SUCCESS":
        return f"{call} now succeeds, and was refused with {old[2]}"
    was = "used to succeed" if old[2] == "SUCCESS" else f"was with {old[2]}"
    return f"{call} is now refused with {new[2]}, and {was}"


def _reasons(finding: Finding) -> list[str]:
    """Each wrong line, and what ended the variant."""
    said = [
        f"expected '{expected}', got '{actual}'"
        if expected and actual
        else f"'{expected or actual}' is {'missing' if expected else 'a line too many'}"
        for expected, actual in display.wrong_lines(finding)
    ]
    ending = (finding.message or finding.cause).partition("\n")[0]
    return [ending] * (not (finding.expected or finding.actual)) + said


def reason(finding: Finding) -> str:
    return "; ".join(_reasons(finding))


def _finding_lines(change: Change) -> list[Line]:
    lines, findings = [], change.findings
    for number, finding in enumerate(findings):
        own = [Line(text, rank=n / 20, rows=4) for n, text in enumerate(_reasons(finding))]
        if findings[1:] and finding.count:
            own.append(Line(f"  {finding.status} {extent(finding)}", "dim", 2))
        own += commands.lines(change.case, finding, 5 + 8 * number, known=bool(change.defects))
        lines += below(own, 0, number / 5)
    return lines


def change_lines(changes: Sequence[Change]) -> list[Line]:
    """For those of one case."""
    lines = []
    for number, change in enumerate(changes):
        said = [change.shift, f"known: {change.known}" * bool(change.known and not change.defects)]
        said += ["the case was edited too"] * change.edited
        if change.reruns:
            word = "steady" if change.recurred == change.reruns else "intermittent"
            said += [f"{word}: seen again in {change.recurred} of {plural(change.reruns, 'rerun')}"]
        remarks = f"[{'; '.join(filter(None, said))}]" * any(said)
        own = [Line(" ".join(filter(None, (transition(change), extent(change), remarks))))]
        own += _finding_lines(change)
        lines += below(own, 0, number / 4)
    return lines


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


def summary(diff: Diff, *, strict: bool) -> str:
    counts = [
        f"{kind.heading.lower()}: {len(subjects):,}"
        for kind in Kind
        if (subjects := {change.subject for change in diff.of_kind(kind)})
    ]
    if diff.surface:
        counts.append(f"changes to the surface: {sum(map(len, diff.surface.values())):,}")
    if not counts:
        moved = any(each.word in (BETTER, WORSE) for each in diff.costs)
        counts.append("only costs differ" if moved else "no difference")
    if diff.failing_in_both:
        counts.append(f"failing in both: {len(diff.failing_in_both):,}")
    if diff.left_out:
        counts.append(f"left out: {len(diff.left_out):,}")
    compared = f"{plural(diff.compared, 'case')} compared"
    return f"{headline(diff, strict=strict)}. {'; '.join([compared, *counts])}."


def caveat_lines(diff: Diff) -> list[Line]:
    return [
        *([Line(f"wrong driver: {diff.wrong_driver}", "red")] if diff.wrong_driver else []),
        *(Line(f"not judged: {why}", "yellow") for why in diff.unjudged),
        *(Line(f"warning: {warning}", "yellow") for warning in diff.warnings),
    ]
