"""Known failures: the file that `--expect` names, and which failures an entry describes."""

from __future__ import annotations

import functools
import operator
import re
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Optional

from cuconform.cases.catalogue import names_rule, read_toml
from cuconform.options import EXPECT_NONE
from cuconform.profiles import triggers
from cuconform.record import (
    FAILING,
    Axes,
    CaseResult,
    Clause,
    Driver,
    Finding,
    Symptom,
    api_version,
)
from cuconform.record.schema import Misshapen, from_json
from cuconform.record.symptoms import actual_of
from cuconform.support import layout
from cuconform.support.errors import CannotJudge, suggest

SHIPPED = layout.KNOWN_FAILURES
SHIPPED_ANY = SHIPPED / "any driver"  # that file, whatever releases it names
FORMAT = 1
_DRIFT = 3  # lines by which a shipped case's statements may move between releases
# Gravest first.
HARMS = {
    "wrong-data": "wrong data",
    "crash": "crash or hang",
    "refusal": "refusal",
    "wrong-answer": "wrong answer",
}
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_BOUND = re.compile(rf"\s*({'|'.join(_COMPARISONS)})?\s*([0-9]{{1,18}}(?:\.[0-9]{{1,18}})*)\s*")


def _parts(version: str) -> list[int]:
    return [int(part) for part in re.findall("[0-9]{1,18}", version)]


def in_range(version: str, bounds: str) -> bool:
    """A bound looks at as many parts as it has, so `<=580` takes in 580.178.04."""
    parts = _parts(version)
    holds = bool(parts)
    for bound in bounds.split(","):
        if not (found := _BOUND.fullmatch(bound)):
            raise Misshapen(f"has the range '{bounds}'; write one such as '>=580, <590.48'")
        limit = _parts(found[2])
        holds &= _COMPARISONS[found[1] or "=="]((parts + [0] * len(limit))[: len(limit)], limit)
    return holds


def as_pattern(text: str) -> str:
    return text.replace("*", "[*]")


def _matches(text: str, pattern: str) -> bool:
    """Only a star is special, since lines are full of brackets."""
    return fnmatchcase(text, re.sub(r"\[(?!\*\])|\?", r"[\g<0>]", pattern))


def _may_have(release: str, seen: list[str], absent: list[str]) -> bool:
    """An untried release may have what the nearest tried one on either side has."""
    tried = sorted(seen + absent, key=_parts) if release else []
    older = [each for each in tried if _parts(each) <= _parts(release)]
    newer = [each for each in tried if _parts(each) >= _parts(release)]
    return any(each in seen for each in older[-1:] + newer[:1])


@dataclass
class Defect:
    title: str
    harm: str
    avoid: str = ""
    trigger: list[str] = field(default_factory=list)  # see profiles/triggers.py
    seen: list[str] = field(default_factory=list)  # the releases that have shown it
    absent: list[str] = field(default_factory=list)  # and those that were tried and have not
    ptxas_seen: list[str] = field(default_factory=list)  # the same, of the toolkit's assembler
    ptxas_absent: list[str] = field(default_factory=list)
    rare: bool = False  # it strikes one variant in some runs, so a pass is no sign that it is gone

    def may_be_in(self, release: str) -> bool:
        return _may_have(release, self.seen, self.absent) if self.seen else True

    def may_show_with(self, driver: Driver) -> bool:
        if driver.ptxas and (self.ptxas_seen or self.ptxas_absent):
            return _may_have(driver.ptxas, self.ptxas_seen, self.ptxas_absent)
        return self.may_be_in(driver.version or driver.release)


