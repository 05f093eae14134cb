"""Runs cases against one fault after another, and decides what counts as a catch."""

from __future__ import annotations

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain, starmap
from pathlib import Path
from tempfile import mkdtemp
from typing import TypeVar

from cuconform.cases import ranking
from cuconform.cases.loader import Chosen
from cuconform.costs import verdict
from cuconform.judging import measuring
from cuconform.judging.session import Session
from cuconform.mutation import unobservable
from cuconform.mutation.library import Fault, FaultLibrary
from cuconform.mutation.scores import CAUGHT, SURVIVED, UNOBSERVABLE, UNTRIGGERED, Catch, Score
from cuconform.options import RunOptions
from cuconform.record import FAILING, LETTER, Axes, CaseResult, Figure, function_of
from cuconform.record.axes import Grid
from cuconform.record.model import ALONE
from cuconform.support.errors import Stopped
from cuconform.support.pool import in_parallel
from cuconform.upgrade import costs, wording
from cuconform.upgrade.changes import NOT_RUN, Change, Kind, case_changes

Item = TypeVar("Item")
T = TypeVar("T")

FIRST, NEW, EVERY = "first", "new", "every"
# Failing is slow, so a case that is likely to fail tries a few variants before the rest.
_BATCH_ENDS = (2, 12, 96)


@dataclass
class Control:
    """A case as it ran with no fault."""

    chosen: Chosen
    result: CaseResult
    calls: frozenset[str]


def evidence(fault: Fault, before: CaseResult, after: CaseResult) -> str:
    """How `after` shows the fault, which struck while it ran; empty if it does not."""
    if fault.effect == "legal":
        return _change_shown(before, after)
    # Any other crash may be the fault library's own.
    failures = ("fail",) if fault.effect == "violation" else ("fail", "crash")
    for finding in after.findings:
        if finding.status in failures:
            turned = (LETTER["pass"], LETTER[finding.status])
            whole = before.status == "pass"
            if whole or turned in zip(before.verdicts, after.verdicts):
                return wording.reason(finding)
    return _change_shown(before, after) if fault.effect == "unknown" else ""


def _shown(before: CaseResult, after: CaseResult) -> list[Change]:
    kinds = Kind.REGRESSION, Kind.LOST, Kind.OBSERVATION
    return [c for c in case_changes(before, after) if c.kind in kinds and c.after != NOT_RUN]


def _change_shown(before: CaseResult, after: CaseResult) -> str:
    shown = _shown(before, after)
    return f"diff --strict shows {wording.transition(shown[0])}" if shown else ""


def _enough(fault: Fault, before: CaseResult, after: CaseResult) -> list[Axes]:
    """The first variant that changed, with those before it if the fault may have needed them."""
    ran = list(after.each_variant())
    first = next((n for n, (_, status) in enumerate(ran) if status in FAILING), None)
    if first is None:  # an observation has changed, or a figure
        grid = Grid([axes for axes, _ in ran], [{}])
        masks = (grid.cells(clause) for each in _shown(before, after) for clause in each.when)
        first = min(((mask & -mask).bit_length() - 1 for mask in masks if mask), default=0)
    start = 0 if fault.name.startswith("rarely:") else first
    return [axes for axes, _ in ran[max(start - fault.lasts, 0) : first + 1]]


