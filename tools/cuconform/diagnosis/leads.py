"""Groups failures by the call that failed, and the rest by what they share and passes lack.

A trait is a function, some axis values or a family of rules. The trait that best tells the
remaining failures from the passes becomes an item and takes its failures, until chance would do
as well. An item states what was counted. It does not say that the trait is the cause.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cuconform.diagnosis import causes
from cuconform.record import ABSENT, LETTER, CaseResult, Finding, Record, function_of
from cuconform.record.axes import Grid, cells_mask, format_when, mask_of

CALL, VALUES, RULE = "call", "values", "rule"
# Evidence, in the units of `_gain`, for a function that a failure itself points to.
_BLAMED, _ON_THE_LINE, _WROTE_THE_VALUE, _IN_THE_RULE = 3.0, 5.0, 2.5, 0.8
_SET_APART = 1.5  # for axis values, in a case that passes without them
_RULE_HANDICAP = 1.5  # a rule has few cases, so it fits a failure well whatever the cause
_AS_GOOD = 1.0
_MOST_NAMED = 3
FUNCTION = re.compile(r"\bcu[A-Z][A-Za-z0-9]*")
_TRIED = re.compile(r"(cu\w+): (?!SUCCESS|NOT_READY)([A-Z_]+)")  # as `try` prints an error


class Trait(NamedTuple):
    kind: str
    name: str
    values: tuple[tuple[str, tuple[str, ...]], ...] = ()


@dataclass(eq=False)
class Failure:
    case: CaseResult
    finding: Finding
    traits: dict[Trait, float] = field(default_factory=dict)  # with the evidence for each


@dataclass(eq=False)
class Item:
    failures: list[Failure]
    title: str = ""  # what the driver did in all of them, if that is plain
    functions: list[str] = field(default_factory=list)
    when: str = ""
    rule: str = ""
    passing: int = 0  # cases that have the leading trait and pass with it

    def __str__(self) -> str:
        """Empty for the failures that have nothing in common."""
        rule = f"under the rules {self.rule}" if self.rule else ""
        functions = f"with {' and '.join(self.functions)}" if self.functions else ""
        return " ".join(filter(None, [self.title, rule, functions, self.when]))

    @property
    def cases(self) -> set[str]:
        return {failure.case.name for failure in self.failures}

    @property
    def example(self) -> Failure:
        """The simplest of those that ran, and that fail in the item's most usual way."""
        usual = Counter(_manner(each.finding) for each in self.failures)

        def effort(each: Failure) -> tuple[object, ...]:
            finding, pointed = each.finding, (Trait(CALL, name) for name in self.functions)
            evidence = sum(each.traits.get(trait, 0) for trait in pointed)
            typical = finding.not_run == finding.count, -usual[_manner(finding)], -evidence
            return *typical, len(finding.calls) or math.inf, len(finding.checks), each.case.name

        return min(self.failures, key=effort)


def _manner(finding: Finding) -> tuple[str, ...]:
    """Equal for findings that differ only in names and numbers."""
    ends = (re.findall(r"\b[A-Za-z_]+$", text) for text in (finding.expected, finding.actual))
    return finding.cause, *map("".join, ends)


def _values_trait(clause: dict[str, list[str]]) -> Trait:
    values = tuple(sorted((axis, tuple(sorted(listed))) for axis, listed in clause.items()))
    return Trait(VALUES, format_when([{axis: list(v) for axis, v in values}]), values)


def _rule_traits(case: CaseResult) -> set[Trait]:
    parts = [rule.split(".") for rule in case.rules]
    return {Trait(RULE, ".".join(p[:n])) for p in parts for n in range(1, len(p) + 1)}


def _bare(symbol: str) -> str:
    return symbol.partition("_")[0]


