"""What differs between two results of one case, variant by variant."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from cuconform.record import (
    ABSENT,
    FAILING,
    STATUS_OF_LETTER,
    Axes,
    CaseResult,
    Clause,
    Finding,
    Observation,
    Rule,
)
from cuconform.record.axes import Grid, cells_mask, mask_of
from cuconform.record.symptoms import Symptom, findings_by_cell
from cuconform.runner.description import PEER

NOT_RUN = "not run"
NOT_OBSERVED = "nothing"


class Kind(Enum):
    """Gravest first. Each value is the singular, then the heading."""

    REGRESSION = ("regression", "Regressions")
    LOST = ("loss of coverage", "Lost coverage")
    KNOWN = ("new known failure", "New but known failures")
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
    background: list[str] = field(default_factory=list)  # of a new failure: its purpose and rules
    edited: bool = False
    reruns: int = 0
    recurred: int = 0

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """Leaves the variants out, as a race strikes different ones in each run."""
        return self.case, self.observation, self.before, self.after


def background_of(case: CaseResult, rules: Mapping[str, Rule]) -> list[str]:
    """What a reader needs in order to tell whether a failure affects them."""
    said = [case.purpose] if case.purpose else []
    for name in case.rules:
        rule = rules.get(name)
        source = f" [{rule.source}]" if rule and rule.source else ""
        said.append(f"{name} ({rule.level}): {rule.text}{source}" if rule else f"rule {name}")
    return said


def kind_of(before: str, after: str) -> Kind:
    if before == NOT_RUN:
        return Kind.ADDED
    if after in FAILING:
        return Kind.OTHER if before in FAILING else Kind.REGRESSION
    if before == "pass" or (after == NOT_RUN and before != "unsupported"):
        return Kind.LOST
    return Kind.FIX if after == "pass" and before in FAILING else Kind.OTHER


def _status(case: CaseResult, cell: int | None) -> str:
    return NOT_RUN if cell is None else STATUS_OF_LETTER[case.verdicts[cell]]


def peers_of(case: CaseResult) -> list[str]:
    return list(dict.fromkeys(axes[PEER] for axes in case.programs if PEER in axes))


def is_from_other_peers(change: Change, old: CaseResult, new: CaseResult) -> bool:
    """A node with fewer GPUs runs fewer variants of a case for two, or none."""
    absent = {NOT_RUN, "unsupported"} & {change.before, change.after}
    fewer = change.before.endswith(" variants")
    return (
        change.after not in FAILING
        and bool(absent or fewer)
        and len(peers_of(old)) != len(peers_of(new))
    )


def comparable_programs(case: CaseResult) -> list[Axes]:
    """With each peer's rank for its ordinal, since every GPU of a node has other peers."""
    if not (peers := peers_of(case)):
        return case.programs
    return [
        {**axes, PEER: str(peers.index(axes[PEER]))} if PEER in axes else axes
        for axes in case.programs
    ]


def _cells_by_axes(case: CaseResult) -> dict[object, int]:
    """A RUN line may run one variant twice, so equal axes are told apart by their turn."""
    case = replace(case, programs=comparable_programs(case))
    turns: Counter[object] = Counter()
    cells: dict[object, int] = {}
    for cell, letter in enumerate(case.verdicts):
        if letter != ABSENT:
            axes = frozenset(case.axes(cell).items())
            turns[axes] += 1
            cells[axes, turns[axes]] = cell
    return cells


def _findings(case: CaseResult, status: str, cells: int) -> list[Finding]:
    alike = [finding for finding in case.findings if finding.status == status]
    return [f for f in alike if cells_mask(f.cells, len(case.verdicts)) & cells] or alike


def _whole_findings(case: CaseResult) -> list[Finding]:
    """A case that crashes in one variant may fail in others."""
    statuses = FAILING if case.status in FAILING else {case.status}
    return [finding for finding in case.findings if finding.status in statuses]


def failures_of(case: CaseResult) -> tuple[object, ...]:
    """Equal for two results that fail in the same ways."""
    return tuple(
        (finding.status, finding.cells, repr(Symptom.of(finding)))
        for finding in case.findings
        if finding.status in FAILING
    )


def _failing_otherwise(
    old: CaseResult, new: CaseResult, pairs: list[tuple[int, int]]
) -> dict[str, list[int]]:
    """Of variants that fail in both, the cells of those that do so for another reason now."""
    before, after = findings_by_cell(old), findings_by_cell(new)
    cells: dict[str, list[int]] = defaultdict(list)
    for was, now in pairs:
        if was in before and now in after and not Symptom.of(before[was]).matches(after[now]):
            cells[after[now].status].append(now)
    return cells