class Trials:
    def __init__(
        self,
        library: FaultLibrary,
        options: RunOptions,
        clean: Session,
        scratch: Path,
        stop: threading.Event,
        costly: frozenset[str],  # cases to try after others as likely
    ) -> None:
        self._library, self._options, self._clean = library, options, clean
        self._scratch, self._stop, self._costly = scratch, stop, costly
        self._process = os.getpid()
        self._other_controls: dict[tuple[str, str], CaseResult] = {}
        self._figures: dict[str, list[Figure]] = {}  # of each case, with no fault
        # For each part of a systematic fault's name, the cases that have caught one.
        self._catchers: dict[str, set[str]] = defaultdict(set)
        self.controls: list[Control] = []
        self.tripped_cases: set[str] = set()
        self.tripped_rules: set[str] = set()

    def each(self, work: Callable[[Item], T], items: Sequence[Item], jobs: int) -> Iterator[T]:
        """In the order of the items. Once a signal has come, those that were finished."""

        def task(index: int) -> list[T]:
            if self._process != os.getpid():  # a worker needs counters and a runner of its own
                self._process, self._scratch = os.getpid(), Path(mkdtemp(dir=self._scratch))
                self._library.count_in(self._scratch)
                self._clean = self._session("", self._options.personality)
            with suppress(Stopped):
                return [] if self._stop.is_set() else [work(items[index])]
            return []

        tasks = zip(range(len(items)))
        if jobs == 1:
            return chain.from_iterable(starmap(task, tasks))
        self._clean.supervisor.close()
        return chain.from_iterable(in_parallel(task, tasks, len(items), jobs, self._stop))

    def control(self, chosen: Chosen) -> Control:
        before = self._library.counts().calls
        result = self._clean.judge(*chosen)
        calls = self._library.counts().calls
        return Control(chosen, result, frozenset(f for f in calls if calls[f] > before[f]))

    def admit(self, control: Control) -> None:
        if control.calls and LETTER["pass"] in control.result.verdicts:
            self.controls.append(control)

    def note_tripped(self, fault: Fault, score: Score) -> None:
        catchers = {catch.case for catch in score.catches}
        self.tripped_cases |= catchers
        for result in (each.result for each in self.controls if each.result.name in catchers):
            self.tripped_rules.update(filter(fault.breaks, result.rules))

    def _session(self, fault: str, personality: str | None) -> Session:
        options = self._library.wrap(replace(self._options, personality=personality), fault)
        session = Session(options, self._scratch, self._stop)
        own, clean = session.devices, self._clean.devices
        own.driver, own.gpu, own.uuids = clean.driver, clean.gpu, clean.uuids
        return session

    def _candidates(self, fault: Fault) -> list[Control]:
        """The cases that can meet the fault, those most likely to catch it first."""

        def order(control: Control) -> tuple[int, bool, bool, int, float]:
            result = control.result
            caught = sum(result.name in self._catchers[part] for part in fault.name.split(":"))
            rank = min(map(fault.rank, result.rules), default=len(fault.rules))
            return (
                -caught,
                rank == len(fault.rules),
                result.name in self._costly,
                rank,
                result.seconds,
            )

        def suits(control: Control) -> bool:
            case = control.chosen.case
            if any(rule.startswith("cost.") for rule in fault.rules):
                return case.gives_figures if fault.effect == "costly" else case.seeks_leaks
            return control.result.area != "cost" or not case.gives_figures

        meeting = (each for each in self.controls if each.calls & fault.calls)
        return sorted(filter(suits, meeting), key=order)

    def _would_add(self, fault: Fault, result: CaseResult) -> bool:
        broken = set(filter(fault.breaks, result.rules))
        return bool(broken) and not (
            result.name in self.tripped_cases and broken <= self.tripped_rules
        )

    def _batches(self, fault: Fault, control: Control) -> Iterator[list[int]]:
        variants = control.chosen.variants
        if not (variants and any(map(fault.breaks, control.result.rules))):
            yield variants
            return
        spread = ranking.spread(variants, 0)
        for start, end in zip((0, *_BATCH_ENDS), (*_BATCH_ENDS, None)):
            if batch := sorted(spread[start:end]):
                yield batch

    def _without_fault(self, control: Control, personality: str | None) -> CaseResult:
        if personality == self._options.personality:
            return control.result
        key = (control.result.name, personality or "")
        if key not in self._other_controls:
            with closing(self._session("", personality)) as session:
                self._other_controls[key] = session.judge(*control.chosen)
        return self._other_controls[key]

    def run(self, fault: Fault, until: str, most_cases: int | None) -> Score:
        began = time.monotonic()
        score = Score(fault.name, fault.group, fault.summary, UNTRIGGERED)
        personality = self._options.personality
        if self._clean.driver.reference and fault.personality:
            personality = fault.personality
        self._library.reset_strikes()
        with closing(self._session(fault.name, personality)) as own:
            for control in self._candidates(fault):
                if score.cases_run == most_cases or (score.catches and until == FIRST):
                    break
                if score.catches and until == NEW and not self._would_add(fault, control.result):
                    continue
                score.cases_run += 1
                if fault.effect == "costly":
                    self._try_figures(fault, control, own, score)
                elif fault.lasts or not self._settled_warm(fault, control, own, score):
                    self._clean.supervisor.close()  # one process uses the GPU at a time
                    self._try_apart(fault, control, own, personality, score)
        hardware = None if self._clean.driver.reference else self._clean.gpu.sm
        if score.catches:
            score.status, score.note = CAUGHT, ""
        elif reason := unobservable.reason_for(fault.name, hardware):
            score.status, score.note = UNOBSERVABLE, reason
        elif self._library.counts().strikes:
            score.status = SURVIVED
        score.seconds = round(time.monotonic() - began, 3)
        return score

    def _judge(
        self, session: Session, control: Control, batch: list[int]
    ) -> tuple[CaseResult, bool]:
        """The result, and whether the fault struck meanwhile."""
        if self._stop.is_set():
            raise Stopped
        earlier = self._library.counts().strikes
        result = session.judge(control.chosen.case, batch)
        counts = self._library.counts()
        return result, counts.strikes > earlier or counts.lasting_strikes > 0

    def _settled_warm(self, fault: Fault, control: Control, own: Session, score: Score) -> bool:
        """Tries a case in the process that is already up, as a GPU takes half a second to start.

        Other faults have had their turn there, so what fails must then pass with the fault off.
        """
        own.supervisor.close()
        for batch in self._batches(fault, control):
            with self._library.switched_on(fault):
                result, struck = self._judge(self._clean, control, batch)
            self._clean.supervisor.forgive()
            how = evidence(fault, control.result, result) if struck else ""
            if not how and result.status in ("pass", "unsupported", control.result.status):
                continue
            again, _ = self._judge(self._clean, control, batch)
            if (
                again.status not in ("pass", control.result.status)
                or self._clean.supervisor.gave_up
            ):
                self._clean.supervisor.gave_up = None
                return False
            if how and evidence(fault, again, result):
                self._note_catch(fault, control, result, how, score)
                break
            score.note = f"not counted: {result.status} in {result.name}"
        return True

    def _try_apart(
        self,
        fault: Fault,
        control: Control,
        own: Session,
        personality: str | None,
        score: Score,
    ) -> None:
        for batch in self._batches(fault, control):
            result, struck = self._judge(own, control, batch)
            # The last test costs a run of its own under another personality.
            how = (
                struck
                and evidence(fault, control.result, result)
                and evidence(fault, self._without_fault(control, personality), result)
            )
            if result.failed:
                own.supervisor.close()  # what went wrong must not fail the next case
            if result.failed and result.verdicts != control.result.verdicts:
                score.note = f"not counted: {result.status} in {result.name}"
            if how:
                self._note_catch(fault, control, result, how, score)
                return

    def _try_figures(self, fault: Fault, control: Control, own: Session, score: Score) -> None:
        """One sample a side will do, since these faults are gross."""
        case, function = control.chosen.case, function_of(fault.function, revised=False)
        self._clean.supervisor.close()
        if case.name not in self._figures:
            with closing(self._session("", self._options.personality)) as clean:
                clean.supervisor.measuring = True
                self._figures[case.name] = clean.judge(*control.chosen).figures
        wanted = [each for each in self._figures[case.name] if function in ("", *each.calls)]
        strikes = self._library.counts().strikes
        measuring.sample(own, [case], twice := deepcopy(wanted))
        for figure in (each for each in twice if each.samples[1:]):
            old, new = figure.readings(ALONE)
            found = verdict.judge(figure, [old], [new], verdict.APART)
            if found.felt and self._library.counts().strikes > strikes:
                how = f"diff shows {costs.line(found)}"
                return self._note_catch(fault, control, control.result, how, score)
        return None

    def _note_catch(
        self, fault: Fault, control: Control, result: CaseResult, how: str, score: Score
    ) -> None:
        score.catches.append(Catch(result.name, how, _enough(fault, control.result, result)))
        self.note_tripped(fault, score)
        if len(score.catches) == 1:
            for part in fault.name.split(":"):
                self._catchers[part].add(result.name)
