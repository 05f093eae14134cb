"""Known failures: the file that `run --expect` reads, and what it does to a result."""

from __future__ import annotations

import operator
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import Any

from cuconform.cases.catalogue import read_toml
from cuconform.cases.selection import names_rule
from cuconform.record import (
    ABSENT,
    FAILING,
    STATUS_OF_LETTER,
    Axes,
    CaseResult,
    Clause,
    Driver,
    Finding,
    Record,
    api_version,
)
from cuconform.record.schema import Misshapen, from_json
from cuconform.record.symptoms import Symptom, findings_by_cell
from cuconform.support import layout
from cuconform.support.errors import CannotJudge, plural, suggest

_OF_THIS_RELEASE = "Known of this driver release, and accepted by --expect shipped"
SHIPPED = layout.KNOWN_FAILURES
# Stands for that file with no ranges: an untried release may well have its neighbours' violations.
SHIPPED_ANY = SHIPPED / "any release"
NAMED = {"shipped": SHIPPED, "shipped-any": SHIPPED_ANY}
FORMAT = 1
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_BOUND = re.compile(rf"\s*({'|'.join(_COMPARISONS)})?\s*([0-9]{{1,18}}(?:\.[0-9]{{1,18}})*)\s*")


def in_range(version: str, bounds: str) -> bool:
    """A bound looks at as many parts as it has, so `<=580` takes in 580.178.04."""
    parts = [int(part) for part in re.findall("[0-9]{1,18}", version)]
    holds = bool(parts)
    for bound in bounds.split(","):
        if not (found := _BOUND.fullmatch(bound)):
            raise Misshapen(f"has the range '{bounds}'; write one such as '>=580, <590.48'")
        limit = [int(part) for part in found[2].split(".")]
        holds &= _COMPARISONS[found[1] or "=="]((parts + [0] * len(limit))[: len(limit)], limit)
    return holds


