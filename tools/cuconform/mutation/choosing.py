"""Chooses --quick from what each variant has caught and what it costs, and keeps that current."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cuconform.cases import choice, sampling
from cuconform.cases.choice import Choice, Entry
from cuconform.cases.loader import Case
from cuconform.mutation.library import PICKED, Fault
from cuconform.mutation.scores import Score
from cuconform.record import FAILING, Axes, CaseResult, Record, area_of
from cuconform.record.axes import format_cells, mask_of, parse_cells
from cuconform.runner.description import PEER

# What --quick may spend in its cases. Python and the driver take their own time to start and end.
QUICK_SECONDS = 4.2
_BROAD_SECONDS = 1.2  # the part that any goal may claim; the rest is for picked faults alone
LEAST_SHARE = 0.9  # of the picked faults
_SPARE_FAULTS = 2  # since a catch that rests on earlier cases may not come again
_CASE_SECONDS = 0.001  # to read and check a case, which its own time leaves out
_VARIANT_SECONDS = 0.0001
_USUAL_START = 0.008  # one run of the JIT
_UNTIMED = 0.015, 0.002
_AREA_SECONDS = 0.15  # the most that is spent only so that an area has a case
_OWN_PROCESS_SECONDS = 0.6
# Faults that nobody has written yet are likeliest to be met by many rules, cases and values.
_WORTH = {PICKED: 40.0, "systematic": 0.5, "rule": 2.0, "case": 1.0, "value": 0.1, "route": 20.0}
_SPARE_VARIANTS = 8  # of each case, on offer though they have caught nothing

Goal = tuple[str, str]
Offers = dict[str, list[set[int]]]  # sets of variants, by case


def _numbers(case: Case, variants: Iterable[Axes]) -> set[int]:
    if not (described := case.description) or not case.directives.stock:
        return {0}
    wanted = [{axis: v for axis, v in axes.items() if axis != PEER} for axes in variants]
    return {index for index in range(len(described.variants)) if described.axes(index) in wanted}


def _text(numbers: Iterable[int]) -> str:
    return format_cells(mask_of(numbers))


def carried_over(old: Choice, cases: Sequence[Case], faults: Sequence[Fault]) -> Choice:
    """An entry for each case, with what still holds of the old one."""
    names = {fault.name for fault in faults}
    new = Choice()
    for case in cases:
        entry = old.cases.get(case.name, Entry())
        if entry.fits(case):
            entry = replace(entry, catches={f: v for f, v in entry.catches.items() if f in names})
        else:
            entry = Entry(choice.shape_of(case), entry.start, entry.each)
        new.cases[case.name] = entry
    if all(case.name in old.cases and old.cases[case.name].fits(case) for case in cases):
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
            if (case := by_name.get(catch.case)) and (numbers := _numbers(case, catch.variants)):
                chosen.cases[case.name].catches[score.fault] = _text(numbers)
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
    """Takes the time of each case, and the variants in which known failures show."""
    results = defaultdict(list)
    for result in (each for record in records for each in record.cases):
        if result.variants and result.status != "unsupported":
            results[result.name].append(result)
    for case in cases:
        if found := results[case.name]:
            entry = chosen.cases[case.name]
            _fit_times(entry, found)
            known = set[int]().union(*choice.known_variants(case))
            failures = [f.example for each in found for f in each.findings if f.status in FAILING]
            entry.fails = _text(_numbers(case, failures) & known) or entry.fails


def cost(case: Case, entry: Entry, variants: int) -> float:
    """The seconds that so many variants add to a run on a GPU."""
    if not variants:
        return 0.0
    seconds = entry.seconds(variants) if entry.start else Entry("", *_UNTIMED).seconds(variants)
    if case.starts_process:
        seconds = max(seconds, _OWN_PROCESS_SECONDS * variants)
    return seconds + _CASE_SECONDS + _VARIANT_SECONDS * variants


class _Quick:
    """Takes whatever adds most for its cost, and then picked faults until it has enough."""

    def __init__(self, chosen: Choice, cases: Sequence[Case], faults: Sequence[Fault]) -> None:
        self._entries, self._groups = chosen.cases, {fault.name: fault.group for fault in faults}
        self._cases = {case.name: case for case in cases if sampling.suits_quick(case)}
        self._met: set[Goal] = set()
        self.taken: dict[str, set[int]] = defaultdict(set)
        self.seconds = 0.0
        self._needs = {
            name: {fault: set(parse_cells(text)) for fault, text in entry.catches.items()}
            for name, entry in chosen.cases.items()
        }

    def _goals(self, name: str, variants: set[int]) -> set[Goal]:
        case, running = self._cases[name], variants | self.taken[name]
        goals = {("case", name), *(("rule", rule) for rule in case.directives.rules)}
        for fault, needed in self._needs[name].items():
            if needed <= running and fault in self._groups:
                goals.add((self._groups[fault], fault))
        for index in variants if case.description else ():
            assert case.description
            for axis, value in case.description.axes(index).items():
                goals.add(("value", f"{name} {axis}={value}"))
                if axis in sampling.RUNNER_AXES:
                    goals.add(("route", f"{axis}={value}"))
        return goals - self._met

    def _cost(self, name: str, variants: set[int]) -> float:
        case, entry, taken = self._cases[name], self._entries[name], self.taken[name]
        return cost(case, entry, len(taken | variants)) - cost(case, entry, len(taken))

    def _yield(self, name: str, variants: set[int]) -> float:
        worth = sum(_WORTH[kind] for kind, _ in self._goals(name, variants))
        return worth / max(self._cost(name, variants), 1e-6)

    def _take(self, name: str, variants: set[int]) -> None:
        self._met |= self._goals(name, variants)
        self.seconds += self._cost(name, variants)
        self.taken[name] |= variants

    def _offers(self, name: str) -> list[set[int]]:
        described = self._cases[name].description
        every = list(range(len(described.variants))) if described else [0]
        spare = sampling.spread(every, len(name))[:_SPARE_VARIANTS]
        needs = list(self._needs[name].values())
        together = [set[int]().union(*needs)] if needs else []
        return [*needs, *together, *({index} for index in spare)]

    def _take_broadly(self, offers: Offers) -> None:
        def best(name: str) -> tuple[float, str, int]:
            left = _BROAD_SECONDS - self.seconds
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

    def _take_picked(self, offers: Offers) -> None:
        def catches(name: str, variants: set[int]) -> int:
            return sum(kind == PICKED for kind, _ in self._goals(name, variants))

        wanted = LEAST_SHARE * sum(group == PICKED for group in self._groups.values())
        wanted += _SPARE_FAULTS
        useful = [(name, each) for name in offers for each in offers[name]]
        while sum(kind == PICKED for kind, _ in self._met) < wanted:
            left = QUICK_SECONDS - self.seconds
            useful = [each for each in useful if catches(*each) and self._cost(*each) <= left]
            if not useful:
                return
            self._take(*min(useful, key=lambda each: self._cost(*each) / catches(*each)))

    def _take_missing_areas(self, offers: Offers) -> None:
        for area in sorted({area_of(name) for name in offers}):
            if not any(area_of(name) == area and taken for name, taken in self.taken.items()):
                within = [(n, each) for n in offers if area_of(n) == area for each in offers[n]]
                if cheap := [offer for offer in within if self._cost(*offer) <= _AREA_SECONDS]:
                    self._take(*max(cheap, key=lambda offer: self._yield(*offer)))

    def choose(self) -> None:
        for name, case in self._cases.items():
            if known := sampling.known_sample(case, self._entries[name]):
                self._take(name, known)
        offers = {name: self._offers(name) for name in self._cases}
        self._take_broadly(offers)
        self._take_picked(offers)
        self._take_missing_areas(offers)


def choose_quick(chosen: Choice, cases: Sequence[Case], faults: Sequence[Fault]) -> float:
    """Sets each entry's `quick`, and returns the seconds that they should take together."""
    quick = _Quick(chosen, cases, faults)
    quick.choose()
    for name, entry in chosen.cases.items():
        entry.quick = _text(quick.taken[name])
    return quick.seconds


def caught_by_quick(chosen: Choice) -> set[str]:
    return {
        fault
        for entry in chosen.cases.values()
        for fault, needed in entry.catches.items()
        if set(parse_cells(needed)) <= set(parse_cells(entry.quick))
    }


def why_stale(chosen: Choice, cases: Sequence[Case], faults: Sequence[Fault]) -> list[str]:
    names, picked = {case.name for case in cases}, [f for f in faults if f.group == PICKED]
    reasons = [f"{name} is gone" for name in chosen.cases if name not in names]
    for case in cases:
        if not (entry := chosen.cases.get(case.name)):
            reasons.append(f"{case.name} is new")
        elif not entry.fits(case):
            reasons.append(f"{case.name} has other variants")
    return reasons + [f"the fault {fault.name} is new" for fault in untried(chosen, picked)]
