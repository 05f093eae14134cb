"""Groups failures by what their variants share and passing ones lack.

A trait is a function, some axis values or a family of rules. The trait that best tells the
remaining failures from the passes becomes an item and takes its failures, until none is left.
An item states what was counted. It does not say that the trait is the cause.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cuconform.diagnosis import causes
from cuconform.record import ABSENT, LETTER, CaseResult, Finding, Record, function_of
from cuconform.record.axes import Grid, cells_mask, format_when, mask_of

CALL, VALUES, RULE = "call", "values", "rule"
# Evidence, in the units of `_gain`, for a function that a failure itself points to.
_RETURNED_ERROR, _ON_THE_LINE, _WROTE_THE_VALUE, _IN_THE_RULE = 3.0, 5.0, 2.5, 0.8
_RULE_HANDICAP = 1.5  # a rule has few cases, so it fits a failure well whatever the cause
_AS_GOOD = 1.0
_MOST_NAMED = 3
_FUNCTION = re.compile(r"\bcu[A-Z][A-Za-z0-9]*")


class Trait(NamedTuple):
    kind: str
    name: str
    values: tuple[tuple[str, tuple[str, ...]], ...] = ()


@dataclass(eq=False)
class Failure:
    case: CaseResult
    finding: Finding
    traits: dict[Trait, float] = field(default_factory=dict)  # with the evidence for each


@dataclass
class Item:
    failures: list[Failure]
    title: str = ""  # if they all say the same, plain thing
    functions: list[str] = field(default_factory=list)
    when: str = ""
    rule: str = ""
    passing: int = 0  # cases that have the leading trait and pass with it

    @property
    def cases(self) -> set[str]:
        return {failure.case.name for failure in self.failures}

    @property
    def example(self) -> Failure:
        def effort(failure: Failure) -> tuple[bool, float, int, str]:
            finding = failure.finding
            steps = len(finding.calls) or math.inf
            return finding.not_run == finding.count, steps, len(finding.checks), failure.case.name

        return min(self.failures, key=effort)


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
    cited = set(_FUNCTION.findall(sources))
    shown = set(_FUNCTION.findall(f"{finding.expected} {finding.actual}"))
    symbols = set(finding.calls)
    if finding.call.startswith("cu"):
        symbols.add(function_of(finding.call))
    # A call that dies is beyond doubt, unless many different ones do.
    blamed = _RETURNED_ERROR * (1 if finding.status == "fail" else 2)
    return {
        Trait(CALL, symbol): blamed * (function_of(symbol) == function_of(finding.call))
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
                        failure.traits[trait] = 0.0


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


def _best(scores: dict[Trait, float], among: Iterable[Trait]) -> list[Trait]:
    return sorted(among, key=lambda trait: (-scores[trait], len(trait.name), trait))


def _item(lead: Trait, taken: list[Failure], passing: Counter[Trait], usual: float) -> Item:
    scores = _scores(taken, passing, usual)
    shared = _best(scores, (t for t in scores if all(t in each.traits for each in taken)))
    calls = [t for t in shared if t.kind == CALL and scores[t] >= scores[lead] / 2 > 0]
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
    apart = all(LETTER["pass"] in each.case.verdicts for each in taken)
    when = next((t.name for t in shared if t.kind == VALUES and (apart or t == lead)), "")
    rule = lead.name if lead.kind == RULE else ""
    first = taken[0].finding
    alike = all(each.finding.cause == first.cause for each in taken)
    if alike and first.call and function_of(first.call) in map(function_of, functions[:1]):
        return Item(taken, f"{first.cause} {when}".strip())
    return Item(taken, "", functions[:_MOST_NAMED], when, rule, passing[lead])


def _inferred(record: Record, failures: list[Failure]) -> Iterator[Item]:
    passing = Counter({Trait(CALL, name): n for name, n in record.passing_calls.items()})
    with_passes = [case for case in record.cases if LETTER["pass"] in case.verdicts]
    for case in with_passes:
        passing.update(_rule_traits(case) if case.status == "pass" else ())
    for failure in failures:
        failure.traits = _call_traits(record, failure.case, failure.finding)
        failure.traits.update(dict.fromkeys(_rule_traits(failure.case), -_RULE_HANDICAP))
    _note_values(record, failures, passing)
    while failures:
        count = len({failure.case.name for failure in failures})
        usual = count / (count + len(with_passes) + 1)
        if not (scores := _scores(failures, passing, usual)):
            break
        lead = _best(scores, scores)[0]
        yield _item(lead, [each for each in failures if lead in each.traits], passing, usual)
        failures = [each for each in failures if lead not in each.traits]
    for name in dict.fromkeys(failure.case.name for failure in failures):
        yield Item([failure for failure in failures if failure.case.name == name])


def items(record: Record) -> list[Item]:
    """The most widespread first."""
    plain: dict[str, list[Failure]] = defaultdict(list)
    for case in record.cases:
        for finding in case.failures if case.failed else []:
            plain[causes.lack_of(finding)].append(Failure(case, finding))
    found = list(_inferred(record, plain.pop("", [])))
    for group in plain.values():
        [cause] = causes.group((each.case, each.finding) for each in group)
        found.append(Item(group, str(cause)))
    return sorted(found, key=lambda item: -len(item.cases))
