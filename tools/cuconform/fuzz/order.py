"""The happens-before order that the `must` rules give a stream program, and what follows from it.

Each queued item has one bit. An item's *past* is the set of items that must be complete once it
is, itself included. Nothing here ever concludes that one item may overtake another.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import NamedTuple

from cuconform.fuzz.steps import (
    HOST_WORK,
    KERNEL_GATES,
    LEGACY,
    NULL,
    Cell,
    Event,
    Meaning,
    Step,
    Stream,
)

FIFO = "order.stream.fifo"
AFTER_BLOCKING = "order.legacy.after_blocking"
BEFORE_BLOCKING = "order.legacy.before_blocking"
PER_THREAD_LEGACY = "order.per_thread.legacy"
EVENT_WAIT = "order.event.wait"
COVERS_BLOCKING = "sync.legacy.covers_blocking"
EDGE_RULES = (FIFO, AFTER_BLOCKING, BEFORE_BLOCKING, PER_THREAD_LEGACY, EVENT_WAIT, COVERS_BLOCKING)

# A query need not count these as unfinished.
_NOT_DEVICE_WORK = ("event", "cuEventRecordWithFlags", *HOST_WORK)


class Unsettled(Exception):
    """The rules do not say what this step does: it races, may block, or may go either way."""


class Outcome(NamedTuple):
    answer: str = ""  # the last word of the line that the step must print
    blocks: bool = False  # it may block behind a gate, so it is watched and all gates then open
    value: int = 0  # that it stores or adds


class _Queue(NamedTuple):
    stream: Stream
    thread: str = ""  # the owner of a per-thread stream


class _Word(NamedTuple):
    value: int
    written: int = 0  # the item that last wrote it
    read: int = 0  # the items that have read it since


_LEGACY = _Queue(LEGACY)


def _require(condition: object) -> None:
    if not condition:
        raise Unsettled


class History:
    """What a program has done so far. Host threads take turns, so the host has one order."""

    def __init__(self, meaning: Meaning, without: tuple[str, ...] = ()) -> None:
        """`without` has EDGE_RULES to disregard, which shows whether a program needs them."""
        self._meaning, self._without = meaning, without
        self._items = 0
        self._known = 0  # items that the host has seen complete
        self._stores = 0
        self._tails: dict[_Queue, int] = {}
        self._device_tails: dict[_Queue, int] = {}
        self._events: dict[Event, int] = {}
        self._jobs: dict[int, tuple[Step, int]] = {}
        self._shut: dict[int, Step] = {}
        self._words: dict[Cell, _Word] = {}
        self._destroyed: list[Stream | Event] = []
        self._just_awaited: list[object] = []
        self.initial: dict[Cell, int] = {}
        self.outcomes: list[Outcome] = []

    def then(self, step: Step) -> History:
        """The history with one more step. Raises Unsettled."""
        later = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, (dict, list)):
                setattr(later, name, value.copy())
        later._take(step)
        return later

    def replay(self, steps: Iterable[Step]) -> History | None:
        """Takes the steps in place. None if one of them is unsettled."""
        try:
            for step in steps:
                self._take(step)
        except Unsettled:
            return None
        return self

    @property
    def holds(self) -> list[Step]:
        """The steps whose gates are still shut."""
        return list(self._shut.values())

    def _take(self, step: Step) -> None:
        _require(step.stream not in self._destroyed and step.event not in self._destroyed)
        outcome = getattr(self, f"_{step.verb}")(step) or Outcome()
        if outcome.blocks:
            self._shut.clear()
        self.outcomes.append(outcome)

    def _queue(self, step: Step) -> _Queue:
        stream = step.stream or NULL
        stream = getattr(self._meaning, stream.kind, stream)
        return _Queue(stream, step.thread if stream.kind == "per-thread" else "")

    def _edge(self, rule: str, past: int) -> int:
        return 0 if rule in self._without else past

    def _barrier(self, queue: _Queue, tails: dict[_Queue, int]) -> int:
        """What the legacy stream's barrier puts before new work in `queue`."""
        past = 0
        for other, tail in tails.items():
            kinds = {queue.stream.kind, other.stream.kind}
            if kinds == {"legacy", "per-thread"}:
                past |= self._edge(PER_THREAD_LEGACY, tail)
            elif kinds == {"legacy", "blocking"}:
                past |= self._edge(AFTER_BLOCKING if queue == _LEGACY else BEFORE_BLOCKING, tail)
        return past

    def _enqueue(self, step: Step, *, on_device: bool, after: int = 0) -> int:
        queue = self._queue(step)
        tail = self._tails.get(queue, 0)
        past = self._known | after | self._edge(FIFO, tail) | self._barrier(queue, self._tails)
        past |= 1 << self._items
        self._items += 1
        self._tails[queue] = tail | past
        if on_device:
            self._device_tails[queue] = self._device_tails.get(queue, 0) | past
        self._just_awaited.clear()
        return past

    def _is_held(self, past: int) -> bool:
        return any(gate & past for gate in self._shut)

    def _covered(self, step: Step, tails: dict[_Queue, int]) -> int:
        """What is complete once the stream, event or context that the step names is."""
        if step.event:
            return self._events.get(step.event, 0)
        if not step.stream:
            return (1 << self._items) - 1
        queue = self._queue(step)
        others = self._barrier(queue, tails) if queue == _LEGACY else 0
        return tails.get(queue, 0) | self._edge(COVERS_BLOCKING, others)

    def _await(self, past: int) -> Outcome:
        # Waiting for other work while a gate is shut would need streams to overlap.
        _require(not self._shut or self._is_held(past))
        self._known |= past
        return Outcome("blocked", blocks=True) if self._shut else Outcome()

    def _word(self, cell: Cell) -> _Word:
        if cell not in self._words:
            self.initial[cell] = len(self.initial) + 1
        return self._words.setdefault(cell, _Word(self.initial[cell]))

    def _read(self, cell: Cell | None, past: int, item: int) -> int:
        assert cell
        word = self._word(cell)
        _require(not word.written & ~past)
        self._words[cell] = word._replace(read=word.read | item)
        return word.value

    def _write(self, cell: Cell | None, past: int, item: int, value: int) -> None:
        assert cell
        word = self._word(cell)
        _require(not (word.written | word.read) & ~past)
        self._words[cell] = _Word(value % 2**32, item)

    def _fresh_value(self) -> int:
        self._stores += 1
        return 100 * self._stores

    @property
    def _newest(self) -> int:
        return 1 << self._items - 1

    # One method for each verb.

    def _hold(self, step: Step) -> None:
        # Not the plain gate, which is a host function on some drivers.
        self._enqueue(step, on_device=step.how in KERNEL_GATES)
        self._shut[self._newest] = step

    def _release(self, step: Step) -> None:
        left = {g: by for g, by in self._shut.items() if step.stream not in (None, by.stream)}
        _require(len(left) < len(self._shut))
        self._shut = left

    def _submit(self, step: Step) -> Outcome | None:
        past = self._enqueue(step, on_device=step.how not in _NOT_DEVICE_WORK)
        if step.stream:
            self._jobs[step.job] = step, past
        elif self._shut:
            _require(self._is_held(past))
            return Outcome("waited", blocks=True)
        return None

    def _probe(self, step: Step) -> Outcome:
        _require(step.job in self._jobs)
        submit, past = self._jobs[step.job]
        _require(self._is_held(past) and submit.stream not in self._destroyed)
        # Host functions may run one at a time, and then the control could not overtake.
        _require(submit.how not in HOST_WORK or all(h.how not in HOST_WORK for h in self.holds))
        return Outcome("waited")

    def _record(self, step: Step) -> None:
        assert step.event
        self._events[step.event] = self._enqueue(step, on_device=False)

    def _wait(self, step: Step) -> None:
        if step.event in self._events:
            after = self._edge(EVENT_WAIT, self._events[step.event])
            self._enqueue(step, on_device=False, after=after)
        else:  # it orders nothing, but the stream may be busy with it for a while
            self._just_awaited.clear()

    def _destroy(self, step: Step) -> None:
        if step.event:
            self._destroyed.append(step.event)
            return
        assert step.stream
        _require(step.stream.created)
        self._destroyed.append(step.stream)
        # No rule says whether the legacy stream still waits for it.
        self._tails.pop(_Queue(step.stream), None)
        self._device_tails.pop(_Queue(step.stream), None)

    def _subject(self, step: Step) -> object:
        return step.event or (self._queue(step) if step.stream else "context")

    def _synchronize(self, step: Step) -> Outcome:
        self._just_awaited.append(self._subject(step))
        return self._await(self._covered(step, self._tails))

    def _drain(self, step: Step) -> None:
        _require(not self._shut)
        self._known |= self._covered(step, self._device_tails)

    def _query(self, step: Step) -> Outcome:
        if self._is_held(self._covered(step, self._device_tails)):
            return Outcome("busy")
        _require(self._subject(step) in self._just_awaited or "context" in self._just_awaited)
        _require(not self._shut)
        return Outcome("idle")

    def _launch(self, step: Step) -> Outcome:
        """target = source + value. When repeated, each launch adds its own number instead."""
        assert step.source and step.target
        _require("pageable" not in (step.source.memory, step.target.memory))
        _require(step.times == 1 or step.source == step.target)
        past = self._enqueue(step, on_device=True)
        value = self._fresh_value() if step.times == 1 else sum(range(step.times))
        total = self._read(step.source, past, self._newest) + value
        self._write(step.target, past, self._newest, total)
        return Outcome(value=value)

    def _fill(self, step: Step) -> Outcome:
        assert step.target
        _require(step.target.memory in (("device", "mapped") if step.stream else ("device",)))
        past, value = self._enqueue(step, on_device=True), self._fresh_value()
        self._write(step.target, past, self._newest, value)
        return Outcome(value=value)

    def _copy(self, step: Step) -> Outcome | None:
        assert step.source and step.target
        memories = (step.source.memory, step.target.memory)
        _require("device" in memories and step.source != step.target)
        _require(not step.stream or "pageable" not in memories)
        past = self._enqueue(step, on_device=True)
        staged = step.source.memory == "pageable"  # read by the time that the call returns
        value = self._read(step.source, past, 0 if staged else self._newest)
        self._write(step.target, past, self._newest, value)
        if not step.stream and step.target.memory != "device":
            return self._await(past)
        # A small upload may block or not.
        _require(step.stream or not self._shut or step.source.memory == "device")
        return None

    def _set(self, step: Step) -> Outcome:
        assert step.target
        _require(step.target.memory != "device")
        value = self._fresh_value()
        self._write(step.target, self._known, 0, value)
        return Outcome(value=value)

    def _print(self, step: Step) -> Outcome:
        assert step.source
        if step.source.memory == "device":  # the runner waits for the context first
            _require(not self._shut)
            self._known = (1 << self._items) - 1
        _require(self._word(step.source).written)
        return Outcome(str(self._read(step.source, self._known, 0)))
