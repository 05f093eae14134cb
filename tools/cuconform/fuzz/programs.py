"""Tries the programs that are one case each, in several processes, and follows failures up."""

from __future__ import annotations

import atexit
import itertools
import signal
import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Callable

from cuconform.fuzz import signatures
from cuconform.fuzz.history import generator, policy
from cuconform.fuzz.history.program import History
from cuconform.fuzz.program import TRAITS, Program
from cuconform.fuzz.search import Found, GpuFaulted, Listener, Plan, Search, searching
from cuconform.fuzz.shrink import Shrinker, failures
from cuconform.options import RunOptions
from cuconform.record import CaseResult
from cuconform.runner.process import Died
from cuconform.runner.supervisor import GPU_FAULTED
from cuconform.support import pool
from cuconform.support.dice import Dice
from cuconform.support.errors import Stopped
from cuconform.support.inherited import Alarm, stopping_on_signals

GENERATORS: dict[str, Callable[[Dice], Program]] = {
    "arguments": signatures.generate,
    "order": partial(generator.generate, policy.ORDER),
    "history": partial(generator.generate, policy.HISTORY),
    "graphs": partial(generator.generate, policy.GRAPHS),
}
_TURNS = {"order": 3, "graphs": 20}  # in a row for each process, when kinds alternate
_ALONE = "order"  # every step is behind a gate, so sharing the GPU would only be slower
_tried = itertools.count(1)  # a runner is replaced now and then, since drivers leak
_own: list[Search] = []  # of a worker


def program_for(seed: int, kind: str, number: int, avoid: frozenset[str] = frozenset()) -> Program:
    program = GENERATORS[kind](Dice(f"{seed} {kind} {number}"))
    return program.without(avoid) if isinstance(program, History) else program


@dataclass
class Task:
    """It goes to a process to be tried, and if it has failed, once more to be followed up."""

    kind: str
    number: int
    avoided: frozenset[str]
    seen: float = 0  # when it failed, in seconds of the search
    result: CaseResult | None = None
    kernels: int = 0
    suspect: str = ""  # a trait to steer round, or the one that it passes without
    found: tuple[Found, ...] = ()
    death: Died | None = None


def _try(search: Search, task: Task, program: Program) -> None:
    trial = search.trial if next(_tried) % 1000 else search.trial_afresh
    task.result = result = trial(text := program.text(), {})
    task.kernels = len(program.kernels) if isinstance(program, signatures.Module) else 0
    if result and result.mistake and not failures(result):
        raise search.own_bug(text, result.mistake)


def _follow_up(search: Search, task: Task, program: Program, avoided: frozenset[str]) -> None:
    """It is no finding if it passes without what an earlier finding has."""
    seed, kind = search.plan.seed, task.kind
    for trait in sorted(avoided - task.avoided):
        task.avoided, before = task.avoided | {trait}, program.text()
        if (program := program_for(seed, kind, task.number, task.avoided)).text() != before:
            _try(search, task, program)
        if not failures(task.result):
            task.suspect = trait
            return
    assert task.result
    shrinker = Shrinker(program, task.result, search.trial)
    try:
        shrinker.run(search.shrink_seconds)
        # A driver that remembers may have failed the shrunk case for an earlier one's sake.
        if kind == "history" and not failures(search.trial_afresh(shrinker.text, {})):
            shrinker = Shrinker(program, task.result, search.trial_afresh)
            shrinker.run(search.shrink_seconds)
        # Under every variant, to learn which axes matter.
        if (whole := search.trial(shrinker.text, {})) and failures(whole):
            shrinker.result = whole
        task.suspect = shrinker.program.suspect() if isinstance(shrinker.program, History) else ""
    finally:  # an interrupted run keeps what it has
        notes = [f"{kind} program {task.number} of seed {seed}, after {task.seen:.0f} s"]
        notes += [f"it does what {TRAITS[task.suspect]} does"] if task.suspect in TRAITS else []
        notes += filter(None, [shrinker.caveat])
        search.keep(kind, shrinker.text, shrinker.result, "; ".join(notes))