@dataclass
class KnownFailure:
    case: str = ""
    rule: str = ""
    when: list[Clause] = field(default_factory=list)
    status: list[str] = field(default_factory=list)
    prints: Optional[list[str]] = None  # noqa: UP045
    error: str = ""
    cause: str = ""
    line: int = 0
    actual: str = ""
    example: Axes = field(default_factory=dict)
    driver: str = ""
    cuda: str = ""
    intermittent: bool = False
    reason: str = ""
    broke: list[str] = field(default_factory=list)  # the rules, if the case has others too
    defect: Optional[Defect] = None  # noqa: UP045

    def _has_symptom(self, symptom: Symptom) -> bool:
        if self.prints is None and not self.error:
            return True
        if "error" in symptom.unknown:
            known = symptom.error
            error = self.error.startswith(known) or _matches(known, self.error)
        else:
            error = _matches(symptom.error, self.error)
        if self.prints is None or "prints" in symptom.unknown:
            return error
        same_length = len(symptom.prints) == len(self.prints)
        return error and same_length and all(map(_matches, symptom.prints, self.prints))

    def _has_finding(self, case: CaseResult, finding: Finding) -> bool:
        moved = abs(self.line - finding.line) if self.line else 0
        has_text = bool(self.cause or self.actual or self.error)
        if moved and not (moved <= _DRIFT and has_text and (layout.CASES / case.name).is_file()):
            return False
        is_literal = not re.search(r"(?<!\[)[*?]", self.actual)
        if self.actual and not self.example and is_literal and finding.texts > 1:
            return False
        # A finding keeps the actual text of its first variant alone.
        comparable = self.actual and self.example in ({}, finding.example)
        return (not self.cause or fnmatchcase(finding.cause, self.cause)) and (
            not comparable or fnmatchcase(actual_of(finding), self.actual)
        )

    def describes(self, case: CaseResult, failure: tuple[Finding, Symptom] | None) -> bool:
        if failure and failure[0].symptoms:
            return self._has_finding(case, failure[0]) and self._has_symptom(failure[1])
        if self.prints is not None or self.error:  # the record does not tell
            return False
        if failure:
            return self._has_finding(case, failure[0])
        return not (self.cause or self.line or self.actual)

    def concerns(self, driver: Driver, case: CaseResult) -> bool:
        cuda = api_version(driver.api_version) if driver.api_version else ""
        return (
            (not self.case or fnmatchcase(case.name, self.case))
            and (not self.rule or names_rule(self.rule, case.rules))
            and (not self.driver or in_range(driver.version, self.driver))
            and (not self.cuda or in_range(cuda, self.cuda))
            and (not self.defect or self.defect.may_show_with(driver))
        )

    def is_sure(self, driver: Driver) -> bool:
        """Whether a pass would be a surprise."""
        tried = not self.defect or not self.defect.seen or driver.release in self.defect.seen
        return tried and not self.intermittent

    def covers(self, case: CaseResult, axes: Axes) -> bool:
        def holds(axis: str, values: list[str]) -> bool:
            alike, own = case.alike.get(axis, {}), axes.get(axis)
            return own is not None and any(alike.get(v, v) == alike.get(own, own) for v in values)

        return any(all(holds(*each) for each in clause.items()) for clause in self.when or [{}])


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _clause(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    return {
        axis: [str(value) if type(value) is int else value for value in _listed(values)]
        for axis, values in table.items()
    }


def _checked(table: Any, keys: list[str]) -> dict[str, Any]:
    """A misspelt key that was ignored would excuse more than was meant."""
    if not isinstance(table, dict):
        raise Misshapen("is not a table")
    for key in table:
        if key not in keys:
            raise Misshapen(f"has the unknown key '{key}'{suggest(key, keys)}")
    return table


def _entry(table: Any, defect: Defect | None = None) -> KnownFailure:
    _checked(table, [each.name for each in fields(KnownFailure) if each.name != "defect"])
    if empty := [key for key, value in table.items() if value in ("", []) and key != "prints"]:
        raise Misshapen(f"has an empty '{empty[0]}'")
    lists = {key: _listed(table[key]) for key in ("when", "status", "prints") if key in table}
    lists["when"] = list(map(_clause, lists.get("when", [])))
    entry = from_json(KnownFailure, {"reason": defect.title if defect else "", **table, **lists})
    if not (entry.case or entry.rule):
        raise Misshapen("needs a 'case' or a 'rule'")
    if not entry.reason.strip():
        raise Misshapen("needs a 'reason'")
    if not FAILING.issuperset(entry.status):
        raise Misshapen("has a 'status' other than fail, crash or timeout")
    if entry.example and not entry.actual:
        raise Misshapen("has an 'example', but no 'actual' that it is the variant of")
    if defect and (entry.prints is None or not entry.status):
        raise Misshapen("has a failure without its 'status' and what it 'prints'")
    for bounds in filter(None, (entry.driver, entry.cuda)):
        in_range("", bounds)
    return replace(entry, defect=defect)


def _entries_of_defect(table: Any) -> list[KnownFailure]:
    keys = [each.name for each in fields(Defect)]
    defect = from_json(Defect, _checked(table, [*keys, "failure"]))
    if defect.harm not in HARMS:
        raise Misshapen(f"has a 'harm' other than {', '.join(HARMS)}")
    triggers.check(defect.trigger)
    for release in defect.seen + defect.absent + defect.ptxas_seen + defect.ptxas_absent:
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)+", release):
            raise Misshapen(f"has the release '{release}'; write one such as '590.48.01'")
    if defect.absent and not defect.seen:
        raise Misshapen("has 'absent', but no release in which it was 'seen'")
    if not (failures := _listed(table.get("failure", []))):
        raise Misshapen("needs a [[defect.failure]]")
    return [_entry(each, defect) for each in failures]


def path_of(name: str) -> Path:
    """What --expect names."""
    names = {"shipped": SHIPPED, "shipped-any": SHIPPED_ANY, "none": EXPECT_NONE}
    return names.get(name, Path(name))


def read(path: Path) -> list[KnownFailure]:
    if path == SHIPPED_ANY:
        return [
            replace(entry, defect=replace(entry.defect, seen=[]), intermittent=True)
            for entry in read(SHIPPED)
            if entry.defect
        ]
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
        _checked(data, ["format", "defect", "failure"])
        for kind in ("defect", "failure"):
            for number, table in enumerate(_listed(data.get(kind, [])), 1):
                place = f"{kind} {number}"
                entries += _entries_of_defect(table) if kind == "defect" else [_entry(table)]
    except Misshapen as error:
        key = f": '{error.where.lstrip('.')}'" if error.where else ""
        raise CannotJudge(f"{path}: {place}{key} {error.problem}") from error
    return entries


@functools.cache
def shipped() -> list[KnownFailure]:
    return read(SHIPPED)


@functools.cache
def defects() -> dict[str, Defect]:
    """NVIDIA's, by title and in the file's order."""
    return {each.defect.title: each.defect for each in shipped() if each.defect}
