"""Tests a node's GPUs at the same time, each from a process of its own.

Threads would not do: judging is Python's work, and eight GPUs would wait for one interpreter.
"""

from __future__ import annotations

import multiprocessing
import os
import re
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from typing import Any, Callable

from cuconform import progress, suite
from cuconform.options import RunOptions
from cuconform.record import Driver, Gpu, Record
from cuconform.runner import machine
from cuconform.runner.drivers import VISIBLE
from cuconform.runner.events import CannotStart
from cuconform.support import children, inherited
from cuconform.support.errors import CannotJudge

OUT_OF_TIME = "the time limit was reached"
_POLL_SECONDS = 0.05
_MOST_GRACE_SECONDS = 2.0


@dataclass
class GpuRun:
    device: str
    record: Record | None = None
    problem: str = ""  # why there is no record


def _promised() -> list[str]:
    """The devices that Slurm has given to the job, or the slices that are visible."""
    visible = os.environ.get(VISIBLE, "")
    if "MIG-" in visible:  # a process sees only one of them
        return re.findall("MIG-[0-9a-f-]{36}", visible)
    # A prolog is no task. A task may have only some of its job's GPUs.
    listed = visible if "SLURM_PROCID" in os.environ else os.environ.get("SLURM_JOB_GPUS", "")
    return [str(ordinal) for ordinal, _ in enumerate(re.findall("(?:^|,)(?:[0-9]|GPU-)", listed))]


class _Reporter(progress.Listener):
    def __init__(self, parent: Connection, counts: bool) -> None:
        self._parent, self._counts = parent, counts
        self.uuids: list[str] = []

    def note(self, message: str) -> None:
        self._parent.send(("note", message))

    def saw_devices(self, uuids: list[str]) -> None:
        self.uuids = uuids
        self._parent.send(("counted", len(uuids)))

    def started(self, driver: Driver, gpu: Gpu, cases: int) -> None:
        if self._counts and driver.version and not gpu.mps:  # a server may offer only some
            self._parent.send(("counted", machine.gpus_due(len(self.uuids), os.environ)))

    def before_pairs(self) -> None:
        self._parent.send(("waiting", None))
        self._parent.recv()


def _work(options: RunOptions, one_of_all: bool, parent: Connection) -> None:
    children.die_with_parent()
    outcome = GpuRun(options.device)
    try:
        reporter = _Reporter(parent, one_of_all and options.device == "0")
        outcome.record = suite.run_suite(options, reporter)
        outcome.record.host.gpus = reporter.uuids if one_of_all else []
    except CannotStart as error:
        outcome.problem = str(error)
        parent.send(("counted", error.event.devices))  # one unusable GPU must not hide the others
    except (CannotJudge, OSError) as error:
        outcome.problem = str(error)
    except Exception:
        outcome.problem = f"internal error\n{traceback.format_exc()}"
    parent.send(("done", outcome))


class _Worker:
    def __init__(self, options: RunOptions, one_of_all: bool) -> None:
        self.device = options.device
        self.outcome: GpuRun | None = None
        self.waiting = False
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=_work, args=(options, one_of_all, theirs), daemon=True
        )
        self.process.start()
        theirs.close()

    def receive(self) -> tuple[str, Any]:
        try:
            kind, content = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            ending = children.how_it_ended(self.process.exitcode or 0)
            return "done", GpuRun(self.device, problem=f"the process that tested it {ending}")
        return kind, content

    def let_go(self) -> None:
        self.waiting = False
        with suppress(OSError):
            self.pipe.send(None)

    def end(self, outcome: GpuRun) -> None:
        self.outcome = outcome
        self.process.kill()
        self.process.join()
        self.pipe.close()


class _Node:
    """The first GPU starts at once, and says how many others there are."""

    def __init__(self, options: RunOptions, note: Callable[[str], None]) -> None:
        self._options, self._note, self._said = options, note, set[str]()
        self._all, self._started = options.device == "all", 0
        self._promised = _promised() if self._all else []
        self.workers: deque[_Worker] = deque()
        self.stopping = False
        self._start_up_to(len(self._promised) or 1)

    @property
    def running(self) -> list[_Worker]:
        return [worker for worker in self.workers if not worker.outcome]

    def _start_up_to(self, count: int) -> None:
        for ordinal in range(self._started, count):
            names = self._promised[ordinal:] if self._all else [self._options.device]
            options = replace(self._options, device=names[0] if names else str(ordinal))
            options.promised = ordinal < len(self._promised)
            self.workers.append(_Worker(options, self._all))
            self._started += 1

    def _hear(self, worker: _Worker, kind: str, content: Any) -> None:
        if kind == "note" and content not in self._said:
            self._said.add(content)
            self._note(content)
        elif kind == "counted" and self._all:
            self._start_up_to(content)
        elif kind == "waiting":
            worker.waiting = True
        elif kind == "done":
            worker.end(content)

    def step(self) -> None:
        ready = wait([worker.pipe for worker in self.running], _POLL_SECONDS)
        for worker in self.running:
            if worker.pipe in ready:
                self._hear(worker, *worker.receive())
        # A case for two GPUs needs them both, so each GPU has a turn with the node to itself.
        if self.running and all(worker.waiting for worker in self.running):
            self.running[0].let_go()
        for worker in self.running if self.stopping else []:
            worker.process.terminate()  # each time, as one that has just begun may miss it
            if worker.waiting:
                worker.let_go()


def run_on_each(
    options: RunOptions, note: Callable[[str], None], seconds: float = float("inf")
) -> Iterator[GpuRun]:
    """One for each GPU that `options.device` names, in order, and all within `seconds`."""
    end, stop = time.monotonic() + seconds, inherited.Alarm()
    grace = min(_MOST_GRACE_SECONDS, seconds / 4)
    with inherited.stopping_on_signals(stop):
        node = _Node(options, note)
        try:
            while node.workers:
                late = time.monotonic() > end - grace
                node.stopping = late or stop.is_set()
                node.step()
                for worker in node.running if time.monotonic() > end else []:
                    worker.end(GpuRun(worker.device, problem=OUT_OF_TIME))
                while node.workers and (outcome := node.workers[0].outcome):
                    node.workers.popleft()
                    if late and outcome.record and outcome.record.incomplete:
                        outcome.record.incomplete = OUT_OF_TIME
                    yield outcome
        finally:
            for worker in node.running:
                worker.end(GpuRun(worker.device))
