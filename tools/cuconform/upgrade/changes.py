"""What differs between two results of one case, variant by variant."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum

from cuconform.cases.known import Defect
from cuconform.console.screen import Line
from cuconform.profiles.marks import Mark
from cuconform.record import (
    ABSENT,
    FAILING,
    STATUS_OF_LETTER,
    STATUSES,
    CaseResult,
    Clause,
    Finding,
    Observation,
    Symptom,
    symptoms,
)
from cuconform.record.axes import Grid, cells_below, cells_mask, mask_of
from cuconform.upgrade import variants
from cuconform.upgrade.variants import peers_of

NOT_RUN = "not run"
NOT_OBSERVED = "nothing"
_FRACTION = re.compile(r"(-?\d+\.\d+(?:[eE][-+]?\d+)?|-?\d+[eE][-+]\d+)")
_ROUNDING = 1e-3
_MOST_CHARACTERS = 120


class Kind(Enum):
    """Gravest first. Each value is the singular, then the heading."""

    REGRESSION = ("regression", "Regressions")
    LOST = ("loss of coverage", "Lost coverage")
    COST = ("higher cost", "Costs that a user would feel")
    KNOWN = ("new known failure", "New but known failures")
    CHANGED = ("changed failure", "Changed failures")
    OBSERVATION = ("changed observation", "Changed observations")
    FIX = ("fix", "Fixes")
    OTHER = ("other change", "Other changes")
    ADDED = ("addition", "Added")
    EDITED = ("edited case", "Edited cases")

    def __init__(self, noun: str, heading: str) -> None:
        self.noun, self.heading = noun, heading


@dataclass
class Change:
    kind: Kind
    case: str
    before: str = ""
    after: str = ""
    observation: str = ""
    count: int = 0  # of variants; 0 when only the case as a whole could be compared
    when: list[Clause] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # why the new run did not pass
    known: str = ""  # why --expect accepts it
    background: list[Line] = field(default_factory=list)  # the case's purpose, and what broke
    defects: list[Defect] = field(default_factory=list)  # that account for the failure
    shift: str = ""  # of a failure that has changed: what it showed, and what it shows now
    mark: Mark | None = None  # whether the user's programs do this
    edited: bool = False
    reruns: int = 0
    recurred: int = 0

    def counts(self, strict: bool) -> bool:
        """Whether it makes the exit code 1."""
        minor = (Kind.CHANGED, Kind.OBSERVATION) * strict
        return self.kind in (Kind.REGRESSION, Kind.LOST, Kind.COST, *minor)

    @property
    def subject(self) -> tuple[str, str]:  # a verdict tells of each case, but of each cost apart
        return self.case, self.observation * (self.kind is Kind.COST)

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """Leaves the variants out, as a race strikes different ones in each run."""
        amounts = ("", "") if self.kind is Kind.COST else (self.before, self.after)
        return self.case, self.observation, *amounts


def kind_of(before: str, after: str) -> Kind:
    if before == NOT_RUN:
        return Kind.ADDED
    if after in FAILING:
        return Kind.REGRESSION if STATUSES.index(after) < STATUSES.index(before) else Kind.CHANGED
    if before == "pass" or (after == NOT_RUN and before != "unsupported"):
        return Kind.LOST
    return Kind.FIX if after == "pass" and before in FAILING else Kind.OTHER


def _status(case: CaseResult, cell: int) -> str:
    return NOT_RUN if cell == variants.NONE else STATUS_OF_LETTER[case.verdicts[cell]]


def is_from_other_peers(change: Change, old: CaseResult, new: CaseResult) -> bool:
    """A node with fewer GPUs runs fewer variants of a case for two, or none."""
    absent = {NOT_RUN, "unsupported"} & {change.before, change.after}
    fewer = change.before.endswith(" variants")
    return (
        change.after not in FAILING
        and bool(absent or fewer)
        and len(peers_of(old)) != len(peers_of(new))
    )


def _findings(case: CaseResult, status: str, cells: int) -> list[Finding]:
    alike = [finding for finding in case.findings if finding.status == status]
    return [f for f in alike if cells_mask(f.cells, len(case.verdicts)) & cells] or alike


def _whole_findings(case: CaseResult) -> list[Finding]:
    """A case that crashes in one variant may fail in others."""
    return case.failures or [each for each in case.findings if each.status == case.status]


def failures_of(case: CaseResult) -> tuple[object, ...]:
    """Equal for two results that fail in the same ways."""
    return tuple((finding.status, repr(each)) for finding, each in symptoms.each_failure(case))


def _shift(old: Symptom, new: Symptom) -> str:
    def own(one: Symptom, other: Symptom) -> str:
        comparable = "prints" not in one.unknown + other.unknown
        lines = [
            line
            for number, line in enumerate(one.prints if comparable else [])
            if [line] != other.prints[number : number + 1]
        ]
        text = "; ".join(filter(None, [*lines, one.error * (one.error != other.error)]))
        return f"'{text[:_MOST_CHARACTERS]}'" if text else "nothing more"

    return f"it gave {own(old, new)}, and now gives {own(new, old)}"


def _failing_otherwise(earlier: list[Symptom], now: Symptom) -> tuple[Kind, str] | None:
    """None if it is one of the earlier ones, which had the same status."""
    if not earlier or any(symptoms.are_alike(each, now) for each in earlier):
        return None
    graver = all(symptoms.is_graver(now, each) for each in earlier)
    return Kind.REGRESSION if graver else Kind.CHANGED, _shift(earlier[0], now)


def _symptoms_of(case: CaseResult, status: str) -> list[Symptom]:
    return [each for finding, each in symptoms.each_failure(case) if finding.status == status]


def _of_observation(before: str, after: str) -> Kind:
    broken = before != NOT_OBSERVED and symptoms.gains_non_finite(before, after)
    return Kind.REGRESSION if broken else Kind.OBSERVATION


def differs_beyond_rounding(before: str, after: str) -> bool:
    old, new = _FRACTION.split(before), _FRACTION.split(after)
    numbers = zip(map(float, old[1::2]), map(float, new[1::2]))
    close = old[::2] == new[::2] and all(math.isclose(*n, rel_tol=_ROUNDING) for n in numbers)
    return before != NOT_OBSERVED and not close


def _values_by_cell(case: CaseResult, observation: Observation | None) -> list[str]:
    values: list[list[str]] = [[] for _ in case.verdicts]
    for seen in observation.values if observation else []:
        for cell in cells_below(len(values), seen.cells):
            values[cell].append(seen.value)
    return [" | ".join(sorted(each)) or NOT_OBSERVED for each in values]


def _steady_observations(
    old: CaseResult, new: CaseResult
) -> Iterator[tuple[str, Observation | None, Observation | None]]:
    before, after = ({each.name: each for each in case.observations} for case in (old, new))
    racy = {each.name for each in old.observations + new.observations if each.racy}
    for name in {**before, **after}:
        if name not in racy:
            yield name, before.get(name), after.get(name)


def _moves(old: CaseResult, new: CaseResult, pairs: list[tuple[int, int]]) -> Iterator[Change]:
    failed, fails = symptoms.failures_by_cell(old), symptoms.failures_by_cell(new)
    moves: dict[tuple[Kind, str, str], tuple[str, list[int]]] = {}
    for was, now in pairs:
        before, after = _status(old, was), _status(new, now)
        move = (kind_of(before, after), "") if before != after else None
        if before == NOT_RUN and after in FAILING and new.failed:
            # It is nothing new for a case to fail in one more variant as it did in others.
            alike = _symptoms_of(old, after) if now in fails else []
            if not any(symptoms.are_alike(each, fails[now][1]) for each in alike):
                move = Kind.REGRESSION, ""
        elif not move and was in failed and now in fails:
            move = _failing_otherwise([failed[was][1]], fails[now][1])
        if move:
            cells = moves.setdefault((move[0], before, after), (move[1], []))[1]
            cells.append(was if now == variants.NONE else now)
    for (kind, before, after), (shift, cells) in moves.items():
        side, inside = old if after == NOT_RUN else new, mask_of(cells)
        ran = mask_of(cell for cell, letter in enumerate(side.verdicts) if letter != ABSENT)
        when = Grid(side.programs, side.matrix).describe(inside, ran & ~inside)
        findings = _findings(new, after, inside)
        yield Change(kind, new.name, before, after, "", len(cells), when, findings, shift=shift)


def _by_variant(old: CaseResult, new: CaseResult) -> Iterator[Change]:
    pairs = variants.pair(old, new)
    yield from _moves(old, new, pairs)
    observed = [
        (was, now)
        for was, now in pairs
        if {_status(old, was), _status(new, now)} <= {"pass", "fail"}
    ]
    for name, earlier, later in _steady_observations(old, new):
        old_values, new_values = _values_by_cell(old, earlier), _values_by_cell(new, later)
        moves = defaultdict(list)
        for was, now in observed:
            if old_values[was] != new_values[now]:
                moves[old_values[was], new_values[now]].append(now)
        for (before, after), cells in moves.items():
            inside, compared = mask_of(cells), mask_of(now for _, now in observed)
            when = Grid(new.programs, new.matrix).describe(inside, compared & ~inside)
            yield Change(
                _of_observation(before, after), new.name, before, after, name, len(cells), when
            )


def _all_values(observation: Observation | None) -> str:
    values = sorted(seen.value for seen in observation.values) if observation else []
    return " | ".join(values) or NOT_OBSERVED


def is_search(case: CaseResult) -> bool:
    """Whether it stands for all that `fuzz` tried of one kind, which is a matter of time."""
    return case.area == "fuzz" and not case.name.endswith(".test")


def _as_a_whole(old: CaseResult, new: CaseResult) -> Iterator[Change]:
    if old.status != new.status:
        kind = kind_of(old.status, new.status)
        yield Change(kind, new.name, old.status, new.status, findings=_whole_findings(new))
    elif new.status in FAILING and old.findings and not is_search(new):
        for finding, symptom in symptoms.each_failure(new):
            if move := _failing_otherwise(_symptoms_of(old, finding.status), symptom):
                status = finding.status
                yield Change(move[0], new.name, status, status, findings=[finding], shift=move[1])
    fewer = variants.distinct_variants(new, old) < variants.distinct_variants(old, new)
    if fewer and new.status != "unsupported" and not is_search(new):
        yield Change(Kind.LOST, new.name, f"{old.variants:,} variants", f"{new.variants:,}")
    # A record with only the required fields has no hash, and says nothing of observations.
    comparable = bool(old.hash) == bool(new.hash)
    if comparable and {old.status, new.status} <= {"pass", "fail"}:
        for name, earlier, later in _steady_observations(old, new):
            if (before := _all_values(earlier)) != (after := _all_values(later)):
                yield Change(_of_observation(before, after), new.name, before, after, name)


def _axis_names(case: CaseResult) -> set[str]:
    return {axis for axes in case.programs + case.matrix for axis in axes}


def _essentials(case: CaseResult) -> object:
    steady = [each for each in case.observations if not each.racy]
    grid = (case.verdicts, case.programs, case.matrix)
    return case.hash, case.status, case.variants, grid, steady, failures_of(case)


def case_changes(old: CaseResult | None, new: CaseResult | None) -> list[Change]:
    if new and (new.needs_gpu_faults or (old and _essentials(old) == _essentials(new))):
        return []
    if new and (old is None or old.needs_gpu_faults):
        kind = Kind.REGRESSION if new.failed else Kind.ADDED
        return [Change(kind, new.name, NOT_RUN, new.status, findings=_whole_findings(new))]
    assert old
    if new is None:
        return [Change(kind_of(old.status, NOT_RUN), old.name, old.status, NOT_RUN)]
    if old.itemized and new.itemized and _axis_names(old) == _axis_names(new):
        changes = list(_by_variant(old, new))
    else:
        changes = list(_as_a_whole(old, new))
    if old.hash and new.hash and old.hash != new.hash:
        for change in changes:
            change.edited = True
        changes.append(Change(Kind.EDITED, new.name))
    return changes
