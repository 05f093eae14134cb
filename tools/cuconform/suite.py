"""Runs a selection of cases: options in, record out. Other commands build on `run_suite`."""

from __future__ import annotations

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import chain

from cuconform import __version__
from cuconform.cases import selection
from cuconform.cases.loader import Loader
from cuconform.judging import measuring, schedule, timed
from cuconform.judging.session import Session
from cuconform.options import RunOptions
from cuconform.progress import Listener
from cuconform.record import CaseResult, Record, Settings, summarize
from cuconform.record.exits import exit_code
from cuconform.runner import drivers
from cuconform.runner.supervisor import GPU_FAULTED
from cuconform.support.errors import Stopped
from cuconform.support.inherited import Alarm, stopping_on_signals
from cuconform.support.scratch import scratch_folder

__all__ = ["INTERRUPTED", "exit_code", "record_of", "run_suite"]

INTERRUPTED = "interrupted"
FAILED_FAST = "stopped at the first failure"


def run_suite(options: RunOptions, listener: Listener | None = None) -> Record:
    """Raises CannotJudge for bad cases or no driver.

    A signal does not raise: it gives a record whose `incomplete` is INTERRUPTED.
    """
    listener = listener or Listener()
    began, stop = time.monotonic(), Alarm()
    done: dict[str, CaseResult] = {}
    busy: list[str] = []
    incomplete = INTERRUPTED
    with stopping_on_signals(stop), scratch_folder() as scratch, ExitStack() as stack:
        loader = Loader(scratch, stop, listener.note)
        session = stack.enter_context(closing(Session(options, scratch, stop)))
        pool = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(stop.set)  # on the way out, so that the pool has nothing to wait for
        identified = pool.submit(session.identify)  # a driver starts slowly
        names = selection.find(options, listener.note)
        wanted = list(names.values())
        with suppress(Stopped):
            chosen = selection.choose(loader.load_all(names), options)
            wanted = [each.case.name for each in chosen]
            driver, gpu = identified.result()
            listener.saw_devices(session.devices.uuids)
            digest = pool.submit(drivers.file_hash, driver.path)
            session.take_gpu(listener.note)
            listener.started(driver, gpu, len(chosen))
            if sum(each.case.starts_process for each in chosen) > 1:
                stack.enter_context(session.keeping_driver_open())
            pairs = listener.before_pairs if options.peers else None
            last = [each for each in chosen if each.case.measures and not options.seconds]
            others = [each for each in chosen if not each.case.measures]
            judging = (
                timed.judge_within(session, chosen, options.seconds, began + options.seconds, stop)
                if options.seconds
                else schedule.judge_all(session, others, stop, pairs)
            )
            measured = measuring.judge_all(session, last, busy)
            for result in chain(*(stack.enter_context(closing(g)) for g in (judging, measured))):
                if result.name not in done:
                    listener.finished(result)
                done[result.name] = result
                if options.fail_fast and result.failed and not stop.is_set():
                    incomplete = FAILED_FAST
                    stop.set()
            if options.seconds and not stop.is_set():
                incomplete = timed.shortfall(chosen, done)
                wanted = wanted if incomplete else list(done)
            driver.sha256 = digest.result()
    results = [done[name] for name in sorted(done)]
    record = record_of(session, loader, options, results, time.monotonic() - began)
    record.busy = max(busy, default="")
    record.not_reached = sorted(set(wanted) - set(done))
    record.incomplete = incomplete if record.not_reached else ""
    return record


def record_of(
    session: Session, loader: Loader, options: RunOptions, results: list[CaseResult], seconds: float
) -> Record:
    death = session.supervisor.gave_up
    gave_up = f"nothing gets through this driver: it {death}" if death else ""
    if session.driver.start_error:
        gave_up = str(death)
    elif death is GPU_FAULTED:
        gave_up = "the GPU faulted; --gpu-faults goes on after that"
    rules = loader.catalogue.for_record(results)
    counted = results if any(result.failed for result in results) else []
    passing = Counter(name for result in counted for name in result.passing_calls)
    environment = drivers.recorded_environment(session.supervisor.launch)
    scale = 0.0 if options.timeout_scale == 1 else options.timeout_scale
    return Record(
        session.driver,
        summarize(results, seconds),
        [replace(result, passing_calls=[], figures=[]) for result in results],
        figures=[figure for result in results for figure in result.figures],
        passing_calls=dict(sorted(passing.items())),
        gave_up=gave_up,
        suite_version=__version__,
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds)),
        gpu=session.gpu,
        host=drivers.this_host(),
        settings=Settings(
            environment, scale, options.quick, options.thin, options.only, options.seconds
        ),
        functions=sorted(name for name in session.supervisor.called if name.startswith("cu")),
        rules=rules,
    )
