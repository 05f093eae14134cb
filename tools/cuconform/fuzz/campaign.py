"""One fuzzing run: programs go to one long-lived runner, and failures come back as small cases."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Callable, NamedTuple

from cuconform import suite
from cuconform.cases.loader import Loader
from cuconform.fuzz import inputs, kernels, signatures, streams
from cuconform.fuzz.history import generator as histories
from cuconform.fuzz.history.program import History
from cuconform.fuzz.hunt import Found as Found
from cuconform.fuzz.hunt import GpuFaulted, Hunt
from cuconform.fuzz.hunt import Listener as Listener
from cuconform.fuzz.hunt import Plan as Plan
from cuconform.fuzz.program import FAULTING, TRAITS, Program, Steerable
from cuconform.fuzz.shrink import Shrinker, failures
from cuconform.judging.session import Session
from cuconform.options import RunOptions
from cuconform.record import CaseResult, Record
from cuconform.runner import drivers
from cuconform.support.dice import Dice
from cuconform.support.errors import Stopped
from cuconform.support.scratch import scratch_folder

Steps = Generator[None, None, None]

GENERATORS: dict[str, Callable[[Dice], Program]] = {
    "arguments": signatures.generate,
    "order": streams.generate,
    "history": histories.generate,
}


def program_for(seed: int, kind: str, number: int) -> Program:
    return GENERATORS[kind](Dice(f"{seed} {kind} {number}"))


def _one_by_one(hunt: Hunt, kind: str) -> Steps:
    """For the kinds in GENERATORS, where each program is a case."""
    for name, trait in TRAITS.items():
        case = CaseResult(name, "fail", [], 0)
        if any(entry.case and entry.concerns(hunt.session.driver, case) for entry in hunt.expected):
            hunt.avoid(trait, f"{name} is known to fail")
    for number in itertools.count():
        program = program_for(hunt.plan.seed, kind, number)
        if isinstance(program, Steerable):
            program = program.without(hunt.avoided)
        result = hunt.trial(program.text(), {})
        assert result
        hunt.tallies[kind].add(result)
        if isinstance(program, signatures.Module):
            hunt.tallies[kind].kernels += len(program.kernels)
        hunt.listener.finished(result)
        if failures(result):
            _shrink(hunt, kind, number, program, result)
        yield


def _shrink(hunt: Hunt, kind: str, number: int, program: Program, result: CaseResult) -> None:
    shrinker = Shrinker(program, result, hunt.trial)
    try:
        shrinker.run(hunt.shrink_seconds)
        # A driver that remembers may have failed the shrunk case for an earlier one's sake.
        if isinstance(program, History) and not failures(hunt.trial_afresh(shrinker.text, {})):
            shrinker = Shrinker(program, result, hunt.trial_afresh)
            shrinker.run(hunt.shrink_seconds)
        # Under every variant, to learn which axes matter.
        if shrinker.text not in hunt.found and failures(whole := hunt.trial(shrinker.text, {})):
            assert whole
            shrinker.result = whole
    finally:  # an interrupted run keeps what it has
        notes = [f"{kind} program {number} of seed {hunt.plan.seed}", shrinker.caveat]
        hunt.keep(kind, shrinker.text, shrinker.result, "; ".join(filter(None, notes)))
    if isinstance(shrinker.program, Steerable):
        hunt.avoid(shrinker.program.suspect(), "a finding has that")


class Kind(NamedTuple):
    search: Callable[[Hunt, str], Steps]  # pauses wherever the run may end
    turns: int = 1  # in a row, when kinds alternate
    max_findings: int = Plan.max_findings  # the command's default


KINDS = {
    # A module holds ten kernels and takes every launch route, so it costs as much as three orders.
    "arguments": Kind(_one_by_one),
    "order": Kind(_one_by_one, turns=3),
    "history": Kind(_one_by_one),
    "kernels": Kind(kernels.search, max_findings=200),
    "inputs": Kind(inputs.search, max_findings=200),
}


def _take_turns(hunt: Hunt) -> None:
    hunt.began = time.monotonic()
    with ExitStack() as stack:
        turns: list[Steps] = []
        for name, kind in KINDS.items():
            if name in hunt.plan.kinds:
                turns += [stack.enter_context(closing(kind.search(hunt, name)))] * kind.turns
        for steps in itertools.cycle(turns):
            ended = next(steps, True)
            ran = sum(tally.programs for tally in hunt.tallies.values())
            if ended or hunt.is_over() or ran >= (hunt.plan.programs or ran + 1):
                return


def run_campaign(options: RunOptions, plan: Plan, listener: Listener | None = None) -> Record:
    """Like `suite.run_suite`. The record has a case for each kind, and one for each finding."""
    options, listener = replace(options, end_at_gpu_fault=True), listener or Listener()
    began, stop = time.monotonic(), threading.Event()
    incomplete = suite.INTERRUPTED
    with suite.stopping_on_signals(stop), scratch_folder() as scratch, ExitStack() as stack:
        loader = stack.enter_context(closing(Loader(scratch, stop)))
        session = stack.enter_context(closing(Session(options, scratch, stop)))
        hunt = Hunt(options, plan, session, loader, scratch, listener)
        with suppress(Stopped):
            driver, gpu = session.identify()
            session.take_gpu(listener.note)
            driver.sha256 = drivers.file_hash(driver.path)
            listener.started(driver, gpu, plan.programs or 0)
            if not session.gpu_faults:
                hunt.avoided = FAULTING
            with suppress(GpuFaulted):
                _take_turns(hunt)
            incomplete = ""
    results = hunt.results()
    record = suite.record_of(session, loader, options, results, time.monotonic() - began)
    record.incomplete = incomplete
    return record
