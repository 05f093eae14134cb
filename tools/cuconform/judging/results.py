"""Condenses the judged variants of a case into its entry in the record."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from cuconform.costs import reported
from cuconform.judging.verdict import Judged
from cuconform.record import (
    ABSENT,
    FAILING,
    LETTER,
    STATUSES,
    CaseResult,
    Finding,
    Observation,
    Observed,
    Sample,
    Symptom,
    gravest,
)
from cuconform.record.axes import Grid, format_cells, mask_of
from cuconform.record.symptoms import MOST_KEPT, actual_of, is_worded_anew, steady
from cuconform.runner.events import Variant

# The last words of transcript lines that say which of two things came first.
ORDER_WORDS = (" waited", " overtook", " blocked", " returned")


def excerpt(lines: list[str]) -> list[str]:
    if len(lines) <= MOST_KEPT:
        return lines
    half = MOST_KEPT // 2
    return [*lines[:half], f"[{len(lines) - MOST_KEPT} lines left out]", *lines[-half:]]


def attach_trace(target: Finding | Sample, event: Variant) -> None:
    target.trace = excerpt(event.trace)
    wrong = [launch for launch in event.arguments if launch.wrong]
    target.arguments = (wrong or event.arguments)[:8]


def _reason(judged: Judged) -> Finding:
    """Why a variant did not pass. Variants are grouped by status, cause and line."""
    status, event, mismatch = judged.status, judged.event, judged.mismatch
    if reason := judged.outcome.reason:
        facts = {k: v for k, v in vars(reason).items() if k not in ("status", "mistake")}
        return Finding(status, **facts)
    if status == "fail" and mismatch:
        return Finding(
            status,
            "the transcript differs from the check lines",
            kind="lines",
            line=mismatch.line,
            expected=mismatch.expected,
            actual=mismatch.actual,
        )
    return Finding(status, event.inconclusive or "a line is undecided")


def _symptoms(cells: Mapping[int, Judged]) -> list[Symptom]:
    found: dict[str, tuple[Symptom, list[int]]] = {}
    for cell, judged in cells.items():
        found.setdefault(repr(symptom := judged.symptom), (symptom, []))[1].append(cell)
    return [replace(each, cells=format_cells(mask_of(alike))) for each, alike in found.values()]


def _findings(result: CaseResult, grid: Grid, cells: Mapping[int, Judged]) -> list[Finding]:
    groups: dict[object, tuple[Finding, list[int]]] = {}
    texts: dict[object, set[str]] = defaultdict(set)
    for cell, judged in cells.items():
        if judged.status != "pass":
            reason = _reason(judged)
            key = "" if is_worded_anew(reason) else reason.cause
            # Work that overtook must not hide behind work that waited too long.
            answer = reason.actual.rpartition(" ")[2] * reason.actual.endswith(ORDER_WORDS)
            group = reason.status, key, reason.line, answer
            finding, members = groups.setdefault(group, (reason, []))
            texts[group].add(steady(actual_of(reason)))
            finding.texts = len(texts[group] - {""})
            finding.not_run += judged.outcome.skipped
            members.append(cell)
    everything = mask_of(cells) if groups else 0
    passed = mask_of(cell for cell in cells if cells[cell].status == "pass") if groups else 0
    for finding, members in groups.values():
        inside, first = mask_of(members), cells[members[0]]
        finding.count, finding.cells = len(members), format_cells(inside)
        # Variants that came to nothing say nothing about where a failure lies.
        others = mask_of(cell for cell in cells if cells[cell].status in FAILING) | passed
        outside = others if finding.status in FAILING else everything
        finding.when = grid.describe(inside, outside & ~inside)
        finding.example = result.axes(members[0])
        if finding.status in FAILING:
            finding.symptoms = _symptoms({cell: cells[cell] for cell in members})
        if finding.status in FAILING or (first.outcome.reason and first.outcome.reason.mistake):
            finding.transcript = excerpt(first.event.lines)
            finding.checks = excerpt(first.check_lines)
            attach_trace(finding, first.event)
    return sorted((f for f, _ in groups.values()), key=lambda f: STATUSES.index(f.status))


def _observations(grid: Grid, cells: Mapping[int, Judged]) -> list[Observation]:
    seen: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    racy = set()
    for cell, judged in cells.items():
        if judged.event.observations and judged.status in ("pass", "fail"):
            for entry in judged.event.observations:
                seen[entry.name][entry.value] |= 1 << cell
                if entry.racy:
                    racy.add(entry.name)
    observations = []
    for name, masks in seen.items():
        anywhere = 0
        for mask in masks.values():
            anywhere |= mask
        values = [
            Observed(
                value,
                bin(mask).count("1"),
                format_cells(mask),
                [] if name in racy else grid.describe(mask, anywhere & ~mask),
            )
            for value, mask in masks.items()
        ]
        observations.append(Observation(name, values, name in racy))
    return observations


def _answers(cells: Mapping[int, Judged]) -> list[Observed]:
    masks: dict[str, int] = defaultdict(int)
    for cell, judged in cells.items():
        for line in judged.event.lines:
            if line.endswith(ORDER_WORDS):
                masks[line] |= 1 << cell
    return [Observed(line, bin(m).count("1"), format_cells(m)) for line, m in masks.items()]


def fill_in(result: CaseResult, cells: Mapping[int, Judged]) -> None:
    """Completes a result whose programs and matrix are set. `cells` is in running order."""
    letters = [ABSENT] * (len(result.programs) * len(result.matrix))
    for cell, judged in cells.items():
        letters[cell] = LETTER[judged.status]
    grid = Grid(result.programs, result.matrix)
    result.verdicts = "".join(letters)
    result.variants = len(cells)
    result.status = gravest({judged.status for judged in cells.values()})
    result.findings = _findings(result, grid, cells)
    result.observations = _observations(grid, cells)
    result.answers = _answers(cells)
    for cell, judged in cells.items():
        if judged.event.figures and judged.status == "pass":
            variant = reported.variant_name(result.axes(cell), result.matrix[0])
            result.figures += reported.as_samples(judged.event.figures, result.name, variant)
    reasons = (judged.outcome.reason for judged in cells.values())
    if wrong := next((reason for reason in reasons if reason and reason.mistake), None):
        result.mistake = f"line {wrong.line}: {wrong.cause}" if wrong.line else wrong.cause


def keep_samples(result: CaseResult, cells: Mapping[int, Judged]) -> None:
    """Keeps the first variant of each distinct transcript and trace."""
    kept = set()
    for cell, judged in cells.items():
        key = (tuple(judged.event.lines), tuple(judged.event.trace))
        if key not in kept:
            kept.add(key)
            result.samples.append(Sample(result.axes(cell), judged.event.lines))
            attach_trace(result.samples[-1], judged.event)
