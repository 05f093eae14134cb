"""Measures again what seems to differ, with the drivers taking turns on one machine."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing

from cuconform.cases import selection
from cuconform.cases.loader import Loader
from cuconform.costs import records, verdict
from cuconform.judging import measuring
from cuconform.judging.session import Session
from cuconform.options import RunOptions
from cuconform.record import Figure, Record
from cuconform.record.model import ALONE, BUSY, IN_TURN
from cuconform.support.scratch import scratch_folder

MOST_TURNS = 8
_FEWEST_TURNS = 4  # of a time
_FEW_TURNS = 3  # of an amount, or of a program's figure: it may take minutes
_MOST_BUSY = 1
_GROSS = 3.0


def _is_open(was: Figure, now: Figure, run: Record) -> bool:
    """Whether another turn could tell more."""
    margins, turns = records.margins_for(run, in_turn=True), now.taken.count(IN_TURN)
    old, new = (each.readings(IN_TURN) or each.readings(ALONE + BUSY) for each in (was, now))
    found = verdict.judge(now, old, new, margins)
    if now.kind != "time":
        return turns < _FEW_TURNS and (turns > 0 or found.word != verdict.SAME)
    settled = found.word != verdict.UNDECIDED and found.size >= _GROSS
    return 0 < turns < _FEWEST_TURNS or (
        found.size >= margins.noticed**0.7 and not (turns and settled)
    )


def _open_figures(runs: Sequence[Record]) -> set[tuple[str, ...]]:
    first, *others = runs
    return {
        now.identity
        for run in others
        if not records.why_unlike(first, run)
        for was, now in records.pairs(first, run)
        if _is_open(was, now, run)
    }


def take_turns(sides: Sequence[RunOptions], runs: Sequence[Record]) -> bool:
    """Whether any were needed. A turn counts for all the drivers or for none."""
    if not (wanted := _open_figures(runs)):
        return False
    stop, busy_turns = threading.Event(), 0
    with scratch_folder() as scratch, ExitStack() as stack:
        names = {case for case, *_ in wanted}
        paths = {path: name for path, name in selection.find(sides[0]).items() if name in names}
        cases = sorted(Loader(scratch, stop).load_all(paths), key=measuring.in_order)
        sessions = [stack.enter_context(closing(Session(side, scratch, stop))) for side in sides]
        for session, run in zip(sessions, runs):
            session.devices.driver, session.devices.gpu = run.driver, run.gpu
        on_gpu = min(sessions, key=lambda session: session.driver.reference)
        on_gpu.devices.take(lambda _: None)
        company = stack.enter_context(measuring.by_itself(on_gpu))
        for turn in range(MOST_TURNS):
            taken = measuring.Taken()
            for session, run in list(zip(sessions, runs))[:: 1 if turn % 2 else -1]:
                figures = [each for each in run.figures if each.identity in wanted]
                taken += measuring.sample(session, cases, figures)
            busy_turns += bool(measuring.keep(taken, company, IN_TURN))
            if busy_turns > _MOST_BUSY or not (wanted := wanted & _open_figures(runs)):
                break
    return True
