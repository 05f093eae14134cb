"""The order in which a whole run takes its cases, so that the GPU and the cores stay busy."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress

from cuconform.cases.loader import Chosen
from cuconform.judging.session import Session
from cuconform.record import CaseResult, area_of
from cuconform.support.errors import Stopped

MOST_WAITING = 16


def judge_all(
    session: Session,
    pool: Executor,
    chosen: list[Chosen],
    stop: threading.Event,
    before_pairs: Callable[[], object] | None,  # if the run has been given other GPUs
) -> Generator[CaseResult, None, None]:
    shared_done = threading.Event()

    def judge(each: Chosen) -> CaseResult | None:
        with suppress(Stopped):
            if not stop.is_set():
                return session.judge(*each, before_own_process=shared_done.wait)
        return None

    def finished(futures: list[Future[CaseResult | None]]) -> Iterator[CaseResult]:
        return filter(None, map(Future.result, as_completed(futures)))

    # A case with a process of its own ends the long-lived runner, so it compiles what it has to
    # and then waits for the others.
    shared = [each for each in chosen if not each.case.needs_own_process]
    # The driver's compiler takes every core, so it goes once nvcc has had its turn.
    shared.sort(key=lambda each: area_of(each.case.name) == "compiler")
    apart = [each for each in chosen if each.case.needs_own_process]
    # Last come those that take other GPUs too, whose own runs may be going on meanwhile.
    paired = [each for each in apart if before_pairs and each.case.needs_two_devices]
    with ThreadPoolExecutor(MOST_WAITING) as waiting, ExitStack() as on_the_way_out:
        on_the_way_out.callback(shared_done.set)
        on_the_way_out.callback(stop.set)
        later = [waiting.submit(judge, each) for each in apart if each not in paired]
        yield from finished([pool.submit(judge, each) for each in shared])
        with session.supervisor.alone():  # its runner takes a while to end, so start on that now
            shared_done.set()
        yield from finished(later)
        if before_pairs and paired and not stop.is_set():
            session.devices.leave_during(before_pairs)
            yield from finished([waiting.submit(judge, each) for each in paired])
        on_the_way_out.pop_all()
