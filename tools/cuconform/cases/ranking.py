"""Every variant of a selection in one list, with those that tell most for their time first.

`health`, --quick and --thin are its first stages, and --seconds walks along it.
Shipped cases have the order that `cuconform choose` stored, and others go by their axis values.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from cuconform.cases import choice
from cuconform.cases.loader import Case, Chosen
from cuconform.cases.runlines import split_off_compiling
from cuconform.record import area_of

HEALTH, QUICK, THIN = 1, 2, 3  # stages
# Axes that the runner itself interprets, whichever cases vary them.
RUNNER_AXES = ("args", "stream", "lookup", "launch", "load", "context")
_LEAST_VARIANTS = 2
_FEW_CASES = 32  # these take no time, and whoever named them expects each to run
_GROWTH = 4  # in a case's variants, from one later stage to the next


def spread(items: list[int], start: int) -> list[int]:
    """A permutation in which neighbours lie far apart, so that they differ on most axes."""
    count = len(items)
    stride = next(n for n in range(int(count * 0.6) + 1, 2 * count + 2) if math.gcd(n, count) == 1)
    return [items[(start + step * stride) % count] for step in range(count)]


def bears_company(case: Case) -> bool:
    """Another process can hide a driver's defect, and nothing is known of a user's case."""
    known = [] if area_of(case.name) == "compiler" else choice.known_failures(case.path, case.name)
    timed = (case.description and case.description.timed) or any(k.intermittent for k in known)
    return case.shipped and not (timed or case.faults_gpu or case.needs_two_devices)


def suits_quick(case: Case) -> bool:
    """It must run on a GPU and not make it fault, and a further process would take too long."""
    unfit = case.faults_gpu or list(case.directives.conditions["REQUIRES"]) == ["reference"]
    spoils = case.description is not None and case.description.may_spoil
    return not (unfit or spoils or case.starts_process or case.has_second_process)


def suits_health(stored: choice.Choice, name: str) -> bool:
    """A miscompile, or a flaw in a case that no GPU has run, would drain every node at once.

    The cases in `sizes` take more memory than a check beside a job should.
    """
    entry = stored.cases.get(name)
    return area_of(name) not in ("compiler", "sizes") and (not entry or bool(entry.start))


def may_be_quick(names: dict[Path, str], stages: int) -> dict[Path, str]:
    """The cases that those stages may take from the whole suite, judged without reading them."""
    stored = choice.shipped()
    taken = {s.case for s in stored.ranked[: stored.health if stages == HEALTH else stored.quick]}
    return {p: name for p, name in names.items() if name in taken or not stored.entry(p, name)}


def _values(case: Case, variants: Iterable[int]) -> set[tuple[str, str]]:
    if not (description := case.description):
        return set()
    places = [description.variants[index] for index in variants]
    tables = [description.programs[program] for program in {program for program, _ in places}]
    tables += [description.matrix[row] for row in {row for _, row in places}]
    return {value for axes in tables for value in axes.items()}


def _uses_gpu(case: Case) -> bool:
    return case.directives.stock or bool(split_off_compiling(case.directives.run)[1])


class _Ranking:
    def __init__(self, chosen: list[Chosen]) -> None:
        self._chosen = {each.case.name: each for each in chosen}
        self._listed: dict[str, set[int]] = {}
        self._stage: dict[str, set[int]] = {}

    def _add(self, case: Case, wanted: Iterable[int]) -> None:
        """As far as they were chosen and are not listed yet. RUN lines cannot be taken in parts."""
        variants = set(wanted).intersection(self._chosen[case.name].variants or [0])
        if variants and case.uses_client:  # one process takes them all
            variants = set(self._chosen[case.name].variants)
        new = variants.difference(self._listed.get(case.name, ()))
        if new and (case.directives.stock or case.name not in self._listed):
            self._listed.setdefault(case.name, set()).update(new)
            self._stage.setdefault(case.name, set()).update(new)

    def _add_stored(self, steps: list[choice.Step]) -> None:
        for step in steps:
            if (each := self._chosen.get(step.case)) and each.case.shipped:
                self._add(each.case, choice.numbers(each.case, step.variants))

    def _cover(self, cases: list[Chosen], *, every_case: bool, every_value: bool) -> None:
        """Adds a few cheap cases, for each area and for the values that no variant has yet.

        Most values are just one case's own data, such as sizes, and each costs a compilation.
        """
        usual = [each for each in cases if each.case.named or not each.case.needs_own_process]
        offers = {each.case.name: _values(*each) for each in usual}
        uses = Counter(itertools.chain(*offers.values()))
        missing = {
            v for v, count in uses.items() if every_value or count > 1 or v[0] in RUNNER_AXES
        }
        for name in offers:
            missing -= _values(self._chosen[name].case, self._listed.get(name, ()))
        areas = set(map(area_of, self._listed))
        on_gpu = any(_uses_gpu(self._chosen[name].case) for name in self._listed)

        def order(each: Chosen) -> tuple[bool, int, bool, int]:
            case, brought = each.case, len(missing & offers.get(each.case.name, set()))
            return case.needs_own_process, -brought, _uses_gpu(case), len(case.directives.text)

        for number, (case, variants) in enumerate(sorted(cases, key=order)):
            offered = offers.get(case.name, set())
            fills_gap = area_of(case.name) not in areas or (_uses_gpu(case) and not on_gpu)
            if case.named or fills_gap or (every_case and offered) or missing & offered:
                areas.add(area_of(case.name))
                on_gpu |= _uses_gpu(case)  # without that, any driver would pass
                least = 1 if case.needs_own_process else _LEAST_VARIANTS
                for index in spread(variants or [0], number):
                    short = len(self._listed.get(case.name, ())) < least
                    if not short and missing.isdisjoint(offered):
                        break
                    if not missing.isdisjoint(values := _values(case, [index])) or short:
                        self._add(case, [index])
                        missing -= values

    def _end_stage(self) -> list[Chosen]:
        """Named cases first, and last those that end the long-lived runner. Areas take turns."""
        areas = defaultdict(list)
        for name, variants in self._stage.items():
            case = self._chosen[name].case
            areas[area_of(name)].append(Chosen(case, sorted(variants) if case.description else []))
        self._stage = {}
        turns = filter(None, itertools.chain(*itertools.zip_longest(*areas.values())))
        return sorted(turns, key=lambda each: (not each.case.named, each.case.needs_own_process))

    def stages(self) -> Iterator[list[Chosen]]:
        stored, chosen = choice.shipped(), list(self._chosen.values())
        self._add_stored(stored.ranked[: stored.health])
        few = len(chosen) <= _FEW_CASES
        unranked = [e for e in chosen if e.case.named or not stored.entry(e.case.path, e.case.name)]
        unranked = [
            e for e in unranked if e.case.named or not e.case.shipped or suits_quick(e.case)
        ]
        self._cover(unranked, every_case=False, every_value=False)
        yield self._end_stage()

        self._add_stored(stored.ranked[stored.health : stored.quick])
        if few or not self._listed:
            self._cover(chosen, every_case=few, every_value=False)
        yield self._end_stage()

        self._add_stored(stored.ranked[stored.quick :])
        for case, _ in chosen:
            self._add(case, itertools.chain(*choice.known_variants(case)))
        self._cover(chosen, every_case=True, every_value=True)
        yield self._end_stage()

        count = 1
        while count < _GROWTH * max(len(each.variants) or 1 for each in chosen):
            count *= _GROWTH
            for name in {**self._listed, **self._chosen}:
                case, variants = self._chosen[name]
                self._add(case, spread(variants or [0], 0)[:count])
            yield self._end_stage()


def ranked(chosen: list[Chosen], stages: int | None = None) -> Iterator[Chosen]:
    """Each variant once, so a case comes back with more. A selection always gives the same list."""
    return itertools.chain.from_iterable(itertools.islice(_Ranking(chosen).stages(), stages))


def prefix(chosen: list[Chosen], stages: int) -> list[Chosen]:
    """The first stages, case by case."""
    kept: dict[str, Chosen] = {}
    for case, variants in ranked(chosen, stages):
        earlier = kept[case.name].variants if case.name in kept else []
        kept[case.name] = Chosen(case, sorted(earlier + variants))
    return [kept[name] for name in sorted(kept)]
