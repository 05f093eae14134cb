"""Ranks variants by what each has caught and what it costs, and keeps that current."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cuconform.cases import choice, ranking
from cuconform.cases.choice import Choice, Entry, Step
from cuconform.cases.loader import Case
from cuconform.mutation.library import PICKED, Fault
from cuconform.mutation.scores import Score
from cuconform.record import Axes, CaseResult, Record, area_of
from cuconform.record.axes import format_axes

# What each may spend in its cases. Python and the driver take a second more, to start and to end.
HEALTH_SECONDS, QUICK_SECONDS = 0.9, 1.5
_COMPILER_SECONDS = 0.85  # in --quick too, but mostly in a second runner
_USUAL_START = 0.008  # one run of the JIT
# Faults that nobody has written yet are likeliest to be met by many rules, cases and values.
_WORTH = {
    PICKED: 12.0,
    "systematic": 0.5,
    "area": 40.0,
    "rule": 6.0,
    "case": 5.0,
    "value": 0.15,
    "route": 20.0,
}
_SPARE_VARIANTS = 1, 2, 4, 8, 16, 32  # of each case, on offer though they have caught nothing

Goal = tuple[str, str]
Offers = dict[str, list[set[int]]]  # sets of variants, by case


def _fits(case: Case, variants: Iterable[str]) -> bool:
    return all(choice.number(case, name) is not None for name in variants)


def _names(case: Case, variants: Iterable[Axes]) -> list[str]:
    return choice.names(case, choice.numbers(case, map(format_axes, variants)))


def carried_over(old: Choice, cases: Sequence[Case], faults: Sequence[Fault]) -> Choice:
    """An entry for each case, with the catches whose fault and variants are still there."""
    names = {fault.name for fault in faults}
    new = Choice()
    for case in cases:
        entry = old.cases.get(case.name, Entry())
        kept = {f: choice.names(case, v) for f, v in _needs(case, entry).items() if f in names}
        new.cases[case.name] = replace(entry, catches=kept)
    if all(case.name in old.cases for case in cases):
        new.uncaught = [name for name in old.uncaught if name in names]
    return new


def untried(chosen: Choice, faults: Sequence[Fault]) -> list[Fault]:
    tried = set(chosen.uncaught).union(*(entry.catches for entry in chosen.cases.values()))
    return [fault for fault in faults if fault.name not in tried]


def add_catches(chosen: Choice, cases: Sequence[Case], results: Iterable[Score]) -> None:
    by_name = {case.name: case for case in cases}
    uncaught = set(chosen.uncaught)
    for score in results:
        if not score.catches:
            uncaught.add(score.fault)
        for catch in score.catches:
            if (case := by_name.get(catch.case)) and (names := _names(case, catch.variants)):
                chosen.cases[case.name].catches[score.fault] = names
    chosen.uncaught = sorted(uncaught.difference(*(e.catches for e in chosen.cases.values())))


def _fit_times(entry: Entry, results: Sequence[CaseResult]) -> None:
    """A line through the shortest and the longest selection, each at its fastest."""
    few = min(results, key=lambda each: (each.variants, each.seconds))
    many = min(results, key=lambda each: (-each.variants, each.seconds))
    if many.variants >= 2 * few.variants:
        each = max(many.seconds - few.seconds, 0) / (many.variants - few.variants)
        each = min(each, few.seconds / few.variants)
        start = few.seconds - each * few.variants
    else:
        start = min(many.seconds, _USUAL_START)
        each = (many.seconds - start) / many.variants
    entry.start, entry.each = round(max(start, 0.0001), 4), round(each, 5)


def add_records(chosen: Choice, cases: Sequence[Case], records: Sequence[Record]) -> None:
    results = defaultdict(list)
    for result in (each for record in records for each in record.cases):
        if result.variants and result.status != "unsupported":
            results[result.name].append(result)
    for case in cases:
        if found := results[case.name]:
            _fit_times(chosen.cases[case.name], found)


class _Ranker:
    """Takes whatever adds most for its cost, and lists it in that order."""

    def __init__(self, chosen: Choice, cases: Sequence[Case], faults: Sequence[Fault]) -> None:
        self._chosen, self._groups = chosen, {fault.name: fault.group for fault in faults}
        self._cases = {case.name: case for case in cases}
        self._needs = {case.name: _needs(case, chosen.cases[case.name]) for case in cases}
        self._met: set[Goal] = set()
        self._taken: dict[str, set[int]] = defaultdict(set)
        self._seconds = 0.0

    def _goals(self, name: str, variants: set[int]) -> set[Goal]:
        case, running = self._cases[name], variants | self._taken[name]
        goals = {("case", name), ("area", area_of(name))}
        goals.update(("rule", rule) for rule in case.directives.rules)
        for fault, needed in self._needs[name].items():
            if needed <= running and fault in self._groups:
                goals.add((self._groups[fault], fault))
        if self._chosen.quick:  # --thin finds every value itself, and a process must earn its time
            kinds = {PICKED} if case.needs_own_process else _WORTH.keys()
            return {goal for goal in goals - self._met if goal[0] in kinds}
        for index in variants if case.description else ():
            assert case.description
            for axis, value in case.description.axes(index).items():
                goals.add(("value", f"{name} {axis}={value}"))
                if axis in ranking.RUNNER_AXES:
                    goals.add(("route", f"{axis}={value}"))
        return goals - self._met

    def _cost(self, name: str, variants: set[int]) -> float:
        case, taken, seconds = self._cases[name], self._taken[name], self._chosen.seconds
        return seconds(case, len(taken | variants)) - seconds(case, len(taken))

    def _yield(self, name: str, variants: set[int]) -> float:
        worth = sum(_WORTH[kind] for kind, _ in self._goals(name, variants))
        return worth / max(self._cost(name, variants), 1e-6)

    def _take(self, name: str, variants: set[int]) -> None:
        self._met |= self._goals(name, variants)
        self._seconds += self._cost(name, variants)
        if new := variants - self._taken[name]:
            self._chosen.ranked.append(Step(name, choice.names(self._cases[name], new)))
        self._taken[name] |= variants

    def _offers(self, name: str) -> list[set[int]]:
        described = self._cases[name].description
        every = list(range(len(described.variants))) if described else [0]
        spare = ranking.spread(every, len(name))
        needs = list(self._needs[name].values())
        together = [set[int]().union(*needs)] if needs else []
        return [*needs, *together, *(set(spare[:count]) for count in _SPARE_VARIANTS)]

    def _take_broadly(self, offers: Offers, until: float) -> None:
        def best(name: str) -> tuple[float, str, int]:
            left = until - self._seconds
            fitting = [n for n, each in enumerate(offers[name]) if self._cost(name, each) <= left]
            ranked = ((-self._yield(name, offers[name][n]), name, n) for n in fitting)
            return min(ranked, default=(0.0, name, 0))

        queue = sorted(map(best, offers))
        while queue:
            before = heapq.heappop(queue)
            if (now := best(before[1])) == before and now[0]:  # else others have lessened it
                self._take(now[1], offers[now[1]][now[2]])
                now = best(now[1])
            if now[0]:
                heapq.heappush(queue, now)

    def rank(self) -> float:
        chosen, cases = self._chosen, self._cases
        offers = {name: self._offers(name) for name in cases}
        quick = {name: offers[name] for name in offers if ranking.suits_quick(cases[name])}
        health = {name: quick[name] for name in quick if ranking.suits_health(chosen, name)}
        self._take_broadly(health, HEALTH_SECONDS)
        chosen.health = len(chosen.ranked)
        compiler = {name: quick.pop(name) for name in list(quick) if area_of(name) == "compiler"}
        self._take_broadly(quick, QUICK_SECONDS)
        seconds = self._seconds
        # A known miscompile's own case tells nothing of another.
        batches = {name: compiler[name] for name in compiler if "/found/" not in name}
        self._take_broadly(batches, seconds + _COMPILER_SECONDS)
        chosen.quick = len(chosen.ranked)
        self._take_broadly(offers, math.inf)
        return seconds


def _needs(case: Case, entry: Entry) -> dict[str, set[int]]:
    return {f: choice.numbers(case, v) for f, v in entry.catches.items() if _fits(case, v)}


def rank(chosen: Choice, cases: Sequence[Case], faults: Sequence[Fault]) -> float:
    """Makes the ranked list anew, and returns the seconds that --quick's part should take."""
    chosen.ranked, chosen.quick = [], 0
    return _Ranker(chosen, [case for case in cases if not case.measures], faults).rank()


def caught_by_quick(chosen: Choice) -> set[str]:
    quick: dict[str, list[str]] = defaultdict(list)
    for step in chosen.ranked[: chosen.quick]:
        quick[step.case] += step.variants
    catches = ((name, *each) for name in quick for each in chosen.cases[name].catches.items())
    return {fault for name, fault, needed in catches if set(needed) <= set(quick[name])}


def why_stale(chosen: Choice, cases: Sequence[Case], faults: Sequence[Fault]) -> list[str]:
    names, picked = {case.name for case in cases}, [f for f in faults if f.group == PICKED]
    reasons = [f"{name} is gone" for name in chosen.cases if name not in names]
    for case in cases:
        steps = (step.variants for step in chosen.ranked if step.case == case.name)
        if case.name not in chosen.cases:
            reasons.append(f"{case.name} is new")
        elif not all(_fits(case, variants) for variants in steps):
            reasons.append(f"{case.name} has lost variants")
    return reasons + [f"the fault {fault.name} is new" for fault in untried(chosen, picked)]