def _values_by_cell(case: CaseResult, observation: Observation | None) -> list[str]:
    values: list[list[str]] = [[] for _ in case.verdicts]
    for seen in observation.values if observation else []:
        for cell, bit in enumerate(f"{cells_mask(seen.cells, len(values)):b}"[::-1]):
            if bit == "1" and values:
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


def _by_variant(old: CaseResult, new: CaseResult) -> Iterator[Change]:
    old_cells, new_cells = _cells_by_axes(old), _cells_by_axes(new)
    moves: dict[tuple[str, str], list[int]] = defaultdict(list)
    observed: list[tuple[int, int]] = []
    still_failing: list[tuple[int, int]] = []
    for key in {**old_cells, **new_cells}:
        was, now = old_cells.get(key), new_cells.get(key)
        before, after = _status(old, was), _status(new, now)
        if before != after:
            moves[before, after].append(old_cells[key] if now is None else now)
        if was is not None and now is not None and {before, after} <= {"pass", "fail"}:
            observed.append((was, now))
        if was is not None and now is not None and before == after and after in FAILING:
            still_failing.append((was, now))
    if old.hash == new.hash:
        for status, cells in _failing_otherwise(old, new, still_failing).items():
            moves[status, status] = cells
    for (before, after), cells in moves.items():
        side, known = (old, old_cells) if after == NOT_RUN else (new, new_cells)
        inside = mask_of(cells)
        when = Grid(side.programs, side.matrix).describe(inside, mask_of(known.values()) & ~inside)
        kind = kind_of(before, after)
        if after in FAILING and old.status not in FAILING:
            kind = Kind.REGRESSION  # even in a variant that the old run left out
        findings = _findings(new, after, inside)
        yield Change(kind, new.name, before, after, "", len(cells), when, findings)

    for name, earlier, later in _steady_observations(old, new):
        old_values, new_values = _values_by_cell(old, earlier), _values_by_cell(new, later)
        moves = defaultdict(list)
        for was, now in observed:
            if old_values[was] != new_values[now]:
                moves[old_values[was], new_values[now]].append(now)
        for (before, after), cells in moves.items():
            inside, compared = mask_of(cells), mask_of(now for _, now in observed)
            when = Grid(new.programs, new.matrix).describe(inside, compared & ~inside)
            yield Change(Kind.OBSERVATION, new.name, before, after, name, len(cells), when)


def _all_values(observation: Observation | None) -> str:
    values = sorted(seen.value for seen in observation.values) if observation else []
    return " | ".join(values) or NOT_OBSERVED


def _as_a_whole(old: CaseResult, new: CaseResult) -> Iterator[Change]:
    if old.status != new.status:
        kind = kind_of(old.status, new.status)
        yield Change(kind, new.name, old.status, new.status, findings=_whole_findings(new))
    if new.variants < old.variants and new.status != "unsupported":
        yield Change(Kind.LOST, new.name, f"{old.variants:,} variants", f"{new.variants:,}")
    # A record with only the required fields has no hash, and says nothing of observations.
    comparable = bool(old.hash) == bool(new.hash)
    if comparable and {old.status, new.status} <= {"pass", "fail"}:
        for name, earlier, later in _steady_observations(old, new):
            if (before := _all_values(earlier)) != (after := _all_values(later)):
                yield Change(Kind.OBSERVATION, new.name, before, after, name)


def _axis_names(case: CaseResult) -> set[str]:
    return {axis for axes in case.programs + case.matrix for axis in axes}


def _outcome(case: CaseResult) -> object:
    steady = [each for each in case.observations if not each.racy]
    grid = (case.verdicts, case.programs, case.matrix)
    return case.hash, case.status, case.variants, grid, steady, failures_of(case)


def case_changes(old: CaseResult | None, new: CaseResult | None) -> list[Change]:
    if old and new and _outcome(old) == _outcome(new):
        return []
    if old is None or new is None:
        case = old or new
        assert case
        before, after = (NOT_RUN, case.status) if new else (case.status, NOT_RUN)
        findings = _whole_findings(case) if new else []
        return [Change(kind_of(before, after), case.name, before, after, findings=findings)]
    if old.itemized and new.itemized and _axis_names(old) == _axis_names(new):
        changes = list(_by_variant(old, new))
    else:
        changes = list(_as_a_whole(old, new))
    if old.hash and new.hash and old.hash != new.hash:
        for change in changes:
            change.edited = True
        changes.append(Change(Kind.EDITED, new.name))
    return changes
