"""`cuconform expect`"""

from __future__ import annotations

import argparse
import glob
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import tomli_w

from cuconform import record
from cuconform.cases import known
from cuconform.cases.known import KnownFailure
from cuconform.cli import Flag
from cuconform.record import (
    ABSENT,
    FAILING,
    LETTER,
    CaseResult,
    Clause,
    Finding,
    Record,
    Settings,
    Symptom,
)
from cuconform.record.axes import Grid, cells_mask, mask_of
from cuconform.record.schema import to_json
from cuconform.record.symptoms import ADDRESS, each_failure, steady
from cuconform.support import files, outputs
from cuconform.support.errors import CannotJudge, plural
from cuconform.upgrade import wording

FLAGS = [
    Flag("record RECORD", "a finished run", Path),
    Flag("--out FILE", "the file to write (default: standard output)", Path),
    Flag("--force", "replace FILE if it holds known failures"),
    Flag("--reason TEXT", "the reason for every entry (default: what went wrong)"),
]


def _is_sample(settings: Settings) -> bool:
    return settings.quick or settings.thin or bool(settings.seconds)


def _variants(case: CaseResult, cells: int, settings: Settings) -> list[Clause]:
    """Clauses that take in these cells, and no variant that the run did not see fail so."""
    size = len(case.verdicts)
    each = [case.axes(cell) for cell in range(size) if cells >> cell & 1]
    ran = mask_of(cell for cell in range(size) if case.verdicts[cell] != ABSENT)
    when = (
        []
        if _is_sample(settings)
        else Grid(case.programs, case.matrix).describe(cells, ran & ~cells)
    )
    chosen = {
        axis: values
        for axis in settings.only
        if (values := list(dict.fromkeys(axes[axis] for axes in each if axis in axes)))
    }
    return [{**chosen, **clause} for clause in when] or [
        {axis: [value] for axis, value in axes.items()} for axes in each
    ]


def _tied_to(entry: KnownFailure, finding: Finding, symptom: Symptom) -> KnownFailure:
    """To all that the record holds of how these variants failed."""
    if not finding.symptoms:
        return replace(entry, cause=glob.escape(finding.cause))
    entry.error = known.as_pattern(symptom.error) + "*" * ("error" in symptom.unknown)
    entry.line = finding.line if finding.call or "prints" in symptom.unknown else 0
    if "prints" not in symptom.unknown:
        entry.prints = list(map(known.as_pattern, symptom.prints))
    elif finding.texts == 1 and finding.actual:
        entry.actual = glob.escape(steady(finding.actual)).replace(ADDRESS, "*")
    return entry


def _entries(case: CaseResult, settings: Settings) -> Iterator[KnownFailure]:
    def entry(status: str, cells: int, reason: str) -> KnownFailure:
        when = _variants(case, cells, settings) if case.itemized else [{}]
        when = [] if when == [{}] else when
        return KnownFailure(glob.escape(case.name), when=when, status=[status], reason=reason)

    size, told = len(case.verdicts), 0
    for finding, symptom in each_failure(case):
        if (cells := cells_mask(symptom.cells, size)) or not case.itemized:
            told |= cells
            reason = wording.reason(finding)[:200].strip() or finding.status
            yield _tied_to(entry(finding.status, cells, reason), finding, symptom)
    # A record that another program wrote need not have findings.
    for status in sorted(FAILING):
        cells = mask_of(n for n in range(size) if case.verdicts[n] == LETTER[status]) & ~told
        if cells or (status == case.status and not case.itemized and not case.failures):
            yield entry(status, cells, status)


def _brief(value: object) -> object:
    """A list of one may be written as its item."""
    if isinstance(value, dict):
        return {key: _brief(item) for key, item in value.items()}
    if isinstance(value, list):
        return _brief(value[0]) if len(value) == 1 else list(map(_brief, value))
    return value


def _tables(run: Record, reason: str) -> Iterator[str]:
    for case in run.cases:
        if case.status in FAILING and not case.has_xfail:
            for entry in _entries(case, run.settings):
                entry.driver = f"=={run.driver.version}" if run.driver.version else ""
                entry.reason = reason or case.expected_failure or entry.reason
                table = to_json(entry) | ({"prints": []} if entry.prints == [] else {})
                # As a list, short entries would go inline, and people could not add to them.
                yield "\n" + tomli_w.dumps({"failure": _brief(table)}).replace(
                    "[failure]", "[[failure]]", 1
                )


def main(args: argparse.Namespace) -> int:
    run = record.read(args.record)
    if run.contradiction:
        raise CannotJudge(f"{args.record}: the record contradicts itself: {run.contradiction}")
    if why := run.incomplete or run.gave_up or (run.not_reached and "cases were not reached"):
        raise CannotJudge(f"{args.record}: the run did not finish ({why}); use one that did")
    tables = list(_tables(run, (args.reason or "").strip()))
    text = f"# Known failures, for cuconform run --expect.\nformat = {known.FORMAT}\n"
    if run.settings.only or _is_sample(run.settings):
        text = f"# The run left variants out, and these entries cover only those it ran.\n{text}"
    text += "".join(tables)
    if not args.out:
        print(text, end="")
        return 0
    outputs.KNOWN_FAILURES.check(args.out)
    if files.holds_data(args.out) and not args.force:  # people add to these files
        raise CannotJudge(f"{args.out} exists; name another file, or replace it with --force")
    files.write_text(args.out, text)
    print(f"wrote {plural(len(tables), 'known failure')} to {args.out}")
    return 0
