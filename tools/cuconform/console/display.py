"""Words for a person about a run, drawn from its record alone."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cuconform.cases import known
from cuconform.console.exporting import export_command
from cuconform.diagnosis import leads, listing
from cuconform.judging import accepted
from cuconform.options import program_name
from cuconform.record import (
    FAILING,
    Arguments,
    CaseResult,
    Driver,
    Finding,
    Gpu,
    Record,
    Rule,
    api_version,
)
from cuconform.record.axes import format_axes, format_when
from cuconform.support.errors import one_line, plural

REFERENCE_NOTICE = "This is the CPU reference driver: the results are no statement about any GPU."
STYLES = {
    "pass": "green",
    "fail": "bold red",
    "crash": "bold red",
    "timeout": "bold red",
    "inconclusive": "yellow",
    "unsupported": "dim",
}
_VERBS = {"fail": "fails", "crash": "crashes", "timeout": "times out"}
_WIDTH = 160
_MOST_FINDINGS = 3
_MOST_CASES = 8
_MOST_CAUSE_LINES = 20


class Line(NamedTuple):
    text: str
    style: str = ""


def plain(lines: Iterable[Line]) -> str:
    """With no style, and with no text that forges a line of its own."""
    return "\n".join(one_line(line.text) for line in lines)


def section(title: str, body: Iterable[Line]) -> list[Line]:
    """Nothing, if the body is empty."""
    lines = list(body)
    return [Line(""), Line(title, "bold"), *lines] if lines else []


def _indented(text: str, depth: int, style: str = "") -> list[Line]:
    return [Line(" " * depth + part, style) for part in text.splitlines()]


def versions(driver: Driver) -> list[str]:
    return [
        f"CUDA {api_version(driver.api_version)}" if driver.api_version else "",
        f"kernel module {driver.kernel_version}" if driver.kernel_version else "",
        f"compiling with ptxas {driver.ptxas}" if driver.ptxas else "",
    ]


def heading(driver: Driver, gpu: Gpu) -> list[Line]:
    told = ", ".join(filter(None, [driver.version, *versions(driver)]))
    lines = [Line(REFERENCE_NOTICE, "yellow")] if driver.reference else []
    lines.append(Line(f"driver  {driver.path}" + (f" ({told})" if told else "")))
    lines += [Line(f"preload {library}") for library in driver.preload]
    lines += [Line(f"warning {cause} at start-up", "yellow") for cause in driver.died]
    if gpu.name:
        mode = "" if gpu.compute_mode == "default" else gpu.compute_mode
        facts = [f"sm_{gpu.sm}", gpu.uuid, "MIG" * gpu.mig, "MPS" * gpu.mps, mode]
        lines.append(Line(f"device  {gpu.name} ({', '.join(filter(None, facts))})"))
    return lines


def _side_by_side(expected: str, actual: str) -> list[Line]:
    """Long lines are cut around their first difference."""
    same = next((i for i, (a, b) in enumerate(zip(expected, actual)) if a != b), 0)
    start = same - 40 if max(len(expected), len(actual)) > _WIDTH and same > 60 else 0

    def window(text: str) -> str:
        end = start + _WIDTH
        return ("..." if start else "") + text[start:end] + ("..." if text[end:] else "")

    return [
        Line(f"    expected  {window(expected) if expected else '(no such line)'}", "green"),
        Line(f"    actual    {window(actual) if actual else '(the transcript ends)'}", "red"),
    ]


def _finding(case: CaseResult, finding: Finding) -> list[Line]:
    verb = _VERBS.get(finding.status, finding.status)
    extent = f"{finding.count} of {plural(case.variants, 'variant')}"
    if finding.not_run:
        extent += f", {finding.not_run} not run"
    lines = [Line(f"  {verb} {format_when(finding.when)} ({extent})")] if finding.count else []
    if finding.count > 1 and finding.example and finding.status in FAILING:
        lines.append(Line(f"    first in  {format_axes(finding.example)}", "dim"))
    where = f"line {finding.line}: " if finding.line else ""
    lines += _indented(where + (finding.message or finding.cause), 4)
    if finding.expected or finding.actual:
        lines += _side_by_side(finding.expected, finding.actual)
    elif finding.transcript and (case.mistake or not (finding.line or finding.call)):
        lines += _indented("\n".join(line[:_WIDTH] for line in finding.transcript[-20:]), 6, "dim")
    if finding.command:
        lines.append(Line(f"    again     {finding.command}", "cyan"))
    return lines


def case_line(case: CaseResult) -> Line:
    status = "XFAIL" if case.expected_failure else case.status.upper()
    return Line(f"{status} {case.name}", "dim" if case.expected_failure else STYLES[case.status])


def case_details(case: CaseResult, rules: Mapping[str, Rule], *, full: bool = True) -> list[Line]:
    lines = _indented(textwrap.fill(case.purpose, 96), 2) if case.status in FAILING else []
    lines += _indented(f"known: {case.expected_failure}", 2) if case.expected_failure else []
    if case.mistake:
        lines.append(Line("  no verdict, as this is not the driver's doing", "yellow"))
    shown = case.findings if full else case.findings[:_MOST_FINDINGS]
    offer = export_command(case.name, shown[0], program_name()) if shown else ""
    for finding in shown:
        if full or finding.status != "unsupported":
            lines += _finding(case, finding)
        if offer and finding is shown[0]:
            lines.append(Line(f"    export    {offer}", "cyan"))
    if hidden := len(case.findings) - len(shown):
        lines.append(Line(f"  and {plural(hidden, 'more finding')}; see them with -v"))
    for name in case.rules if case.status in FAILING else []:
        if rule := rules.get(name):
            quoted = textwrap.fill(rule.quoted(name), 96, subsequent_indent="  ")
            lines += _indented(quoted, 2, "dim")
    for observation in case.observations if full else []:
        for seen in observation.values:
            when = "(racy)" if observation.racy else format_when(seen.when)
            lines.append(Line(f"  observed {observation.name} = {seen.value} {when}"))
    return lines


def _byte_map(block: Arguments) -> list[Line]:
    lines = [Line(f"    arguments of {block.kernel}, {plural(block.size, 'byte')}")]
    for field in block.fields:
        span = range(field.offset, field.offset + field.size)
        packed = block.bytes[2 * span.start : 2 * span.stop]
        wrong = [str(offset) for offset in block.wrong if offset in span]
        note = f"  arrived wrong at {', '.join(wrong[:8])}" if wrong else ""
        name = "(padding)" if field.padding else field.name
        text = packed[:64] + ("..." if packed[64:] else "")
        lines.append(Line(f"      {field.offset:>5}  {name:<16} {text}{note}", "red" * bool(wrong)))
    return lines


def transcripts(case: CaseResult) -> list[Line]:
    lines = []
    for sample in case.samples:
        lines.append(Line(f"  {format_axes(sample.axes)}", "bold"))
        lines += _indented("\n".join(sample.trace), 4, "dim")
        for block in sample.arguments:
            lines += _byte_map(block)
        lines += _indented("\n".join(sample.lines), 4)
    return lines


def _styled(rows: Iterable[listing.Row]) -> list[Line]:
    return [Line(row.text, STYLES.get(row.status, "")) for row in rows]


def by_cause(record: Record, most_lines: int | None = None) -> list[Line]:
    return _styled(listing.by_cause(record, most_lines))


def not_judged(record: Record, most_lines: int | None = None) -> list[Line]:
    return _styled(listing.not_judged(record, most_lines))


def _worth_showing(failed: list[CaseResult], items: list[leads.Item]) -> list[CaseResult]:
    """With many failures, the simplest case of each cause."""
    if len(failed) <= _MOST_CASES:
        return failed
    simplest = {item.example.case.name: item.example.case for item in items}
    return (list(simplest.values()) or failed)[:_MOST_CASES]


def _defects(record: Record) -> Iterator[Line]:
    for defect in accepted.defects_in(record.driver, (c for c in record.cases if c.defects)):
        yield Line(f"  {defect.title} ({known.HARMS[defect.harm]})")
        yield from _indented(textwrap.fill(defect.avoid, 96), 4, "dim")


def report(record: Record, marked: Sequence[Line] = (), *, verbose: bool = False) -> list[Line]:
    """Everything that follows the heading."""
    lines: list[Line] = []
    failed = [case for case in record.cases if case.failed]
    items = leads.items(record) if failed else []
    shown = failed if verbose else _worth_showing(failed, items)
    mistaken = [case for case in record.cases if case.mistake]
    names = {case.name for case in shown + mistaken[:_MOST_CASES]}
    for case in record.cases:
        if verbose or case.name in names or case.samples:
            lines += [Line("")] if case.failed or case.mistake else []
            lines += [case_line(case), *case_details(case, record.rules, full=verbose)]
            lines += transcripts(case)
    if len(failed) > len(shown):
        more = plural(len(failed) - len(shown), "more failing case")
        lines += [Line(""), Line(f"{more}; see them with -v, or in the record")]
    lines += section("Failures by cause", by_cause(record, None if verbose else _MOST_CAUSE_LINES))
    lines += section("Not judged", not_judged(record, None if verbose else _MOST_CAUSE_LINES))
    fixed = (f"  XPASS {c.name}: {c.unexpected_pass}" for c in record.cases if c.unexpected_pass)
    advice = "Unexpected passes; narrow or drop these known failures"
    lines += section(advice, (Line(text, "yellow") for text in fixed))
    if record.gave_up:
        first, _, rest = f"Gave up, as {record.gave_up}".partition("\n")
        lines += [Line(""), Line(first, STYLES["fail"]), *_indented(rest, 2)]
    lines += section("Known defects, the most harmful first", _defects(record)) if verbose else []
    remarks = (Line(text, "yellow") for text in accepted.remarks(record))
    return [*lines, *marked, Line(""), *remarks, totals(record)]


def status_counts(record: Record) -> list[str]:
    counts = [f"{count} {status}" for status, count in record.summary.statuses.items()]
    if expected := sum(bool(case.expected_failure) for case in record.cases):
        counts.append(f"{plural(expected, 'failure')} expected")
    return counts


def totals(record: Record) -> Line:
    summary, counts = record.summary, status_counts(record)
    if fixed := sum(bool(case.unexpected_pass) for case in record.cases):
        counts.append(f"{fixed} passed unexpectedly")
    if record.incomplete:
        counts.append(f"{len(record.not_reached)} not reached ({record.incomplete})")
    extent = f"{plural(summary.cases, 'case')}, {plural(summary.variants, 'variant')}"
    text = f"{extent} in {summary.seconds:.1f} s: {', '.join(counts)}"
    return Line(text, STYLES["fail"] if any(case.failed for case in record.cases) else "bold")
