"""Words for a person about a run, drawn from its record alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from cuconform.console import commands
from cuconform.console.screen import VERBOSE, Line, below, wrapped
from cuconform.judging import broken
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
    symptoms,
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
_MOST_LACKS = 6
_FRAMES = 8  # of a backtrace, that a screen prefers to the purpose and the commands


def plain(lines: Iterable[Line]) -> str:
    """With no style, and with no text that forges a line of its own."""
    return "\n".join(one_line(line.text) for line in lines)


def text_lines(text: str, depth: int, style: str = "") -> list[Line]:
    """Of a long text, such as a backtrace, a screen takes the start."""
    parts = enumerate(text.splitlines())
    return [Line(" " * depth + x, style, 0.5 * bool(n) + 20 * (n > _FRAMES)) for n, x in parts]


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
    # NVIDIA's own releases lack a few that a later cuda.h dates back to them.
    if driver.lacks and not driver.version:
        first, more = ", ".join(driver.lacks[:_MOST_LACKS]), len(driver.lacks[_MOST_LACKS:])
        rest = f" and {more} more symbols, which -v lists" * bool(more)
        lines.append(Line(f"lacks   {first}{rest}", "yellow"))
    if gpu.name:
        mode = "" if gpu.compute_mode == "default" else gpu.compute_mode
        facts = [f"sm_{gpu.sm}", gpu.uuid, "MIG" * gpu.mig, "MPS" * gpu.mps, mode]
        lines.append(Line(f"device  {gpu.name} ({', '.join(filter(None, facts))})"))
    return lines


def wrong_lines(finding: Finding) -> Iterator[tuple[str, ...]]:
    """Long ones are cut around their first difference."""
    for pair in symptoms.wrong_lines(finding):
        same = next((i for i, (a, b) in enumerate(zip(*pair)) if a != b), 0)
        start = same - 40 if max(map(len, pair)) > _WIDTH and same > 60 else 0
        end = start + _WIDTH
        yield tuple("..." * bool(start) + x[start:end] + "..." * bool(x[end:]) for x in pair)


def _finding(case: CaseResult, finding: Finding) -> list[Line]:
    verb = _VERBS.get(finding.status, finding.status)
    extent = f"{finding.count} of {plural(case.variants, 'variant')}"
    if finding.not_run:
        extent += f", {finding.not_run} not run"
    lines = [Line(f"  {verb} {format_when(finding.when)} ({extent})")] if finding.count else []
    if finding.count > 1 and finding.example and finding.status in FAILING:
        lines.append(Line(f"    first in  {format_axes(finding.example)}", "dim", 6))
    where = f"line {finding.line}: " if finding.line else ""
    lines += text_lines(where + (finding.message or finding.cause), 4)
    for number, (expected, actual) in enumerate(wrong_lines(finding)):
        lines.append(Line(f"    expected  {expected or '(no such line)'}", "green", number / 10))
        lines.append(Line(f"    actual    {actual or '(no such line)'}", "red", number / 10))
    is_vague = case.mistake or not (finding.line or finding.call)
    if is_vague and not (finding.expected or finding.actual):
        lines += [Line(f"      {line[:_WIDTH]}", "dim", 5) for line in finding.transcript[-20:]]
    return lines + below(commands.lines(case.name, finding, 2, known=bool(case.defects)), 4)


def background(case: CaseResult, rules: Mapping[str, Rule]) -> list[Line]:
    """A failing case's purpose, and then the rule that broke."""
    names = broken.suspects(case, rules)
    quoted = [rules[name].quoted(name) if name in rules else f"rule {name}" for name in names]
    lines = [Line(case.purpose, rank=1)] if case.purpose else []
    if not names[1:]:
        return lines + [Line(text, "dim", 3) for text in quoted]
    lines.append(Line(f"one or more of these rules broke: {', '.join(names)}", "dim", 3))
    return lines + [Line(f"  {text}", "dim", VERBOSE if names[3:] else 8) for text in quoted]


def case_line(case: CaseResult) -> Line:
    status = "XFAIL" if case.expected_failure else case.status.upper()
    style = "dim" if case.expected_failure else STYLES[case.status]
    return Line(f"{status} {case.name}", style, about=case.name)


def outcome_lines(case: CaseResult) -> list[Line]:
    lines = text_lines(f"known: {case.expected_failure}", 2) if case.expected_failure else []
    if case.mistake:
        lines.append(Line("  no verdict, as this is not the driver's doing", "yellow"))
    for number, finding in enumerate(case.findings):
        rank = VERBOSE if finding.status == "unsupported" else number / 3
        lines += below(_finding(case, finding), 0, rank)
    for observation in case.observations:
        for seen in observation.values:
            when = "(racy)" if observation.racy else format_when(seen.when)
            lines.append(Line(f"  observed {observation.name} = {seen.value} {when}", "", VERBOSE))
    return lines


def case_details(case: CaseResult, rules: Mapping[str, Rule], *, full: bool = True) -> list[Line]:
    about = below(background(case, rules)) if case.status in FAILING else []
    lines = [*about[: bool(case.purpose)], *outcome_lines(case), *about[bool(case.purpose) :]]
    return lines if full else [row for x in lines if x.rank < VERBOSE for row in wrapped(x)]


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
        lines += text_lines("\n".join(sample.trace), 4, "dim")
        for block in sample.arguments:
            lines += _byte_map(block)
        lines += text_lines("\n".join(sample.lines), 4)
    return lines


def listed(record: Record, *, verbose: bool) -> list[Line]:
    """What was asked for beside the verdict, which has the details of each failure."""
    lines = [Line(f"lacks   {symbol}") for symbol in record.driver.lacks] * verbose
    for case in (case for case in record.cases if verbose or case.samples):
        details = [] if case.failed else case_details(case, record.rules, full=verbose)
        lines += [case_line(case), *details, *transcripts(case)]
    return lines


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