def _do(search: Search, task: Task, avoided: frozenset[str], began: float) -> Task:
    search.began, before = began, len(search.found)
    program = program_for(search.plan.seed, task.kind, task.number, task.avoided)
    with suppress(Stopped, GpuFaulted):
        _follow_up(search, task, program, avoided) if task.seen else _try(search, task, program)
    found = (*search.found.values(),)[before:]
    return replace(task, found=found, death=search.session.supervisor.gave_up)


def _in_worker(options: RunOptions, plan: Plan, *given: Any) -> Task:
    if not _own:
        stack, stop = ExitStack(), Alarm()
        atexit.register(stack.close)
        stack.enter_context(stopping_on_signals(stop))
        _own.append(stack.enter_context(searching(options, plan, Listener(), stop)))
        with suppress(Stopped):
            _own[0].session.identify()
    return _do(_own[0], *given)


def _here(*given: Any) -> Future[Task]:
    future: Future[Task] = Future()
    future.set_result(_do(*given))
    return future


def _take_in(search: Search, task: Task) -> None:
    tally = search.tallies[task.kind]
    if death := task.death:  # a copy, so the one that is known by its identity is put back
        search.session.supervisor.gave_up = GPU_FAULTED if death.how == GPU_FAULTED.how else death
    for found in task.found:
        search.note(found)
    search.avoid(task.suspect, "a finding has that")
    if task.seen and not failures(task.result):
        owner = TRAITS.get(task.suspect, "a finding")
        tally.causes["fail", f"it passes without what {owner} has: {task.suspect}"] += 1
    elif task.result and not task.seen:
        tally.add(task.result)
        tally.kernels += task.kernels
        search.listener.finished(task.result)


def _jobs(search: Search) -> int:
    """Another kind of driver may admit only one process, and each takes memory for its contexts."""
    driver, gpu, plan = search.session.driver, search.session.gpu, search.plan
    most = gpu.multiprocessors // 8 if driver.release else 2 * driver.reference
    most *= bool(driver.release) or plan.max_findings > 1  # so that the one finding is the first
    is_worth_it = (plan.programs or 16) >= 16 and gpu.compute_mode in ("", "default")
    return plan.jobs or max(min(most, max(pool.CORES - 2, 2), 14) * is_worth_it, 1)


def run(search: Search, _: str) -> Generator[None, None, None]:
    """All of the plan's kinds. One failure at a time is followed up, as it may explain the next."""
    plan, jobs, stop = search.plan, _jobs(search), search.session.devices.stop
    widths = {kind: 1 if kind == _ALONE else jobs for kind in plan.kinds}
    turns = [kind for kind in widths for _ in range(widths[kind] * _TURNS.get(kind, 1))]
    numbers: dict[str, Iterator[int]] = defaultdict(itertools.count)
    pending: dict[Future[Task], Task] = {}
    failed: deque[Task] = deque()
    kinds = itertools.islice(itertools.cycle(turns), plan.programs)
    kind = next(kinds, "")
    workers = pool.processes(partial(_in_worker, search.options, plan), jobs)
    submit = search.at_end.enter_context(workers) if jobs > 1 else partial(_here, search)
    while kind or pending or (failed and not search.has_enough()):
        tried, task = sum(not each.seen for each in pending.values()), None
        if failed and tried == len(pending) < jobs and not search.has_enough():
            task = failed.popleft()
        elif kind and len(pending) < jobs and tried < widths[kind]:
            task, kind = Task(kind, next(numbers[kind]), search.avoided), next(kinds, "")
        if task:
            pending[submit(task, search.avoided, search.began)] = task
        for future in wait(pending, 0 if task else 0.1, FIRST_COMPLETED).done:
            del pending[future]
            _take_in(search, task := future.result())
            if failures(task.result) and not task.seen:
                failed.append(replace(task, seen=time.monotonic() - search.began))
        if stop.is_set() or search.session.supervisor.gave_up:
            pool.signal_workers(signal.SIGINT)
        if stop.is_set():  # only a follow-up has something to hand in
            pending = {future: each for future, each in pending.items() if each.seen}
        kind *= not (search.is_over() or stop.is_set())
    if stop.is_set():
        raise Stopped
    yield
