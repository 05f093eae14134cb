"""Which variant of an old result each variant of a new one is compared with."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from cuconform.record import ABSENT, Axes, CaseResult
from cuconform.runner.description import PEER

NONE = -1  # in place of a cell, where only the other side has the variant
_SHARED_AXES = ("args", "stream")


def peers_of(case: CaseResult) -> list[str]:
    return list(dict.fromkeys(axes[PEER] for axes in case.programs if PEER in axes))


def comparable_programs(case: CaseResult) -> list[Axes]:
    """With each peer's rank for its ordinal, since every GPU of a node has other peers."""
    if not (peers := peers_of(case)):
        return case.programs
    return [
        {**axes, PEER: str(peers.index(axes[PEER]))} if PEER in axes else axes
        for axes in case.programs
    ]


def _axes_by_cell(case: CaseResult) -> dict[int, Axes]:
    case = replace(case, programs=comparable_programs(case))
    return {cell: case.axes(cell) for cell, letter in enumerate(case.verdicts) if letter != ABSENT}


def _by_turn(cells: dict[int, Axes], without: tuple[str, ...] = ()) -> dict[object, int]:
    """A RUN line may run one variant twice, so equal axes are told apart by their turn."""
    turns: Counter[object] = Counter()
    found: dict[object, int] = {}
    for cell, axes in cells.items():
        key = frozenset(item for item in axes.items() if item[0] not in without)
        turns[key] += 1
        found[key, turns[key]] = cell
    return found


def distinct_variants(case: CaseResult, other: CaseResult) -> int:
    """How many are left if those that either result holds to be alike count as one."""
    if not (case.itemized and (case.alike or other.alike)):
        return case.variants
    return len({frozenset(other.plain(case.plain(a)).items()) for a, _ in case.each_variant()})


def pair(old: CaseResult, new: CaseResult) -> list[tuple[int, int]]:
    """A variant is neither lost nor added if the other side ran one that cannot differ from it."""
    before, after = _axes_by_cell(old), _axes_by_cell(new)
    exact = _by_turn(before)
    partner = {cell: exact[key] for key, cell in _by_turn(after).items() if key in exact}
    lost = {cell: before[cell] for cell in before.keys() - partner.values()}
    if old.alike or new.alike:
        was, now = (
            {cell: frozenset(new.plain(old.plain(axes)).items()) for cell, axes in side.items()}
            for side in (before, after)
        )
        first, kept = {was[cell]: cell for cell in reversed(was)}, set(now.values())
        partner = {cell: first[key] for cell, key in now.items() if key in first} | partner
        lost = {cell: axes for cell, axes in lost.items() if was[cell] not in kept}
    # A case with a process for each variant runs two ends of its matrix, which an edit can move.
    if old.hash != new.hash and max(old.variants, new.variants) <= 2 * len(new.programs):
        moved = _by_turn({c: axes for c, axes in after.items() if c not in partner}, _SHARED_AXES)
        for key, cell in _by_turn(lost, _SHARED_AXES).items():
            if key in moved:
                partner[moved[key]] = cell
                del lost[cell]
    return [
        *((partner.get(cell, NONE), cell) for cell in after),
        *((c, NONE) for c in sorted(lost)),
    ]