@dataclass
class KnownFailure:
    case: str = ""
    rule: str = ""
    when: list[Clause] = field(default_factory=list)
    status: list[str] = field(default_factory=list)
    cause: str = ""
    line: int = 0
    actual: str = ""
    example: Axes = field(default_factory=dict)
    driver: str = ""
    cuda: str = ""
    intermittent: bool = False
    reason: str = ""

    def describes(self, finding: Finding | None) -> bool:
        symptom = Symptom(self.cause, self.line, self.actual, self.example)
        return symptom.matches(finding) if finding else symptom == Symptom()

    def concerns(self, driver: Driver, case: CaseResult) -> bool:
        cuda = api_version(driver.api_version) if driver.api_version else ""
        return (
            (not self.case or fnmatchcase(case.name, self.case))
            and (not self.rule or names_rule(self.rule, case.rules))
            and (not self.driver or in_range(driver.version, self.driver))
            and (not self.cuda or in_range(cuda, self.cuda))
        )

    def covers(self, axes: Axes) -> bool:
        return any(
            all(axes.get(axis) in values for axis, values in clause.items())
            for clause in self.when or [{}]
        )


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _clause(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    return {
        axis: [str(value) if type(value) is int else value for value in _listed(values)]
        for axis, values in table.items()
    }


def _refuse_other_keys(table: dict[str, Any], keys: list[str]) -> None:
    """A misspelt key that was ignored would excuse more than was meant."""
    for key in table:
        if key not in keys:
            raise Misshapen(f"has the unknown key '{key}'{suggest(key, keys)}")


def _entry(table: Any) -> KnownFailure:
    if not isinstance(table, dict):
        raise Misshapen("is not a table")
    _refuse_other_keys(table, [each.name for each in fields(KnownFailure)])
    if empty := [key for key, value in table.items() if value in ("", [])]:
        raise Misshapen(f"has an empty '{empty[0]}'")
    when, status = (_listed(table.get(key, [])) for key in ("when", "status"))
    entry = from_json(KnownFailure, {**table, "when": list(map(_clause, when)), "status": status})
    if not (entry.case or entry.rule):
        raise Misshapen("needs a 'case' or a 'rule'")
    if not entry.reason.strip():
        raise Misshapen("needs a 'reason'")
    if not FAILING.issuperset(entry.status):
        raise Misshapen("has a 'status' other than fail, crash or timeout")
    if entry.example and not entry.actual:
        raise Misshapen("has an 'example', but no 'actual' that it is the variant of")
    for bounds in filter(None, (entry.driver, entry.cuda)):
        in_range("", bounds)
    return entry


def read(path: Path) -> list[KnownFailure]:
    if path == SHIPPED_ANY:
        return [replace(entry, driver="", cuda="", intermittent=True) for entry in read(SHIPPED)]
    data = read_toml(path, "the known failures")
    if type(data.get("format")) is not int or data["format"] < 1:
        raise CannotJudge(f"{path}: not a file of known failures: it lacks 'format = {FORMAT}'")
    if data["format"] > FORMAT:
        raise CannotJudge(
            f"{path}: format {data['format']} is newer than this release's format {FORMAT}; "
            "upgrade cuconform"
        )
    entries, place = [], "the file"
    try:
        _refuse_other_keys(data, ["format", "failure"])
        for number, table in enumerate(_listed(data.get("failure", [])), 1):
            place = f"failure {number}"
            entries.append(_entry(table))
    except Misshapen as error:
        key = f": '{error.where.lstrip('.')}'" if error.where else ""
        raise CannotJudge(f"{path}: {place}{key} {error.problem}") from error
    return entries


def _reasons(entries: Sequence[KnownFailure]) -> str:
    return "; ".join(dict.fromkeys(entry.reason for entry in entries))


def _variants(case: CaseResult) -> Iterator[tuple[Axes, str, Finding | None]]:
    if case.itemized:
        findings = findings_by_cell(case)
        for cell, letter in enumerate(case.verdicts):
            if letter != ABSENT:
                yield case.axes(cell), STATUS_OF_LETTER[letter], findings.get(cell)
    else:
        alike = [finding for finding in case.findings if finding.status == case.status]
        failures = alike if case.status in FAILING else []
        yield from [({}, case.status, each) for each in failures] or [({}, case.status, None)]


def apply(entries: Sequence[KnownFailure], driver: Driver, case: CaseResult) -> None:
    """Excuses a case only if each variant that fails is known to, and in that way."""
    entries = [entry for entry in entries if entry.concerns(driver, case)]
    if not entries:
        return
    excusing: list[KnownFailure] = []
    stale: list[KnownFailure] = []
    unknown = passes = 0
    for axes, status, finding in _variants(case):
        covering = [entry for entry in entries if entry.covers(axes)]
        if status in FAILING:
            excuses = [
                e for e in covering if status in (e.status or FAILING) and e.describes(finding)
            ]
            excusing += excuses
            unknown += not excuses
        elif status == "pass" and (steady := [e for e in covering if not e.intermittent]):
            stale += steady
            passes += 1
    if excusing and not unknown:
        case.expected_failure = _reasons(excusing)
    if passes:
        case.unexpected_pass = f"{plural(passes, 'variant')} passed despite: {_reasons(stale)}"


class Expected:
    """Known failures, held against results that have been judged already."""

    def __init__(self, entries: Sequence[KnownFailure] = ()) -> None:
        self._entries = entries
        # A fleet's records share their results. Holding each keeps its id from being used again.
        self._reasons: dict[tuple[int, str, int], tuple[str, CaseResult]] = {}

    @classmethod
    def read(cls, paths: Iterable[Path]) -> Expected:
        return cls([entry for path in paths for entry in read(path)])

    def reason(self, driver: Driver, case: CaseResult) -> str:
        """Why these entries excuse the case, whatever did when it ran; empty if they do not."""
        if case.status not in FAILING:
            return ""
        if (key := (id(case), driver.version, driver.api_version)) not in self._reasons:
            trial = replace(case, expected_failure="")
            apply(self._entries, driver, trial)
            self._reasons[key] = trial.expected_failure, case
        return self._reasons[key][0]

    def mark(self, driver: Driver, cases: Iterable[CaseResult]) -> None:
        """Does what `run --expect` would have done."""
        for case in cases:
            apply(self._entries, driver, case)


def known_to_suite(record: Record) -> list[str]:
    """The cases that fail this run just as the shipped file says that they do with this driver."""
    shipped = Expected.read([SHIPPED])
    return [c.name for c in record.cases if c.failed and shipped.reason(record.driver, c)]


def naming(names: Iterable[str], opening: str = _OF_THIS_RELEASE) -> str:
    """Names the cases, but only counts those of a folder that has more than three."""
    items = []
    for folder, group in groupby(sorted(names), posixpath.dirname):
        cases = list(group)
        items += [f"{len(cases)} cases in {folder}"] if len(cases) > 3 else cases
    return f"{opening}: {', '.join(items)}"


def advice(failures: Iterable[tuple[Driver, CaseResult]]) -> list[str]:
    """Sentences that say which of these failures the shipped file lists."""
    listed, elsewhere = set(), set()
    shipped, any_release = Expected.read([SHIPPED]), Expected.read([SHIPPED_ANY])
    for driver, case in failures:
        if shipped.reason(driver, case):
            listed.add(case.name)
        elif driver.version and any_release.reason(driver, case):
            elsewhere.add(case.name)
    openings = {
        _OF_THIS_RELEASE: listed,
        "Known of other releases, and accepted by --expect shipped-any": elsewhere,
    }
    return [naming(names, text) for text, names in openings.items() if names]
