"""Which failures of a run do not count, and what a verdict says of known defects."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cuconform.cases import known
from cuconform.cases.known import SHIPPED_ANY, Defect, KnownFailure, read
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


@functools.cache
def _of_any_release() -> list[KnownFailure]:
    return read(SHIPPED_ANY)


def defects_in(driver: Driver, cases: Iterable[CaseResult]) -> list[Defect]:
    """Those of NVIDIA's that these cases would show with this driver."""
    entries = (each for case in cases for each in _nvidias(driver) if each.concerns(driver, case))
    return list({each.defect.title: each.defect for each in entries if each.defect}.values())


def defects_of(release: str) -> list[Defect]:
    """All that a release of NVIDIA's may have."""
    return [each for each in known.defects().values() if release and each.may_be_in(release)]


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
    unknown = passes = by_chance = 0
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
            by_chance += all(each.defect and each.defect.rare for each in excuses)
        elif status == "pass" and (sure := [e for e in covering if e.is_sure(driver)]):
            stale += sure
            passes += 1
    if excusing and not unknown and by_chance <= 1:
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


def explaining(driver: Driver, case: CaseResult) -> list[Defect]:
    """The defects that account for all of a case's failures, whether or not they are accepted."""
    trial = replace(case, defects=[])
    apply(_nvidias(driver), driver, trial)
    return [each for each in defects_in(driver, [case]) if each.title in trial.defects]


def without_known(driver: Driver, case: CaseResult) -> CaseResult:
    """Less each finding that is a known defect. A remote layer does not say of which release."""
    entries = _nvidias(driver) if driver.release or driver.reference else _of_any_release()
    entries = [entry for entry in entries if entry.concerns(driver, case)]
    unknown = {
        id(failure[0])
        for axes, _, failure in (_variants(case) if entries else [])
        if failure and not any(e.covers(case, axes) and e.describes(case, failure) for e in entries)
    }
    kept = [finding for finding in case.failures if id(finding) in unknown]
    return replace(case, findings=kept) if entries else case


def not_run(run: Record) -> list[Defect]:
    """Those that the run's release may have, and that none of its cases looked for."""
    ran = {case.name for case in run.cases if case.status != "unsupported"}
    tried = {each.defect.title for each in known.shipped() if each.defect and each.case in ran}
    return [each for each in defects_of(run.driver.release) if each.title not in tried]


def left_out(runs: Iterable[Record]) -> list[str]:
    """Sentences on the cases that may fault the GPU, and on what they would have shown."""
    names: set[str] = set()
    sentences: dict[str, None] = {}
    for run in runs:
        cases, release = [case for case in run.cases if case.needs_gpu_faults], run.driver.release
        names |= {case.name for case in cases}
        for defect in defects_in(run.driver, cases):
            has = "is known to have" if release in defect.seen else "may have"
            sentences[f"{release} {has} a defect there: {defect.title}"] = None
    opening = "Left out, as they may fault the GPU or hang (--gpu-faults runs them)"
    return [f"{opening}: {', '.join(sorted(names))}", *sentences] if names else []


def remark(driver: Driver, case: CaseResult) -> str:
    """How a failure that counts stands to NVIDIA's known defects, if it has to do with one."""
    entries = [each for each in _nvidias(driver) if each.case == case.name]
    if not entries or explaining(driver, case):
        return "known of this release, so --expect shipped accepts it" * bool(entries)
    if Expected([SHIPPED_ANY]).reason(driver, case):
        return "a known defect, in a release that should not have it"
    return "it fails otherwise than by the known defect" * bool(defects_in(driver, [case]))
