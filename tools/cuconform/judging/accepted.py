"""Which failures of a run do not count, and what a verdict says of known defects."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from cuconform.cases import known
from cuconform.cases.known import HARMS, SHIPPED, SHIPPED_ANY, Defect, KnownFailure, read
from cuconform.options import EXPECT_NONE
from cuconform.record import (
    ABSENT,
    FAILING,
    STATUS_OF_LETTER,
    Axes,
    CaseResult,
    Driver,
    Finding,
    Record,
    Symptom,
)
from cuconform.record.symptoms import each_failure, failures_by_cell
from cuconform.support.errors import plural


def _nvidias(driver: Driver) -> list[KnownFailure]:
    """What is accepted unasked: nothing, unless the driver is NVIDIA's or a layer over it."""
    return known.shipped() if driver.release else []


def defects_in(driver: Driver, cases: Iterable[CaseResult]) -> list[Defect]:
    """Those of NVIDIA's that these cases would show with this driver, the most harmful first."""
    found = {
        entry.defect.title: entry.defect
        for case in cases
        for entry in _nvidias(driver)
        if entry.defect and entry.concerns(driver, case)
    }
    return sorted(found.values(), key=lambda defect: list(HARMS).index(defect.harm))


def defects_of(release: str) -> list[Defect]:
    """All that a release of NVIDIA's may have."""
    found = {each.defect.title: each.defect for each in known.shipped() if each.defect}
    return [defect for defect in found.values() if release and defect.may_be_in(release)]


def _reasons(entries: Sequence[KnownFailure]) -> str:
    return "; ".join(dict.fromkeys(entry.reason for entry in entries))


def _variants(case: CaseResult) -> Iterator[tuple[Axes, str, tuple[Finding, Symptom] | None]]:
    if case.itemized:
        failures = failures_by_cell(case)
        for cell, letter in enumerate(case.verdicts):
            if letter != ABSENT:
                yield case.axes(cell), STATUS_OF_LETTER[letter], failures.get(cell)
    else:
        yield from (({}, each[0].status, each) for each in each_failure(case))
        if all(finding.status != case.status for finding, _ in each_failure(case)):
            yield {}, case.status, None


def apply(entries: Sequence[KnownFailure], driver: Driver, case: CaseResult) -> None:
    """Excuses a case only if each variant that fails is known to, and in that way."""
    entries = [entry for entry in entries if entry.concerns(driver, case)]
    if not entries:
        return
    excusing: list[KnownFailure] = []
    stale: list[KnownFailure] = []
    unknown = passes = 0
    for axes, status, failure in _variants(case):
        covering = [entry for entry in entries if entry.covers(case, axes)]
        if status in FAILING:
            excuses = [
                e
                for e in covering
                if status in (e.status or FAILING) and e.describes(case, failure)
            ]
            excusing += excuses
            unknown += not excuses
        elif status == "pass" and (sure := [e for e in covering if e.is_sure(driver)]):
            stale += sure
            passes += 1
    if excusing and not unknown:
        case.expected_failure = _reasons(excusing)
        case.defects = list(dict.fromkeys(e.defect.title for e in excusing if e.defect))
    if passes:
        case.unexpected_pass = f"{plural(passes, 'variant')} passed despite: {_reasons(stale)}"


class Expected:
    """The failures that do not count: those of --expect, and NVIDIA's known defects."""

    def __init__(self, paths: Sequence[Path] = ()) -> None:
        self._named = [entry for path in paths if path != EXPECT_NONE for entry in read(path)]
        self._by_default = EXPECT_NONE not in paths
        # A fleet's records share their results. Holding each keeps its id from being used again.
        self._reasons: dict[object, tuple[str, CaseResult]] = {}

    def entries(self, driver: Driver) -> list[KnownFailure]:
        return self._named + (_nvidias(driver) if self._by_default else [])

    def reason(self, driver: Driver, case: CaseResult) -> str:
        """Why the files that were named excuse the case, whatever did when it ran; or empty."""
        if case.status not in FAILING:
            return ""
        key = id(case), driver.version or driver.release, driver.api_version, driver.ptxas
        if key not in self._reasons:
            trial = replace(case, expected_failure="")
            apply(self._named, driver, trial)
            self._reasons[key] = trial.expected_failure, case
        return self._reasons[key][0]

    def mark(self, driver: Driver, cases: Iterable[CaseResult]) -> None:
        """Adds to what a run has accepted already, unless `none` was named."""
        entries = self.entries(driver)
        for case in cases:
            if not (self._by_default or case.has_xfail):
                case.expected_failure, case.defects, case.unexpected_pass = "", [], ""
            apply(entries, driver, case)


def _naming(names: Iterable[str], opening: str) -> str:
    """Names the cases, but only counts those of a folder that has more than three."""
    items = []
    for folder, group in groupby(sorted(names), posixpath.dirname):
        cases = list(group)
        items += [f"{len(cases)} cases in {folder}"] if len(cases) > 3 else cases
    return f"{opening}: {', '.join(items)}"


def _count(run: Record) -> list[str]:
    """A sentence on how many known defects the run met, if it met any."""
    cases = [case for case in run.cases if case.defects and case.expected_failure]
    if not (titles := {title for case in cases for title in case.defects}):
        return []
    whose = f" of NVIDIA's {run.driver.release}" if run.driver.release else ""
    return [
        f"Accepted: {plural(len(titles), 'known defect')}{whose}, in {plural(len(cases), 'case')}. "
        "-v lists them, and --expect none fails them"
    ]


def left_out(runs: Iterable[Record], before: Driver | None = None) -> list[str]:
    """Sentences on the cases that may fault the GPU, and on what they would have shown."""
    names: set[str] = set()
    sentences: dict[str, None] = {}
    for run in runs:
        cases, release = [case for case in run.cases if case.needs_gpu_faults], run.driver.release
        names |= {case.name for case in cases}
        old = defects_in(before, cases) if before and before.release else None
        for defect in defects_in(run.driver, cases):
            has = "is known to have" if release in defect.seen else "may have"
            new = ", which the old driver lacks" * (old is not None and defect not in old)
            sentences[f"{release} {has} a defect there{new}: {defect.title}"] = None
    opening = "Left out, as they may fault the GPU (--gpu-faults runs them)"
    return [f"{opening}: {', '.join(sorted(names))}", *sentences] if names else []


def remarks(run: Record) -> list[str]:
    """All that a verdict on one run has to say of known defects."""
    failures = ((run.driver, case) for case in run.cases if case.failed)
    return [*left_out([run]), *advice(failures), *_count(run)]


def advice(failures: Iterable[tuple[Driver, CaseResult]]) -> list[str]:
    """Sentences that say how these failures, which count, stand to NVIDIA's known defects."""
    if not (failures := [(driver, case) for driver, case in failures if driver.release]):
        return []
    shipped, any_release = Expected([SHIPPED]), Expected([SHIPPED_ANY])
    names = {entry.case for entry in known.shipped()}
    found: dict[str, set[str]] = {}
    for driver, case in failures:
        if shipped.reason(driver, case):
            opening = "Known of this driver release, and accepted by --expect shipped"
        elif any_release.reason(driver, case):
            opening = "A known defect, in a release that should not have it"
        elif case.name in names and case.failed and defects_in(driver, [case]):
            opening = "Failing otherwise than by the known defect"
        else:
            continue
        found.setdefault(opening, set()).add(case.name)
    return [_naming(cases, opening) for opening, cases in sorted(found.items())]
