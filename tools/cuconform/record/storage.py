"""Writes a record as JSON, and reads one back."""

from __future__ import annotations

import json
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cuconform.record.migration import bring_up_to_date
from cuconform.record.model import (
    ABSENT,
    LETTER,
    STATUS_OF_LETTER,
    STATUSES,
    Axes,
    CaseResult,
    Record,
    Summary,
    gravest,
    summarize,
)
from cuconform.record.schema import Misshapen, from_json, to_json
from cuconform.support import files, privacy, reading
from cuconform.support.errors import CannotJudge

FORMAT = 1


def dumps(record: Record) -> str:
    """JSON with one case on each line. Cases share few matrices, so each is stored once."""
    matrices: list[list[Axes]] = []
    cases = []
    for case in record.cases:
        entry = to_json(replace(case, matrix=[]))
        if case.matrix:
            if case.matrix not in matrices:
                matrices.append(case.matrix)
            entry["matrix"] = matrices.index(case.matrix)
        cases.append(entry)
    head = {"format": FORMAT, **to_json(replace(record, cases=[])), "matrices": matrices}
    del head["cases"]
    encode = json.JSONEncoder(separators=(",", ":")).encode
    parts = [f"{encode(key)}:{encode(value)}" for key, value in head.items()]
    parts.append('"cases":[\n' + ",\n".join(map(encode, cases)) + "\n]")
    return "{" + ",\n".join(parts) + "}\n"


def write(record: Record, path: Path) -> None:
    files.write_text(path, dumps(record))


class Decoder:
    """The costly steps of reading, which a reader of many records can shorten."""

    def parse(self, text: str) -> Any:
        return json.loads(text)

    def head(self, data: dict[str, Any]) -> tuple[Record, list[list[Axes]]]:
        return from_json(Record, data), from_json(_Shared, data).matrices

    def case(self, entry: dict[str, Any], matrix: list[Axes]) -> CaseResult:
        case = from_json(CaseResult, {**entry, "matrix": []})
        case.matrix = matrix
        _check_case(case)
        bring_up_to_date(case)
        case.contradiction = _reconcile(case)
        return case


def read(path: Path, decoder: Decoder | None = None) -> Record:
    decoder = decoder or Decoder()
    try:
        text = reading.read_text(path)
        data = decoder.parse(text)
    except json.JSONDecodeError as error:
        if not text.strip():
            raise CannotJudge(f"{path}: the file is empty") from error
        cause = "truncated or damaged" if text.lstrip().startswith("{") else "not a record"
        raise CannotJudge(f"{path}: {cause}: bad JSON at line {error.lineno}") from error
    except (ValueError, RecursionError) as error:
        raise CannotJudge(f"{path}: not a record: it is not JSON text") from error
    if not isinstance(data, dict) or type(data.get("format")) is not int or data["format"] < 1:
        raise CannotJudge(f"{path}: not a record: it has no format number")
    if data["format"] > FORMAT:
        raise CannotJudge(
            f"{path}: format {data['format']} is newer than this release's format {FORMAT}; "
            "upgrade cuconform"
        )
    try:
        return _decode(data, decoder)
    except Misshapen as error:
        raise CannotJudge(f"{path}: not a valid record: {error}") from error


def _decode(data: dict[str, Any], decoder: Decoder) -> Record:
    entries = data.get("cases")
    record, matrices = decoder.head({**data, "cases": []} if isinstance(entries, list) else data)
    record.cases = []
    names = set()
    for number, entry in enumerate(data["cases"]):
        try:
            if not isinstance(entry, dict):
                raise Misshapen("is not an object")
            index = entry.get("matrix")
            if index is not None and (type(index) is not int or not 0 <= index < len(matrices)):
                raise Misshapen("names a matrix that is not there")
            case = decoder.case(entry, [] if index is None else matrices[index])
        except Misshapen as error:
            raise Misshapen(error.problem, f"cases[{number}]{error.where}") from None
        if case.name in names:
            raise Misshapen("is listed twice", case.name)
        names.add(case.name)
        record.cases.append(case)
    _withhold_secrets(record)
    # Another program may have written or filtered the cases, and they are what counts.
    stated, record.summary = record.summary, summarize(record.cases, record.summary.seconds)
    among_cases = next((case.contradiction for case in record.cases if case.contradiction), "")
    record.contradiction = among_cases or _hidden(stated, record.summary)
    return record


def _withhold_secrets(record: Record) -> None:
    """A stored record may hold the value of every CUDA_ variable."""
    stored = record.settings.environment
    record.settings.environment = privacy.withheld(stored)
    if record.settings.environment != stored:
        censor = privacy.Censor(stored)
        for finding in (finding for case in record.cases for finding in case.findings):
            for name, value in stored.items():
                safe = "".join(privacy.assignments({name: value}))
                finding.command = finding.command.replace(f"{name}={shlex.quote(value)}", safe)
            finding.message = censor(finding.message)


@dataclass
class _Shared:
    matrices: list[list[Axes]] = field(default_factory=list)


def _check_case(case: CaseResult) -> None:
    for status in (case.status, *(finding.status for finding in case.findings)):
        if status not in LETTER:
            raise Misshapen(f"has the unknown status {status!r}")
    if len(case.verdicts) != len(case.programs) * len(case.matrix):
        raise Misshapen("does not have one verdict for each variant")
    if case.verdicts.strip(ABSENT + "".join(STATUS_OF_LETTER)):
        raise Misshapen("has an unknown letter among its verdicts")


def _reconcile(case: CaseResult) -> str:
    """Gives the case the gravest status that it shows anywhere, and says what did not agree.

    A status that is graver than the verdicts is no contradiction: a pass despite XFAIL has one.
    """
    stated = case.status
    shown = {STATUS_OF_LETTER[letter] for letter in set(case.verdicts) - {ABSENT}}
    found = {finding.status for finding in case.failures}
    case.status = gravest({stated, *shown, *found})
    if case.status != stated:
        where = "verdicts" if case.status in shown else "findings"
        return f"{case.name} has the status {stated}, but {case.status} among its {where}"
    counted = len(case.verdicts) - case.verdicts.count(ABSENT)
    if case.verdicts and counted != case.variants:
        return f"{case.name} counts {case.variants} variants, but has verdicts for {counted}"
    if stated == "pass" and (case.variants < 1 or shown == {"unsupported"}):
        return f"{case.name} has the status pass, but no variant that passed"
    return ""


def _hidden(stated: Summary, counted: Summary) -> str:
    """Cases may be filtered out of a record, but not those that stand between it and a pass."""
    for status in STATUSES[: STATUSES.index("pass")]:
        said, listed = stated.statuses.get(status, 0), counted.statuses.get(status, 0)
        if said > listed:
            return f"its summary has {said} {status}, but its cases have {listed}"
    return ""
