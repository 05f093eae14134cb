"""Shares work out among processes, since one Python keeps no more than two cores busy."""

from __future__ import annotations

import itertools
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, TypeVar

from cuconform.support.children import die_with_parent
from cuconform.support.errors import CannotJudge

T = TypeVar("T")

CORES = min(len(os.sched_getaffinity(0)), 30)  # the runner uses no more
_function: Callable[..., Any]  # in a worker


def _start(function: Callable[..., Any]) -> None:
    global _function
    _function = function
    die_with_parent()
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def _call(*task: Any) -> Any:
    return _function(*task)


def signal_workers(number: int) -> None:
    for child in multiprocessing.active_children():
        os.kill(child.pid or 0, number)


@contextmanager
def processes(
    function: Callable[..., T], workers: int, method: str = "spawn"
) -> Iterator[Callable[..., Future[T]]]:
    """Gives a way to have a worker call the function. Workers start as they are needed."""
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context(method), _start, (function,))

    def submit(*task: Any) -> Future[T]:
        # Ctrl-C reaches the whole process group, and is not for a worker that is starting.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        future = pool.submit(_call, *task)
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return future

    try:
        yield submit
    except BrokenProcessPool as error:
        raise CannotJudge("a worker process was killed; is memory short?") from error
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    ahead: int,
    workers: int = CORES,
    stop: threading.Event | None = None,
) -> Generator[T, None, None]:
    """The results in order, with `ahead` more of them under way.

    With `stop`, which SIGTERM must set, the workers are forks and their copies follow it. They
    then have all that the caller has, so it must hold no runner and no GPU's lock.
    """
    waiting: deque[Future[T]] = deque()
    rest = iter(tasks)
    with processes(function, workers, "fork" if stop else "spawn") as submit:
        try:
            while True:
                waiting += (submit(*t) for t in itertools.islice(rest, ahead + 1 - len(waiting)))
                if not waiting:
                    return
                while stop and not (stop.is_set() or wait([waiting[0]], 0.1).done):
                    pass
                if stop and stop.is_set():
                    signal_workers(signal.SIGTERM)
                yield waiting.popleft().result()
        finally:
            if stop:
                signal_workers(signal.SIGTERM)
