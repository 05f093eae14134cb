"""One fuzzing run: programs go to one long-lived runner, and failures come back as small cases."""

from __future__ import annotations

import itertools
import time
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Callable, NamedTuple

from cuconform import suite
from cuconform.fuzz import kernels, pipelines, signatures
from cuconform.fuzz.history import generator, policy
from cuconform.fuzz.history.program import History
from cuconform.fuzz.program import Program
from cuconform.fuzz.search import GpuFaulted, Listener, Plan, Search, searching
from cuconform.fuzz.shrink import Shrinker, failures
from cuconform.options import RunOptions
from cuconform.record import CaseResult, Record
from cuconform.support.dice import Dice
from cuconform.support.errors import Stopped
from cuconform.support.inherited import Alarm, stopping_on_signals

Steps = Generator[None, None, None]

GENERATORS: dict[str, Callable[[Dice], Program]] = {
    "arguments": signatures.generate,
    "order": partial(generator.generate, policy.ORDER),
    "history": partial(generator.generate, policy.HISTORY),
}


def program_for(seed: int, kind: str, number: int) -> Program:
    return GENERATORS[kind](Dice(f"{seed} {kind} {number}"))


def _one_by_one(search: Search, kind: str) -> Steps:
    """For the kinds in GENERATORS, where each program is a case."""
    for number in itertools.count():
        program = program_for(search.plan.seed, kind, number)
        if isinstance(program, History):
            program = program.without(search.avoided)
        result = search.trial(text := program.text(), {})
        assert result
        if result.mistake and not failures(result):
            raise search.own_bug(text, result.mistake)
        search.tallies[kind].add(result)
        if isinstance(program, signatures.Module):
            search.tallies[kind].kernels += len(program.kernels)
        search.listener.finished(result)
        if failures(result):
            _shrink(search, kind, number, program, result)
        yield


def _shrink(search: Search, kind: str, number: int, program: Program, result: CaseResult) -> None:
    shrinker = Shrinker(program, result, search.trial)
    try:
        shrinker.run(search.shrink_seconds)
        # A driver that remembers may have failed the shrunk case for an earlier one's sake.
        if kind == "history" and not failures(search.trial_afresh(shrinker.text, {})):
            shrinker = Shrinker(program, result, search.trial_afresh)
            shrinker.run(search.shrink_seconds)
        # Under every variant, to learn which axes matter.
        if shrinker.text not in search.found and failures(whole := search.trial(shrinker.text, {})):
            assert whole
            shrinker.result = whole
    finally:  # an interrupted run keeps what it has
        notes = [f"{kind} program {number} of seed {search.plan.seed}", shrinker.caveat]
        search.keep(kind, shrinker.text, shrinker.result, "; ".join(filter(None, notes)))
    if isinstance(shrinker.program, History):
        search.avoid(shrinker.program.suspect(), "a finding has that")


class Kind(NamedTuple):
    run: Callable[[Search, str], Steps]  # pauses wherever the run may end
    turns: int = 1  # in a row, when kinds alternate
    max_findings: int = Plan.max_findings  # the command's default


KINDS = {
    # A module holds ten kernels and takes every launch route, so it costs as much as three orders.
    "arguments": Kind(_one_by_one),
    "order": Kind(_one_by_one, turns=3),
    "history": Kind(_one_by_one),
    "kernels": Kind(kernels.run, max_findings=200),
    "pipelines": Kind(pipelines.run),
}


def _take_turns(search: Search) -> None:
    with ExitStack() as stack:
        turns: list[Steps] = []
        for name, kind in KINDS.items():
            if name in search.plan.kinds:
                turns += [stack.enter_context(closing(kind.run(search, name)))] * kind.turns
        for steps in itertools.cycle(turns):
            ended = next(steps, True)
            ran = sum(tally.programs for tally in search.tallies.values())
            if ended or search.is_over() or ran >= (search.plan.programs or ran + 1):
                return


def run_campaign(options: RunOptions, plan: Plan, listener: Listener | None = None) -> Record:
    """Like `suite.run_suite`. The record has a case for each kind, and one for each finding."""
    began, stop = time.monotonic(), Alarm()
    incomplete = suite.INTERRUPTED
    opened = searching(options, plan, listener or Listener(), stop)
    with stopping_on_signals(stop), opened as search, suppress(Stopped):
        search.start()
        with suppress(GpuFaulted):
            _take_turns(search)
        incomplete = ""
    seconds = time.monotonic() - began
    record = suite.record_of(search.session, search.loader, options, search.results(), seconds)
    record.incomplete = incomplete
    return record
