"""Runs the variants of a case, checks each by itself, and retries where patience may help."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cuconform.checking.checks import Check, resolve
from cuconform.checking.filecheck import FileCheck, Job, Mismatch
from cuconform.judging.pipeline import Transcript
from cuconform.judging.verdict import Judged, merge_patient, verdict, waived_answers
from cuconform.runner.description import Description
from cuconform.runner.hazards import STRIKES
from cuconform.runner.outcome import Outcome
from cuconform.runner.supervisor import Supervisor
from cuconform.support.errors import CaseError

LAST_PATIENCE = 2


class Checker:
    """Gives every verdict of one case. Equal variants cost a dictionary look-up."""

    def __init__(self, filecheck: FileCheck, path: Path, checks: list[Check]) -> None:
        self._filecheck, self._path, self._checks = filecheck, path, checks
        self._used = {check.prefix for check in checks}
        self._in_order = all(check.suffix != "-DAG" for check in checks)
        self._numbers: dict[object, int] = {}
        self._jobs: list[Job] = []
        self._answers: list[Mismatch | None] = []

    def judge(self, variants: Sequence[Transcript]) -> list[Judged]:
        numbers = [
            self._number(given) if self._counts(given.outcome) else None for given in variants
        ]
        if fresh := self._jobs[len(self._answers) :]:
            answers = self._filecheck.check(self._path, fresh)
            self._answers += [answers[job] for job in fresh]
        judged = []
        for outcome, number in zip((given.outcome for given in variants), numbers):
            mismatch = None if number is None else self._answers[number]
            unsure = ["", *(outcome.event.lines[line] for line in outcome.event.patient)]
            if outcome.reason and mismatch and mismatch.expected and mismatch.actual not in unsure:
                outcome = Outcome(outcome.event)
            elif outcome.reason:
                number = mismatch = None
            checks = () if number is None else self._jobs[number].checks
            judged.append(Judged(verdict(outcome, mismatch), outcome, mismatch, checks))
        return judged

    def _counts(self, outcome: Outcome) -> bool:
        """What looks like a mistake of the case is the driver's failure after a wrong line.

        Lines that may come in any order cannot be judged until all of them are there.
        """
        event = outcome.event
        return not outcome.reason or bool(event.mistake and event.lines and self._in_order)

    def _number(self, given: Transcript) -> int:
        event = given.outcome.event
        answers = waived_answers(event) if event.undecided else ()
        prefixes, lines = frozenset(self._used.intersection(given.prefixes)), tuple(event.lines)
        key = (*given.defines.items(), prefixes, answers, lines)
        if (number := self._numbers.get(key)) is None:
            checks = resolve(self._checks, prefixes, given.defines, answers)
            if not any(check.lines_matched for check in checks):
                raise CaseError(self._path, 1, 1, "no check line applies to what %check was given")
            number = self._numbers[key] = len(self._jobs)
            self._jobs.append(Job(checks, lines))
        return number


def _may_be_impatient(judged: Judged) -> bool:
    if judged.status != "fail" or not judged.mismatch:
        return False
    # A longer window cannot mend a line that already says what its check does.
    lines = judged.event.lines
    checks = [check for check in judged.checks for _ in range(check.lines_matched)]
    in_order = all(not c.suffix or c.suffix.startswith("-COUNT-") for c in judged.checks)
    paired = in_order and len(lines) == len(checks)
    return any(not paired or lines[line] != checks[line].pattern for line in judged.event.patient)


def _may_be_decided(judged: Judged) -> bool:
    reason = judged.outcome.reason
    return judged.status == "inconclusive" and not (reason and reason.mistake)


def _symptom(judged: Judged) -> tuple[int, str]:
    assert judged.mismatch
    return judged.mismatch.line, judged.mismatch.actual.rpartition(" ")[2]


def run_variants(
    supervisor: Supervisor,
    checker: Checker,
    case: Description,
    indices: Sequence[int],
    trace: bool,
) -> dict[int, Judged]:
    outcomes = supervisor.run(case, indices, 0, trace)
    given = [Transcript.of(case, *each) for each in outcomes.items()]
    results = dict(zip(outcomes, checker.judge(given)))
    fruitless = 0
    confirmed: Counter[tuple[int, str]] = Counter()

    def retried(index: int, judged: Judged) -> Judged:
        for patience in range(1, LAST_PATIENCE + 1):
            impatient = _may_be_impatient(judged)
            if not impatient and not _may_be_decided(judged):
                break
            outcome = supervisor.run(case, [index], patience, trace)[index]
            if impatient:
                outcome = merge_patient(judged.outcome, outcome, last=patience == LAST_PATIENCE)
            [judged] = checker.judge([Transcript.of(case, index, outcome)])
        return judged

    for index, first in results.items():
        if _may_be_decided(first) and fruitless < STRIKES:
            results[index] = retried(index, first)
            fruitless += results[index].status == "inconclusive"
        elif _may_be_impatient(first) and confirmed[_symptom(first)] < STRIKES:
            results[index] = final = retried(index, first)
            if final.mismatch and _symptom(final) == _symptom(first):
                confirmed[_symptom(first)] += 1
    return results
