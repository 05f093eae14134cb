"""Two records in, a verdict on the second out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Callable

from cuconform.cases.known import Defect, defects
from cuconform.costs.verdict import Verdict
from cuconform.record import FAILING, CaseResult, Driver, Record, exits, symptoms
from cuconform.record.model import REQUIRED_LEVELS
from cuconform.support.errors import plural
from cuconform.upgrade.changes import (
    NOT_RUN,
    Change,
    Kind,
    case_changes,
    differs_beyond_rounding,
    is_from_other_peers,
    is_search,
)
from cuconform.upgrade.surface import SurfaceChanges, surface_changes

ChangeCache = dict[tuple[int, int], list[Change]]


@dataclass
class Diff:
    changes: list[Change] = field(default_factory=list)  # gravest kind first
    warnings: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)  # why no regression is still no pass
    wrong_driver: str = ""  # how the new side differs from the driver that was wanted
    foretold: list[Defect] = field(default_factory=list)  # known to be new, and not run
    compared: int = 0
    failing_in_both: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # of the new run, as they may fault the GPU
    surface: SurfaceChanges = field(default_factory=dict)  # never part of the verdict
    costs: list[Verdict] = field(default_factory=list)  # those that are felt are changes too

    def of_kind(self, kind: Kind) -> list[Change]:
        return [change for change in self.changes if change.kind is kind]

    def exit_code(self, *, strict: bool = False) -> int:
        if self.wrong_driver or any(change.counts(strict) for change in self.changes):
            return 1
        return 2 if self.unjudged else 0


def settings_of(run: Record) -> dict[str, str]:
    settings = run.settings
    only = (f"{axis}={value}" for axis, values in settings.only.items() for value in values)
    return {
        **settings.environment,
        "--preload": " ".join(run.driver.preload),
        "--timeout-scale": f"{settings.timeout_scale:g}" if settings.timeout_scale else "",
        "--quick": "set" if settings.quick else "",
        "--seconds": f"{settings.seconds:g}" if settings.seconds else "",
        "--thin": "set" if settings.thin else "",
        "--only": " ".join(sorted(only)),
    }


def _warnings(old: Record, new: Record) -> Iterator[str]:
    if old.driver.reference != new.driver.reference:
        side = "old" if old.driver.reference else "new"
        yield f"the {side} record is from the CPU reference, so this compares no two GPU drivers"
    elif old.gpu.name and new.gpu.name and old.gpu.name != new.gpu.name:
        yield f"the GPU models differ: {old.gpu.name}, then {new.gpu.name}"
    elif old.gpu.uuid and new.gpu.uuid and old.gpu.uuid != new.gpu.uuid:
        yield f"the GPUs differ: {old.gpu.uuid}, then {new.gpu.uuid}"
    if old.suite_version and new.suite_version and old.suite_version != new.suite_version:
        yield f"the suite versions differ: {old.suite_version}, then {new.suite_version}"
    before, after = settings_of(old), settings_of(new)
    for name in sorted({*before, *after}):
        if (was := before.get(name, "")) != (now := after.get(name, "")):
            yield f"the settings differ: {name} is {was or 'unset'}, then {now or 'unset'}"
    for interposer in new.driver.preload:
        for lookup, servers in new.driver.served_by.items():
            if interposer not in servers:
                yield f"{interposer} serves nothing when lookup={lookup}: those variants bypass it"
    open_before = {case.name for case in old.cases if case.status == "inconclusive"}
    if count := sum(c.status == "inconclusive" and c.name in open_before for c in new.cases):
        yield f"inconclusive in both runs, where a regression could hide: {plural(count, 'case')}"


def _is_users_program(case: CaseResult, run: Record) -> bool:
    """Whether its lines come from a RUN line, and no rule of the case leaves them open."""
    levels = [run.rules[name].level for name in case.rules if name in run.rules]
    return case.matrix == [{}] and (not levels or not set(levels).isdisjoint(REQUIRED_LEVELS))


def _never_got_going(case: CaseResult, run: Record) -> str:
    """How a program failed before it printed anything right; otherwise empty."""
    for _, each in symptoms.each_failure(case) if _is_users_program(case, run) else []:
        if case.failed and each.error and not each.unknown and len(each.wrong) == each.lines:
            return each.error
    return ""


def _unjudged(old: Record, new: Record, compared: int, allow_inconclusive: bool) -> Iterator[str]:
    # Where nothing fails now, no regression can hide behind an old driver that never ran.
    if old.gave_up and not any(case.status in FAILING for case in new.cases):
        old = replace(old, gave_up="")
    for side, run in (("old", old), ("new", new)):
        if why := exits.why_unjudged(run, allow_inconclusive=allow_inconclusive):
            named = why.startswith(("the run ", "the record "))
            yield why.replace("the", f"the {side}", 1) if named else f"in the {side} run, {why}"
    stalled = {case.name for case in old.cases if _never_got_going(case, old)}
    for case in new.cases:
        if case.name in stalled and (how := _never_got_going(case, new)):
            yield f"{case.name} gets nowhere with either driver: {how}"
    if not compared:
        yield "the records have no case in common"
    elif not any(case.status == "pass" or case.status in FAILING for case in new.cases):
        yield "no case of the new run passed or failed"


def _weighed(change: Change, now: CaseResult | None, new: Record) -> Change:
    """What only the whole record tells of a change."""
    if change.kind is Kind.LOST and change.after == NOT_RUN and change.before in FAILING:
        # A search keeps a case for each failure that it finds, and none for one that it does not.
        kind = change.case.partition("-")[0]
        if search := next((c for c in new.cases if c.name == kind and is_search(c)), None):
            verdict = Kind.FIX if search.status == "pass" else Kind.OTHER
            return replace(change, kind=verdict, after="not found again")
    if now and change.kind is Kind.OBSERVATION and _is_users_program(now, new):
        wrong = differs_beyond_rounding(change.before, change.after)
        return replace(change, kind=Kind.REGRESSION) if wrong else change
    return change


def _is_chance(case: CaseResult | None, other: Record) -> bool:
    """Whether it shows only rare defects, which the other driver may have as well."""
    found, release = [defects().get(t) for t in case.defects] if case else [], other.driver.release
    return bool(found and release) and all(d and d.rare and d.may_be_in(release) for d in found)


def diff_records(
    old: Record,
    new: Record,
    cache: ChangeCache | None = None,
    *,
    allow_inconclusive: bool = False,
    excuse: Callable[[Driver, CaseResult], str] = lambda *_: "",
) -> Diff:
    """`cache` saves work over many records that share case results, and must not outlive them.

    `excuse` gives the reason why a case's new failure is no regression, if there is one.
    """
    before, after = ({case.name: case for case in run.cases} for run in (old, new))
    cache = {} if cache is None else cache
    changes, other_node = [], old.host.name != new.host.name
    for name in sorted({*before, *after}):
        was, now = before.get(name), after.get(name)
        if (key := (id(was), id(now))) not in cache:
            cache[key] = case_changes(was, now)
        for change in cache[key]:
            if other_node and was and now and is_from_other_peers(change, was, now):
                continue
            failing = {Kind.REGRESSION: (now, old), Kind.FIX: (was, new)}.get(change.kind)
            if failing and not change.observation and _is_chance(*failing):
                continue
            change = _weighed(change, now, new)
            excusable = change.kind is Kind.REGRESSION and not change.observation
            if now and excusable and (reason := excuse(new.driver, now)):
                change = replace(change, kind=Kind.KNOWN, known=reason)
            changes.append(change)
    changes.sort(key=lambda change: list(Kind).index(change.kind))
    shared = [name for name in after if name in before]
    return Diff(
        changes,
        list(_warnings(old, new)),
        list(_unjudged(old, new, len(shared), allow_inconclusive)),
        compared=len(shared),
        failing_in_both=[
            name for name in shared if {before[name].status, after[name].status} <= FAILING
        ],
        left_out=[case.name for case in new.cases if case.needs_gpu_faults],
        surface=surface_changes(old.driver, new.driver),
    )
