"""The order in which a whole run takes its cases, so that the GPU and the cores stay busy."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack, suppress

from cuconform.cases import choice, ranking
from cuconform.cases.loader import Chosen
from cuconform.judging.session import Session
from cuconform.record import CaseResult
from cuconform.support.errors import Stopped

_THREADS = 8  # of a lane: one has its runner, and the others check earlier cases
_LANES = 4  # and two for the cases with a process of their own
_LEAST_SECONDS = 1.1  # of work, to be worth starting a runner for
_HOST_SECONDS = 0.002  # a variant that takes longer spends its time on the host
_MANY_CORES = 8  # with fewer, a runner that gives way can starve until it seems to hang


def _lanes(cases: list[Chosen]) -> list[list[Chosen]]:
    """Shares out the cases that compile or make contexts. The first lane is the main runner's.

    It keeps all quick variants: they wait for the GPU several times each, and between two runners
    that do so every wait costs a switch of contexts.
    """
    shared = [each for each in cases if not each.case.needs_own_process]
    seconds = {c.name: choice.shipped().seconds(c, len(variants)) for c, variants in shared}
    share = max(sum(seconds.values()) / _LANES, _LEAST_SECONDS)
    lane_of, left = defaultdict(int), sum(seconds.values())
    for case, variants in shared:  # neighbours stay together, since they load the same modules
        ends_runner = case.description and case.description.may_spoil
        if ends_runner or seconds[case.name] > _HOST_SECONDS * len(variants):
            left -= seconds[case.name]
            lane_of[case.name] = int(left / share)
    if not any(lane_of.values()):
        return []
    lanes = [[e for e in shared if lane_of[e.case.name] == number] for number in range(_LANES)]
    apart = [each for each in cases if each.case.needs_own_process]
    return [*lanes, apart[::2], apart[1::2]]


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

    def end(own: Session, after: list[Future[CaseResult | None]]) -> None:
        wait(after)
        own.supervisor.close()

    def start(own: Session, cases: list[Chosen]) -> list[Future[CaseResult | None]]:
        # A thread's niceness passes to its runner, whose compiler would crowd out the main one.
        niceness = 0 if own is session or cores < _MANY_CORES else 10
        pool = threads.enter_context(ThreadPoolExecutor(_THREADS, "", os.nice, (niceness,)))
        futures = [pool.submit(judge, own, each) for each in cases]
        return futures if own is session else [*futures, pool.submit(end, own, futures)]

    def finished(futures: list[Future[CaseResult | None]]) -> Iterator[CaseResult]:
        return filter(None, map(Future.result, as_completed(futures)))

    may_share = cores > 1 and session.admits_company and session.gpu.compute_mode == "default"
    lanes = _lanes([each for each in chosen if may_share and ranking.bears_company(each.case)])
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
        later = start(session, [each for each in apart if each not in paired])
        if lanes:
            sessions += [runners.enter_context(session.lane()) for _ in lanes[1:]]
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
