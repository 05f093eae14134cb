"""The order in which a whole run takes its cases, so that the GPU and the cores stay busy."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress

from cuconform.cases import choice
from cuconform.cases.loader import Case, Chosen
from cuconform.judging.session import Session
from cuconform.record import CaseResult, area_of
from cuconform.support.errors import Stopped

_THREADS = 8  # of a lane: one has its runner, and the others check earlier cases
# These areas spend their time on the host, in compiling or in making contexts and processes, so
# each group has a runner of its own. Two that both kept the GPU busy would only take turns.
_LANES = (
    {"compiler", "module", "sizes"},
    {"answers", "context", "history", "ipc", "memory"},
    {"toolkit", "node", "params"},
)
_LEAST_SECONDS = 0.7  # of work, to be worth starting a runner for
_MANY_CORES = 8  # with fewer, a runner that gives way can starve until it seems to hang


def _bears_company(case: Case) -> bool:
    """Nothing is known of what a user's case needs."""
    timed = case.description and case.description.timed
    return case.shipped and not (timed or case.faults_gpu or case.needs_two_devices)


def _side_lanes(session: Session, chosen: list[Chosen]) -> list[list[Chosen]]:
    if not (session.admits_company and session.gpu.compute_mode == "default"):
        return []
    seconds, lanes = choice.shipped().seconds, defaultdict(list)
    for each in chosen:
        for number, areas in enumerate(_LANES):
            if area_of(each.case.name) in areas and _bears_company(each.case):
                lanes[number].append(each)
    return [
        lane
        for lane in lanes.values()
        if len(lane) < len(chosen)
        and sum(seconds(case, len(variants) or 1) for case, variants in lane) > _LEAST_SECONDS
    ]


def judge_all(
    session: Session,
    chosen: list[Chosen],
    stop: threading.Event,
    before_pairs: Callable[[], object] | None,  # if the run has been given other GPUs
) -> Generator[CaseResult, None, None]:
    shared_done, sessions = threading.Event(), [session]
    cores = len(os.sched_getaffinity(0))

    def judge(own: Session, each: Chosen) -> CaseResult | None:
        result = None
        with suppress(Stopped):
            if not stop.is_set():
                result = own.judge(*each, shared_done.wait if own is session else lambda: None)
        for other in sessions if own.supervisor.gave_up else ():
            other.supervisor.gave_up = own.supervisor.gave_up
        return result

    def start(own: Session, cases: Iterable[Chosen]) -> list[Future[CaseResult | None]]:
        # A thread's niceness passes to its runner, whose compiler would crowd out the main one.
        niceness = 0 if own is session or cores < _MANY_CORES else 10
        pool = threads.enter_context(ThreadPoolExecutor(_THREADS, "", os.nice, (niceness,)))
        return [pool.submit(judge, own, each) for each in cases]

    def finished(futures: list[Future[CaseResult | None]]) -> Iterator[CaseResult]:
        return filter(None, map(Future.result, as_completed(futures)))

    lanes = _side_lanes(session, chosen) if cores > 1 else []
    aside = {each.case.name for lane in lanes for each in lane}
    rest = [each for each in chosen if each.case.name not in aside]
    # A case with a process of its own ends the long-lived runner, so it compiles what it has to
    # and then waits for the others.
    shared = [each for each in rest if not each.case.needs_own_process]
    apart = [each for each in rest if each.case.needs_own_process]
    # Last come those that take other GPUs too, whose own runs may be going on meanwhile.
    paired = [each for each in apart if before_pairs and each.case.needs_two_devices]
    with ExitStack() as runners, ExitStack() as threads, ExitStack() as on_the_way_out:
        on_the_way_out.callback(shared_done.set)
        on_the_way_out.callback(stop.set)
        later = start(session, (each for each in apart if each not in paired))
        if lanes:
            sessions += [runners.enter_context(session.lane()) for _ in lanes]
            lanes.insert(0, [each for each in shared if _bears_company(each.case)])
            shared = [each for each in shared if not _bears_company(each.case)]
            for lane in lanes:
                lane.sort(key=lambda each: each.case.needs_own_process)
            yield from finished([f for each in zip(sessions, lanes) for f in start(*each)])
            runners.close()
        yield from finished(start(session, shared))
        with session.supervisor.alone():  # its runner takes a while to end, so start on that now
            shared_done.set()
        yield from finished(later)
        if before_pairs and paired and not stop.is_set():
            session.devices.leave_during(before_pairs)
            yield from finished(start(session, paired))
        on_the_way_out.pop_all()
