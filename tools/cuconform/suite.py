"""Runs a selection of cases: options in, record out. Other commands build on `run_suite`."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from cuconform import __version__
from cuconform.cases import selection
from cuconform.cases.catalogue import REQUIRED_LEVELS
from cuconform.cases.loader import Chosen, Loader, refuse, require_cases
from cuconform.judging import timed
from cuconform.judging.session import Session
from cuconform.options import RunOptions
from cuconform.record import CaseResult, Driver, Gpu, Record, area_of, summarize
from cuconform.runner import drivers
from cuconform.runner.process import Alarm
from cuconform.runner.supervisor import GPU_FAULTED
from cuconform.support.errors import Stopped
from cuconform.support.inherited import stopping_on_signals as stopping_on_signals
from cuconform.support.scratch import scratch_folder

INTERRUPTED = "interrupted"
FAILED_FAST = "stopped at the first failure"
NO_CASE_RAN = "no case ran: all are unsupported here; use another driver or other cases"
MOST_INCONCLUSIVE = 0.05
MOST_WAITING = 16


class Listener:
    """Hears how a run is going, always on the thread that called `run_suite`."""

    def note(self, message: str) -> None:
        pass

    def saw_devices(self, uuids: list[str]) -> None:
        pass

    def before_pairs(self) -> None:
        """Only cases for two GPUs are left, and the run holds no GPU until this returns."""

    def started(self, driver: Driver, gpu: Gpu, cases: int) -> None:
        pass

    def finished(self, result: CaseResult) -> None:
        pass


def run_suite(options: RunOptions, listener: Listener | None = None) -> Record:
    """Raises CannotJudge for bad cases or no driver.

    A signal does not raise: it gives a record whose `incomplete` is INTERRUPTED.
    """
    listener = listener or Listener()
    began, stop = time.monotonic(), Alarm()
    names = selection.in_areas(require_cases(options.paths, listener.note), options.areas)
    if options.for_health:
        names = selection.for_health(names)
    names = selection.worth_loading(names, options)
    wanted = list(names.values())
    done: dict[str, CaseResult] = {}
    incomplete = INTERRUPTED
    with stopping_on_signals(stop), scratch_folder() as scratch, ExitStack() as stack:
        loader = stack.enter_context(closing(Loader(scratch, stop, listener.note)))
        session = stack.enter_context(closing(Session(options, scratch, stop)))
        pool = stack.enter_context(ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 7) + 1))
        stack.callback(stop.set)  # on the way out, so that the pool has nothing to wait for
        with suppress(Stopped):
            identified = pool.submit(session.identify)  # a driver starts slowly
            cases, problems = loader.load_each(names)
            loader.close()
            refuse(problems)
            chosen = selection.choose(cases, options)
            wanted = [each.case.name for each in chosen]
            driver, gpu = identified.result()
            listener.saw_devices(session.devices)
            digest = pool.submit(drivers.file_hash, driver.path)
            session.take_gpu(listener.note)
            listener.started(driver, gpu, len(chosen))
            if sum(each.case.starts_process for each in chosen) > 1:
                stack.enter_context(session.keeping_driver_open())
            if options.seconds:
                incomplete = _judge_in_time(session, chosen, options, began, stop, listener, done)
                wanted = wanted if incomplete else list(done)
            else:
                incomplete = _judge_all(session, pool, chosen, options, stop, listener, done)
            driver.sha256 = digest.result()
    results = [done[name] for name in sorted(done)]
    record = record_of(session, loader, options, results, time.monotonic() - began)
    record.not_reached = sorted(set(wanted) - set(done))
    record.incomplete = incomplete if record.not_reached else ""
    return record


def record_of(
    session: Session, loader: Loader, options: RunOptions, results: list[CaseResult], seconds: float
) -> Record:
    death = session.supervisor.gave_up
    gave_up = f"nothing gets through this driver: it {death}" if death else ""
    if death is GPU_FAULTED:
        gave_up = "the GPU faulted; --gpu-faults goes on after that"
    rules = loader.catalogue.for_record(results)
    counted = results if any(result.failed for result in results) else []
    passing = Counter(name for result in counted for name in result.passing_calls)
    return Record(
        session.driver,
        summarize(results, seconds),
        [replace(result, passing_calls=[]) for result in results],
        passing_calls=dict(sorted(passing.items())),
        gave_up=gave_up,
        suite_version=__version__,
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds)),
        gpu=session.gpu,
        host=drivers.this_host(),
        settings=drivers.settings_of(options, session.launch),
        functions=sorted(name for name in session.supervisor.called if name.startswith("cu")),
        rules=rules,
    )


def _judge_in_time(
    session: Session,
    chosen: list[Chosen],
    options: RunOptions,
    began: float,
    stop: Alarm,
    listener: Listener,
    done: dict[str, CaseResult],
) -> str:
    """Fills `done`, and says why the run is no verdict, if it is none."""
    end = began + options.seconds
    for result in timed.judge_within(session, chosen, options.seconds, end, stop):
        if result.name not in done:
            listener.finished(result)
        done[result.name] = result
        if options.fail_fast and result.failed:
            return FAILED_FAST
    if stop.is_set():
        return INTERRUPTED
    if named := [
        each.case.name for each in chosen if each.case.named and each.case.name not in done
    ]:
        return f"--seconds ran out before {', '.join(named)} had a turn"
    # Cases that need a process of their own come last, and may never fit.
    areas = {area_of(each.case.name) for each in chosen if not each.case.needs_own_process}
    missed = sorted(areas.difference(result.area for result in done.values()))
    if missed or not done:
        return f"--seconds ran out before {', '.join(missed) or 'any case'} had a turn"
    return ""


def _judge_all(
    session: Session,
    pool: ThreadPoolExecutor,
    chosen: list[Chosen],
    options: RunOptions,
    stop: threading.Event,
    listener: Listener,
    done: dict[str, CaseResult],
) -> str:
    """Fills `done`, and says why it stopped in case that was early."""
    why = INTERRUPTED
    shared_done = threading.Event()

    def judge(each: Chosen) -> CaseResult | None:
        with suppress(Stopped):
            if not stop.is_set():
                return session.judge(*each, before_own_process=shared_done.wait)
        return None

    def collect(futures: list[Future[CaseResult | None]]) -> None:
        nonlocal why
        for future in as_completed(futures):
            if result := future.result():
                done[result.name] = result
                listener.finished(result)
                if options.fail_fast and result.failed and not stop.is_set():
                    why = FAILED_FAST
                    stop.set()

    # A case with a process of its own ends the long-lived runner, so it compiles what it has to
    # and then waits for the others.
    shared = [each for each in chosen if not each.case.needs_own_process]
    # The driver's compiler takes every core, so it goes once nvcc has had its turn.
    shared.sort(key=lambda each: area_of(each.case.name) == "compiler")
    apart = [each for each in chosen if each.case.needs_own_process]
    # Last come those that take other GPUs too, whose own runs may be going on meanwhile.
    paired = [each for each in apart if options.peers and each.case.needs_two_devices]
    apart = [each for each in apart if not (options.peers and each.case.needs_two_devices)]
    with ThreadPoolExecutor(MOST_WAITING) as waiting, ExitStack() as on_the_way_out:
        on_the_way_out.callback(shared_done.set)
        on_the_way_out.callback(stop.set)
        later = [waiting.submit(judge, each) for each in apart]
        collect([pool.submit(judge, each) for each in shared])
        with session.supervisor.alone():  # its runner takes a while to end, so start on that now
            shared_done.set()
        collect(later)
        if paired and not stop.is_set():
            session.leave_gpu_during(listener.before_pairs)
            collect([waiting.submit(judge, each) for each in paired])
        on_the_way_out.pop_all()
    return why


def why_unjudged(record: Record, *, allow_inconclusive: bool = False) -> str:
    """Why a run in which nothing failed is still no pass; empty if it is one."""
    if record.contradiction:
        return f"the record contradicts itself: {record.contradiction}"
    for case in record.cases:
        for each in case.findings:
            if each.cause == timed.CUT_OFF and (each.call or each.message):
                where = f" in {each.call}" if each.call else ""
                return f"{case.name} may hang{where}; run it without --seconds"
    if record.incomplete or record.not_reached:
        return f"the run is incomplete: {record.incomplete or 'cases were not reached'}"
    if record.gave_up:  # even if every failure was expected
        return f"the run gave up, as {record.gave_up}"
    if mistaken := [case for case in record.cases if case.mistake]:
        first, more = mistaken[0], f" (and {len(mistaken) - 1} more)" if mistaken[1:] else ""
        return f"not the driver's failure: {first.name}, {first.mistake}{more}"
    ran = [case for case in record.cases if case.status != "unsupported"]
    if not ran and any(case.needs_gpu_faults for case in record.cases):
        return "no case ran: they may make the GPU fault, which only --gpu-faults allows"
    if not ran:
        return NO_CASE_RAN
    if allow_inconclusive:
        return ""
    optional = {name for name, rule in record.rules.items() if rule.level not in REQUIRED_LEVELS}
    required = [case for case in ran if not (case.rules and optional.issuperset(case.rules))]
    if all(case.status == "inconclusive" for case in ran):
        required = ran
    total = Counter(case.area for case in required)
    open_ = Counter(case.area for case in required if case.status == "inconclusive")
    areas = [
        f"{count} of {total[area]}" + ("" if area == "." else f" in {area}")
        for area, count in open_.items()
        if count > MOST_INCONCLUSIVE * total[area]
    ]
    if not areas:
        return ""
    return (
        f"too many required cases were inconclusive ({', '.join(areas)}); "
        "free the GPU, raise --timeout-scale, or accept them with --allow-inconclusive"
    )


def exit_code(record: Record, *, allow_inconclusive: bool = False) -> int:
    if any(case.failed for case in record.cases):
        return 1
    return 2 if why_unjudged(record, allow_inconclusive=allow_inconclusive) else 0


def worst_exit_code(codes: Iterable[int]) -> int:
    """A failure that was seen outranks whatever could not be judged."""
    return max(codes, key=(0, 2, 1).index, default=0)
