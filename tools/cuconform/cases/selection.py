"""Chooses cases and variants for --area, --rule and --only."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from cuconform.cases import choice, ranking
from cuconform.cases.catalogue import names_rule
from cuconform.cases.discovery import locate
from cuconform.cases.loader import Case, Chosen, require_cases
from cuconform.options import Selection
from cuconform.record import Clause, area_of
from cuconform.runner.description import PEER
from cuconform.support import layout
from cuconform.support.errors import CannotJudge, suggest

_NO_AXES = "; the axes of a case that makes its own PTX are not known in advance"


def _stages(wanted: Selection) -> int:
    return ranking.HEALTH if wanted.for_health else ranking.QUICK if wanted.quick else ranking.THIN


def find(wanted: Selection, warn: Callable[[str], None] = lambda _: None) -> dict[Path, str]:
    """The cases that are worth reading, with their names."""
    names = require_cases(wanted.paths, warn)
    known = sorted({area_of(name) for name in names.values()})
    for area in wanted.areas:
        if area not in known:
            hint = suggest(area, known) or f"; the areas are {', '.join(known)}"
            raise CannotJudge(f"no case was selected by --area {area}{hint}")
    names = {path: name for path, name in names.items() if area_of(name) in (wanted.areas or known)}
    short = wanted.quick or wanted.thin or wanted.seconds
    if wanted.for_health or (short and not (wanted.paths or wanted.areas or wanted.rules)):
        names = {path: name for path, name in names.items() if path.parent != layout.CASES / "cost"}
    if wanted.for_health:
        stored = choice.shipped()
        names = {path: name for path, name in names.items() if ranking.suits_health(stored, name)}
    if wanted.names and not (short or wanted.rules or wanted.only):
        return {path: name for path, name in names.items() if name in wanted.names} or names
    if wanted.quick and not (wanted.paths or wanted.areas or wanted.rules or wanted.only):
        return ranking.may_be_quick(names, _stages(wanted)) or names  # reading all takes long
    return names


def with_rules(cases: list[Case], patterns: Sequence[str]) -> list[Case]:
    known = {rule for case in cases for rule in case.directives.rules}
    for pattern in patterns:
        if not names_rule(pattern, known):
            hint = suggest(pattern, known) or "; see 'cuconform rules'"
            raise CannotJudge(f"no case was selected by --rule {pattern}{hint}")
    if not patterns:
        return cases
    return [c for c in cases if any(names_rule(p, c.directives.rules) for p in patterns)]


def _check_axes(cases: list[Case], only: dict[str, list[str]]) -> None:
    known = defaultdict(set)
    for case in cases:
        for axes in case.description.matrix + case.description.programs if case.description else []:
            for axis, value in axes.items():
                known[axis].add(value)
        for axis, alike in case.description.alike.items() if case.description else []:
            known[axis].update(alike, alike.values())
    paired = any(case.description and case.description.devices > 1 for case in cases)
    for axis, values in only.items():
        if axis == PEER and paired:  # the session knows the devices
            continue
        for value in values:
            word, choices = (value, known[axis]) if axis in known else (axis, set(known))
            if word not in choices:
                listed = f"; choose from {', '.join(sorted(choices))}" if choices else _NO_AXES
                hint = suggest(word, choices) or listed
                raise CannotJudge(f"no case was selected by --only {axis}={value}{hint}")


def _covered(each: Chosen, clauses: list[Clause]) -> Chosen:
    described = each.case.description if each.case.directives.stock else None
    covered = {n for clause in clauses for n in described.matching(clause)} if described else ()
    return Chosen(each.case, [n for n in each.variants if n in covered] or each.variants)


def choose(cases: list[Case], wanted: Selection) -> list[Chosen]:
    cases, files = with_rules(cases, wanted.rules), set(map(locate, wanted.paths))
    for case in cases:
        case.named = case.path in files or not (case.directives.stock or case.shipped)
    if wanted.only:
        _check_axes(cases, wanted.only)
    chosen = [
        Chosen(case, case.description.matching(wanted.only) if case.description else [])
        for case in cases
    ]
    if wanted.only:
        chosen = [each for each in chosen if each.variants]
    if not chosen:
        raise CannotJudge("no case was selected: no variant has all the --only values; drop one")
    if wanted.quick or wanted.thin:
        chosen = ranking.prefix(chosen, _stages(wanted))
    if wanted.names:
        return [
            _covered(e, wanted.names[e.case.name]) for e in chosen if e.case.name in wanted.names
        ]
    return chosen
