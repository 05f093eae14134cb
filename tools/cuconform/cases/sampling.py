"""Cuts a selection down for --thin and --quick. The same cases always give the same sample.

Shipped cases go by what they have caught (see choice.py), and others by their axis values.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from cuconform.cases import choice, features
from cuconform.cases.loader import Case, Chosen
from cuconform.cases.runlines import split_off_compiling
from cuconform.record import area_of
from cuconform.record.axes import parse_cells

Values = set[tuple[str, str]]

# Axes that the runner itself interprets, whichever cases vary them.
RUNNER_AXES = ("args", "stream", "lookup", "launch", "load", "context")
_LEAST_VARIANTS = 2
_KNOWN_VARIANTS = 4  # of each known failure, in --quick
_FEW_CASES = 32  # these take no time, and whoever named them expects each to run


def spread(items: list[int], start: int) -> list[int]:
    """A permutation in which neighbours lie far apart, so that they differ on most axes."""
    count = len(items)
    stride = next(n for n in range(int(count * 0.6) + 1, 2 * count + 2) if math.gcd(n, count) == 1)
    return [items[(start + step * stride) % count] for step in range(count)]


def _values(chosen: Chosen) -> Values:
    if not (description := chosen.case.description):
        return set()
    places = [description.variants[index] for index in chosen.variants]
    tables = [description.programs[program] for program in {program for program, _ in places}]
    tables += [description.matrix[row] for row in {row for _, row in places}]
    return {value for axes in tables for value in axes.items()}


def _covering(chosen: Chosen, missing: Values, start: int) -> Chosen:
    """The variants that bring a missing value, which is then missing no longer."""
    case, picked = chosen.case, list[int]()
    least = 1 if case.needs_own_process else _LEAST_VARIANTS
    offered = _values(chosen)
    for index in spread(chosen.variants, start):
        assert case.description
        if len(picked) >= least and missing.isdisjoint(offered):
            break
        values = case.description.axes(index).items()
        if len(picked) < least or not missing.isdisjoint(values):
            picked.append(index)
            missing.difference_update(values)
    return Chosen(case, sorted(picked))


def uses_gpu(case: Case) -> bool:
    return bool(split_off_compiling(case.directives.run)[1])


def _cost(case: Case) -> tuple[bool, int]:
    """A guess: a process of its own on the GPU costs most, and then a long text."""
    return case.needs_own_process and uses_gpu(case), len(case.directives.text)


def _without_own_processes(chosen: list[Chosen]) -> list[Chosen]:
    """Of the cases that need a process, keeps one for each area that has no other kind."""
    kept = [each for each in chosen if each.case.named or not each.case.needs_own_process]
    return _with_every_area(kept, chosen)


def _with_every_area(kept: list[Chosen], chosen: list[Chosen]) -> list[Chosen]:
    areas = {area_of(each.case.name) for each in kept}
    by_cost = sorted(chosen, key=lambda each: _cost(each.case))
    for each in by_cost:
        if area_of(each.case.name) not in areas:
            areas.add(area_of(each.case.name))
            kept = [*kept, each]
    if not any(uses_gpu(each.case) for each in kept):  # any driver would pass
        kept = kept + [each for each in by_cost if uses_gpu(each.case)][:1]
    return sorted(kept, key=lambda each: each.case.name)


def _cover(chosen: list[Chosen], wanted: Values) -> list[Chosen]:
    missing = set(wanted)
    return [_covering(each, missing, number) for number, each in enumerate(chosen)]


def _by_values(chosen: list[Chosen]) -> list[Chosen]:
    """Few cases, with every area and every value that is not just one case's own data.

    Those are hundreds of sizes, types and litmus tests, and most cost a JIT compilation each.
    """
    chosen = _without_own_processes(chosen)
    offers = [(each, _values(each)) for each in chosen]
    uses = Counter(value for _, values in offers for value in values)
    wanted = {value for value, count in uses.items() if count > 1 or value[0] in RUNNER_AXES}
    if len(chosen) <= _FEW_CASES:
        return _cover(chosen, wanted)
    kept, missing = [], set(wanted)
    while missing:
        best, values = min(offers, key=lambda o: (-len(missing & o[1]), _cost(o[0].case)))
        kept.append(best)
        missing -= values
    return _cover(_with_every_area(kept, chosen), wanted)


def entry_of(case: Case) -> choice.Entry:
    """Empty for a case that is not shipped, is new, or has other variants by now."""
    entry = choice.shipped().entry(case.path, case.name)
    return entry if entry and entry.fits(case) else choice.Entry()


def suits_quick(case: Case) -> bool:
    """It must run on a GPU and not make it fault, and a further process would take too long."""
    required = " ".join(case.directives.conditions["REQUIRES"])
    unfit = features.GPU_FAULTS in required or required == "reference"
    second = re.search(r"^\s*process\b", case.directives.text, re.MULTILINE)
    return not (unfit or case.starts_process or second)


def suits_health(path: Path, name: str) -> bool:
    """A miscompile, or a flaw in a case that no GPU has run, would drain every node at once."""
    entry = choice.shipped().entry(path, name)
    return area_of(name) != "compiler" and (not entry or bool(entry.start))


def known_sample(case: Case, entry: choice.Entry) -> set[int]:
    """For each known failure the variants in which it was seen, or else a few that it covers."""
    seen, sample = set(parse_cells(entry.fails)), set[int]()
    for covered in filter(None, choice.known_variants(case)):
        sample.update(seen.intersection(covered) or spread(covered, 0)[:_KNOWN_VARIANTS])
    return sample


def _adding(
    sample: list[Chosen], chosen: list[Chosen], wanted: Callable[[Case], set[int]]
) -> list[Chosen]:
    """The sample, and the wanted variants as far as they were chosen."""
    kept = {each.case.name: each for each in sample}
    for case, variants in chosen:
        if more := wanted(case).intersection(variants or [0]):
            more.update(kept[case.name].variants if case.name in kept else [])
            kept[case.name] = Chosen(case, sorted(more) if variants else [])
    return [kept[name] for name in sorted(kept)]


def thin(chosen: list[Chosen]) -> list[Chosen]:
    """Every case that can share a process and every axis value, with what has shown a fault."""

    def telling(case: Case) -> set[int]:
        entry = entry_of(case)
        if case.needs_own_process:  # too slow for each of the many systematic faults
            picked = {name: text for name, text in entry.catches.items() if ":" not in name}
            entry = choice.Entry(catches=picked, quick=entry.quick)
        return entry.telling().union(parse_cells(entry.quick), *choice.known_variants(case))

    sharing = _without_own_processes(chosen)
    return _adding(_cover(sharing, set().union(*map(_values, sharing))), chosen, telling)


def may_be_quick(path: Path, name: str) -> bool:
    """Whether --quick may take this case from the whole suite, judged without reading it."""
    entry = choice.shipped().entry(path, name)
    return not entry or bool(entry.quick or choice.known_failures(path, name))


def quick(chosen: list[Chosen]) -> list[Chosen]:
    kept = _quick(chosen)
    names = {each.case.name for each in kept}
    return kept + _cover([e for e in chosen if e.case.named and e.case.name not in names], set())


def _quick(chosen: list[Chosen]) -> list[Chosen]:
    """What `cuconform choose` chose, each known failure, and a sample of cases that it lacks."""
    entries = {each.case.name: entry_of(each.case) for each in chosen}

    def wanted(case: Case) -> set[int]:
        entry = entries[case.name]
        known = known_sample(case, entry) if suits_quick(case) else set()
        return known.union(parse_cells(entry.quick))

    if len(chosen) <= _FEW_CASES or not any(entry.quick for entry in entries.values()):
        return _adding(_by_values(chosen), chosen, wanted)
    others = [
        each
        for each in chosen
        if not entries[each.case.name].shape and may_be_quick(each.case.path, each.case.name)
    ]
    sample = [each for each in _by_values(others) if not each.case.needs_own_process]
    kept = _adding(sample, chosen, wanted)
    names = {each.case.name for each in kept}
    unranked = _with_every_area(kept, others) if kept else _by_values(chosen)
    fill = [each for each in unranked if each.case.name not in names]
    return _adding(kept + _cover(fill, set()), [], wanted)