def _call_traits(record: Record, case: CaseResult, finding: Finding) -> dict[Trait, float]:
    sources = " ".join(record.rules[name].source for name in case.rules if name in record.rules)
    cited = set(FUNCTION.findall(sources))
    shown = set(FUNCTION.findall(f"{finding.expected} {finding.actual}"))
    symbols = set(finding.calls)
    # A call that failed outright has an item of its own, and must not outshine what led up to it.
    blamed = "" if _deed(finding)[0] else function_of(finding.call)
    if blamed.startswith("cu"):
        symbols.add(blamed)
    return {
        Trait(CALL, symbol): _BLAMED * (function_of(symbol) == blamed)
        + _ON_THE_LINE * (_bare(symbol) in shown)
        + _WROTE_THE_VALUE * (_bare(symbol) in map(_bare, finding.writers))
        + _IN_THE_RULE * (_bare(symbol) in cited)
        for symbol in symbols
    }


def _note_values(record: Record, failures: list[Failure], passing: Counter[Trait]) -> None:
    """Tries each clause that sets a case's failures apart on every other case."""
    clauses = [clause for each in failures for clause in each.finding.when if clause]
    clauses += [{axis: values} for clause in clauses for axis, values in clause.items()]
    traits = set(map(_values_trait, clauses))
    by_case = defaultdict(list)
    for failure in failures:
        by_case[failure.case.name].append(failure)
    for case in record.cases if traits else []:
        if not (case.matrix and case.verdicts.strip(ABSENT)):
            continue
        grid = Grid(case.programs, case.matrix)
        passed = mask_of(n for n, letter in enumerate(case.verdicts) if letter == LETTER["pass"])
        masks = [(f, cells_mask(f.finding.cells, len(case.verdicts))) for f in by_case[case.name]]
        for trait in traits:
            if holds := grid.cells({axis: list(values) for axis, values in trait.values}):
                passing[trait] += bool(holds & passed)
                for failure, failed in masks:
                    if failed and not failed & ~holds:
                        failure.traits[trait] = _SET_APART * bool(passed & ~holds)


def _gain(failing: int, passing: int, usual: float) -> float:
    """How much likelier these counts are at a rate of their own than at the usual one."""
    rate = failing / (failing + passing)
    if rate <= usual:
        return 0.0
    spared = passing * math.log((1 - rate) / (1 - usual)) if passing else 0.0
    return failing * math.log(rate / usual) + spared


def _scores(failures: list[Failure], passing: Counter[Trait], usual: float) -> dict[Trait, float]:
    evidence: dict[Trait, dict[str, float]] = defaultdict(dict)
    for failure in failures:
        for trait, weight in failure.traits.items():
            cases = evidence[trait]
            cases[failure.case.name] = max(weight, cases.get(failure.case.name, weight))
    return {
        trait: _gain(len(cases), passing[trait], usual) + sum(cases.values())
        for trait, cases in evidence.items()
    }


class _Odds:
    """How often each trait comes with a pass. Notes the traits of each failure."""

    def __init__(self, record: Record, failures: list[Failure]) -> None:
        self.passing = Counter({Trait(CALL, name): n for name, n in record.passing_calls.items()})
        self._with_passes = sum(LETTER["pass"] in case.verdicts for case in record.cases)
        for case in record.cases:
            self.passing.update(_rule_traits(case) if case.status == "pass" else ())
        for failure in failures:
            failure.traits = _call_traits(record, failure.case, failure.finding)
            failure.traits.update(dict.fromkeys(_rule_traits(failure.case), -_RULE_HANDICAP))
        _note_values(record, failures, self.passing)

    def telling(self, failures: list[Failure]) -> dict[Trait, float]:
        """The traits that score more than the luckiest of so many would, the best first."""
        count = len({failure.case.name for failure in failures})
        scores = _scores(failures, self.passing, count / (count + self._with_passes + 1))
        best = sorted(scores, key=lambda trait: (-scores[trait], len(trait.name), trait))
        luck = math.log(len(scores) + 2)
        # Within a case, variants differ in nothing but their values, so that is no luck.
        apart = {t for each in failures for t, w in each.traits.items() if w and t.kind == VALUES}
        return {trait: scores[trait] for trait in best if scores[trait] > luck or trait in apart}

    def item(self, taken: list[Failure], lead: Trait | None = None) -> Item:
        scores, passing = self.telling(taken), self.passing
        with_calls = [each for each in taken if each.finding.calls] or taken
        shared = [
            trait
            for trait in scores
            if all(trait in each.traits for each in (with_calls if trait.kind == CALL else taken))
        ]
        least = max((scores[trait] for trait in shared), default=0) / 2
        calls = [trait for trait in shared if trait.kind == CALL and scores[trait] >= least]
        # One that passes no more often than the best is as likely, though it fails less loudly.
        calls = [
            trait
            for trait in calls
            if scores[trait] >= scores[calls[0]] - _AS_GOOD
            or (passing[trait] <= passing[calls[0]] and len(taken) > 1)
        ]
        functions = list({function_of(t.name): t.name for t in calls[::-1]}.values())
        functions.sort(key=[t.name for t in calls].index)
        # Values say something only where variants without them pass.
        values = (t for t in shared if t.kind == VALUES)
        apart = (t for t in values if 2 * sum(bool(f.traits[t]) for f in taken) > len(taken))
        when = lead.name if lead and lead.kind == VALUES else next((t.name for t in apart), "")
        rule = lead.name if lead and lead.kind == RULE else ""
        return Item(taken, "", functions[:_MOST_NAMED], when, rule, passing[lead] if lead else 0)


