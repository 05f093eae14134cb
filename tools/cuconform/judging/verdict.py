"""Pure functions from a variant's outcome and FileCheck's answer to its verdict."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from cuconform.checking.checks import Check
from cuconform.checking.filecheck import Mismatch
from cuconform.record import FAILING, Symptom
from cuconform.record.symptoms import symptom_of
from cuconform.runner.events import Undecided, Variant
from cuconform.runner.outcome import Outcome

UNDECIDED = "undecided"
_ANY_ANSWER = ["waited", "overtook", "blocked", "returned"]


class Judged(NamedTuple):
    status: str
    outcome: Outcome
    mismatch: Mismatch | None = None
    checks: tuple[Check, ...] = ()
    shown: Symptom | None = None  # if it showed more than its event and its reason hold

    @property
    def event(self) -> Variant:
        return self.outcome.event

    @property
    def check_lines(self) -> list[str]:
        return [f"CHECK{check.suffix}: {check.pattern}" for check in self.checks]

    @property
    def symptom(self) -> Symptom:
        if self.shown:
            return self.shown
        # A crash takes the lines with it, so those that are spared one must not differ by theirs.
        silent = self.status != "fail" or self.outcome.skipped
        error = self.outcome.reason.cause if self.outcome.reason else ""
        symptom = symptom_of([] if silent else self.event.lines, self.check_lines, error)
        symptom.unknown = ["prints"] if silent and self.status == "fail" else []
        return symptom


def verdict(outcome: Outcome, mismatch: Mismatch | None) -> str:
    if outcome.reason:
        return outcome.reason.status
    if mismatch:
        return "fail"
    return "inconclusive" if outcome.event.inconclusive or outcome.event.undecided else "pass"


def waived_answers(event: Variant) -> tuple[str, ...]:
    """The words that `undecided` may stand in for."""
    return tuple(sorted({word for entry in event.undecided for word in entry.answers}))


def _left_open(first: Variant, why: str) -> Variant:
    lines = list(first.lines)
    for line in first.patient:
        lines[line] = f"{lines[line].rpartition(' ')[0]} {UNDECIDED}"
    opened = [Undecided(line, _ANY_ANSWER) for line in first.patient]
    return Variant(lines=lines, undecided=opened, inconclusive=why)


def merge_patient(earlier: Outcome, later: Outcome, *, last: bool) -> Outcome:
    """The first try, with only its patient lines revised: no retry hides a violation."""
    if later.reason and later.reason.status in FAILING:
        return later
    first, retry = earlier.event, later.event
    if later.reason or len(retry.lines) != len(first.lines):
        doubt = later.reason and later.reason.status == "inconclusive" and later.reason.cause
        if not last or not (why := doubt or retry.inconclusive):
            return earlier
        # The longer window settled nothing, so all that was only waited for is open.
        retry = _left_open(first, why)
    merged = replace(first, lines=list(first.lines), patient=[], undecided=list(first.undecided))
    undecided = {entry.line: entry for entry in retry.undecided}
    for line in first.patient:
        if line in undecided and last:
            merged.undecided.append(undecided[line])
            merged.inconclusive = merged.inconclusive or retry.inconclusive or UNDECIDED
        elif line in undecided or line in retry.patient:
            merged.patient.append(line)
            continue
        merged.lines[line] = retry.lines[line]
    return Outcome(merged)
