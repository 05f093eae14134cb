"""A whole mutation run: the cases without a fault, then each fault in turn."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cuconform.cases import selection
from cuconform.cases.loader import Loader
from cuconform.judging.session import Session
from cuconform.mutation.library import FaultLibrary, FaultSelection
from cuconform.mutation.scores import Score, Scores
from cuconform.mutation.trials import Trials
from cuconform.options import RunOptions
from cuconform.progress import Listener
from cuconform.runner import drivers
from cuconform.support.errors import CannotJudge, Stopped
from cuconform.support.inherited import Alarm, stopping_on_signals

FORMAT = 1


class Plan(NamedTuple):
    until: str
    most_cases: int | None
    jobs: int = 1
    costly: frozenset[str] = frozenset()


def _identify(options: RunOptions, clean: Session, scratch: Path, stop: threading.Event) -> None:
    with suppress(CannotJudge):
        if clean.identify()[0].api_version:
            return
    with closing(Session(options, scratch, stop)) as bare:
        bare.identify()  # the driver's own complaint is the clearer one
    raise CannotJudge("the driver does not start; see why with 'cuconform run'")


def run_campaign(
    library: FaultLibrary,
    wanted: FaultSelection,
    options: RunOptions,
    plan: Plan,
    listener: Listener,
    scratch: Path,
    tried: Callable[[Score], None] = lambda _: None,
) -> Scores:
    """`listener` hears of the cases without a fault, and `tried` of each fault."""
    began, stop = time.monotonic(), Alarm()
    names = selection.find(options)
    scores = Scores(FORMAT, *drivers.identity(None, options), [])
    faults = wanted.faults()
    with stopping_on_signals(stop), ExitStack() as stack, suppress(Stopped):
        loader = Loader(scratch, stop)
        chosen = selection.choose(loader.load_all(names), options)
        clean = stack.enter_context(closing(Session(library.wrap(options, ""), scratch, stop)))
        _identify(options, clean, scratch, stop)
        if not (clean.driver.reference or options.gpu_faults):
            raise CannotJudge(
                "a wrong argument or order can make the GPU fault and log an Xid; "
                "allow that with --gpu-faults, or use --driver reference"
            )
        clean.take_gpu(listener.note)
        scores.gpu = clean.gpu
        scores.driver.reference = clean.driver.reference
        scores.driver.api_version = clean.driver.api_version
        scores.driver.kernel_version = clean.driver.kernel_version
        listener.started(scores.driver, scores.gpu, len(chosen))

        if plan.jobs > 1 and not clean.driver.reference:
            raise CannotJudge("one process uses a GPU at a time; --jobs is for the reference")
        trials = Trials(library, options, clean, scratch, stop, plan.costly)
        chosen.sort(key=lambda each: each.case.needs_own_process)
        for control in trials.each(trials.control, chosen, plan.jobs):
            trials.admit(control)
            listener.finished(control.result)
        if stop.is_set():
            raise Stopped
        usable = [control.result for control in trials.controls]
        if not usable:
            raise CannotJudge("no case passes without a fault; see why with 'cuconform run'")
        scores.unusable_cases = sorted({c.case.name for c in chosen} - {r.name for r in usable})
        # The library has faults for all of cuda.h. With cases that the user chose, one that they
        # never meet is a finding; with the whole suite it is a function that is not covered yet.
        if not (options.paths or options.areas or options.rules):
            called = {name for control in trials.controls for name in control.calls}
            left_out = wanted.out_of_reach(called)
            scores.left_out = len(left_out)
            scores.uncalled_functions = sorted({fault.function for fault in left_out} - called)
            faults = wanted.faults(without=left_out)
        by_name = {fault.name: fault for fault in faults}
        run = partial(trials.run, until=plan.until, most_cases=plan.most_cases)
        for score in trials.each(run, faults, plan.jobs):
            trials.note_tripped(by_name[score.fault], score)
            scores.faults.append(score)
            tried(score)
        must = {name for name, rule in loader.catalogue.rules.items() if rule.level == "must"}
        scores.untripped_rules = sorted(must - trials.tripped_rules)
        scores.untripped_cases = sorted({result.name for result in usable} - trials.tripped_cases)
    reached = {score.fault for score in scores.faults}
    scores.not_reached = [fault.name for fault in faults if fault.name not in reached]
    scores.seconds = round(time.monotonic() - began, 3)
    return scores