def _inferred(odds: _Odds, failures: list[Failure]) -> Iterator[Item]:
    while lead := next(iter(odds.telling(failures)), None):
        yield odds.item([each for each in failures if lead in each.traits], lead)
        failures = [each for each in failures if lead not in each.traits]
    yield from [Item(failures)] if failures else []


def _deed(finding: Finding) -> tuple[str, str]:
    """The call that failed, and what it did. Empty if the finding does not say."""
    if finding.kind in ("result", "death"):
        return finding.call, finding.cause.removeprefix(finding.call).strip()
    tried = _TRIED.fullmatch(finding.actual)
    is_result = tried and finding.expected.startswith(tried[1])
    return (tried[1], f"returned {tried[2]}") if tried and is_result else ("", "")


def _plain(odds: _Odds, failures: list[Failure]) -> Iterator[Item]:
    """For those of one function and one deed: an item for each place of a crash."""
    frames = [each.finding.frame * (each.finding.status == "crash") for each in failures]
    # A variant that was not run has none.
    usual = max(filter(None, frames), key=frames.count, default="")
    for frame in dict.fromkeys(own or usual for own in frames):
        item = odds.item([f for f, own in zip(failures, frames) if (own or usual) == frame])
        symbols = {_deed(each.finding)[0] for each in item.failures}
        # A twin is worth naming only if its function is not there too.
        call = " or ".join(sorted(s for s in symbols if function_of(s) not in symbols - {s}))
        item.title = f"{call} {_deed(failures[0].finding)[1]}".strip() + f" in {frame}" * bool(
            frame
        )
        # A wait reports what went wrong before it, so only then is another function of interest.
        others = [name for name in item.functions if _bare(name) != _bare(call)]
        item.functions = others if re.search("^$|Synchronize|Query", call) else []
        yield item


def items(record: Record) -> list[Item]:
    """What the driver lacks comes first, and then the most widespread."""
    failures = [Failure(c, finding) for c in record.cases if c.failed for finding in c.failures]
    lacks: dict[str, list[Failure]] = defaultdict(list)
    for each in failures:
        lacks[causes.lack_of(each.finding)].append(each)
    odds = _Odds(record, others := lacks.pop("", []))
    deeds: dict[tuple[str, str], list[Failure]] = defaultdict(list)
    for each in others:
        call, deed = _deed(each.finding)
        deeds[function_of(call, revised=False), deed].append(each)
    found = list(_inferred(odds, deeds.pop(("", ""), [])))
    found += [item for group in deeds.values() for item in _plain(odds, group)]
    lacking = [
        Item(group, str(causes.group((each.case, each.finding) for each in group)[0]))
        for group in lacks.values()
    ]
    return sorted(lacking + found, key=lambda i: (i not in lacking, not str(i), -len(i.cases)))
