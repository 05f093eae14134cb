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
from cuconform.record import Figure, Record, summarize
from cuconform.record.model import IN_TURN
from cuconform.support.scratch import scratch_folder

MOST_TURNS = 7
_FEW_TURNS = 3  # of a stated figure, since a program may take minutes
_TURNS_FOR_EXIT_1 = 5
_GROSS = 3.0  # a ratio that needs no more of them
_MOST_BUSY = 1


def _is_open(was: Figure, now: Figure, run: Record) -> bool:
    """Whether another turn could tell more. The verdict will rest on the turns alone."""
    margins, turns = records.margins_for(run, in_turn=True), now.taken.count(IN_TURN)
    every = verdict.judge(now, was.readings(), now.readings(), margins)
    if not now.kind:
        return turns < _FEW_TURNS and (turns > 0 or every.word != verdict.SAME)
    if now.kind != "time":  # an amount repeats, unless something else disturbed it
        return not turns and every.felt
    if not (turns and was.readings(IN_TURN)):  # a case with one sample is slow, and more in doubt
        return every.size >= margins.noticed ** (0.6 if now.samples[1:] else 3)
    if (found := records.by_turns(was, now, margins)).word in (verdict.BETTER, verdict.WORSE):
        return found.felt and every.size < _GROSS and turns < _TURNS_FOR_EXIT_1
    # Each turn costs a process, so late ones go to no gain.
    return (every.ratio if turns > 2 else every.size) >= margins.noticed


def _open_figures(first: Record, run: Record) -> set[tuple[str, ...]]:
    pairs = () if run is first or records.why_unlike(first, run) else records.pairs(first, run)
    return {now.identity for was, now in pairs if _is_open(was, now, run)}


def take_turns(sides: Sequence[RunOptions], runs: Sequence[Record]) -> bool:
    """Whether any were needed. The drivers that take a turn all measure the same figures."""
    doubts = [_open_figures(runs[0], run) for run in runs]
    if not (wanted := set().union(*doubts)):
        return False
    stop, busy_turns = threading.Event(), 0
    with scratch_folder() as scratch, ExitStack() as stack:
        names = {case for case, *_ in wanted}
        paths = {path: name for path, name in selection.find(sides[0]).items() if name in names}
        cases = sorted(Loader(scratch, stop).load_all(paths), key=measuring.in_order)
        opened = (Session(side, scratch, stop, run) for side, run in zip(sides, runs))
        sessions = [stack.enter_context(closing(each)) for each in opened]
        on_gpu = min(sessions, key=lambda session: session.driver.reference)
        on_gpu.devices.take(lambda _: None)
        company = stack.enter_context(measuring.by_itself(on_gpu))
        for turn in range(MOST_TURNS):
            taking = [n for n, each in enumerate(doubts) if each or n == 0]
            for session, run in ((sessions[n], runs[n]) for n in taking[:: 1 if turn % 2 else -1]):
                figures = [each for each in run.figures if each.identity in wanted]
                measuring.sample(session, cases, figures, run.cases)
                run.summary = summarize(run.cases, run.summary.seconds)
            figures = [each for run in runs for each in run.figures if each.identity in wanted]
            busy_turns += bool(company.label(figures, IN_TURN))
            doubts = [wanted & _open_figures(runs[0], run) for run in runs]
            if busy_turns > _MOST_BUSY or not (wanted := set().union(*doubts)):
                break
    return True
