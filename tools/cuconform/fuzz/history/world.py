"""The state of a history: its objects, their order, what each word holds, and the text so far."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from cuconform.fuzz.history.policy import HISTORY, Policy
from cuconform.fuzz.history.steps import ACTIONS, MODULES, STREAMS, Step, Unsettled, hint, need
from cuconform.fuzz.history.things import WHOLE, Code, Context, Event, Instance, Memory, Span, Work
from cuconform.fuzz.program import EARLY_UPLOAD
from cuconform.order import Items, Order, Stream

T = TypeVar("T")
RELEASE = hint("release")
# The rules that some choices of `how` test.
_RULES = {
    **dict.fromkeys(("host-function", "callback"), "order.hostfn.position"),
    **dict.fromkeys(("value-wait", "wide-value-wait", "batch"), "order.value.wait"),
    **dict.fromkeys(("value", "value-write", "cuStreamWriteValue64"), "order.value.write"),
    **dict.fromkeys(("graph", "capture"), "graph.launch.order"),
}


class Setup(NamedTuple):
    """What holds for a whole history. The defaults are the plainest."""

    policy: Policy = HISTORY
    stream: str = "null"  # the value of that axis for which the steps are settled
    args: str = ""  # with these two, it runs in one variant, and otherwise in all that it can
    lookup: str = ""
    passing: str = ""  # a context that comes and goes; if "primary", there is no `other`
    size: int = 24  # of a large allocation, in words
    words: int = WHOLE  # that are modelled in an allocation; with more, each is a sheet
    pad: int = 8  # bytes before the wide kernel's last argument
    avoid: frozenset[str] = frozenset()


class Race(Unsettled):
    """An access in `waiter`, or by the host, is not ordered after one in `other`."""

    def __init__(self, other: Stream, waiter: Stream | None) -> None:
        super().__init__()
        self.other, self.waiter = other, waiter


class Job(NamedTuple):
    """The work that was probed last."""

    queue: Stream
    thread: int
    past: Items
    on_host: bool


def trait_of(step: Step) -> str:
    return f"{step.action} {step.choices.get('how', '')}".rstrip()


class World:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.policy, self.order = setup, setup.policy, Order()
        self.contexts = {"own": Context("own")}
        if setup.passing != "primary":
            self.contexts["other"] = Context("other")
        self.libraries: dict[str, tuple[int, dict[Context, Instance]]] = {}  # with their editions
        self.stacks = {0: [self.contexts["own"]]}
        self.thread_names: dict[int, str] = {}
        self.capture_modes: dict[int, str] = {}  # by thread
        self.gates: dict[Items, str] = {}  # the streams of those that are shut, by their items
        self.host_gates: Items = 0
        self.thread = self.held_load = self.probes = 0
        self.job: Job | None = None
        self.taken: list[Step] = []
        self.serial = itertools.count(1)

        self.declarations: dict[str, None] = {}
        self.needs_reference = self.may_lose_arguments = False
        self.editions: set[int] = set()
        self.body: list[str] = []
        self.checks: list[str] = []
        self.rules = set(setup.policy.rules)
        self._block = 0  # the thread whose lines were written last
        self._prepared = self._prepared_in_block = "own"

    # Taking steps

    def take(self, step: Step) -> None:
        action = ACTIONS[step.action]
        need(self.setup.avoid.isdisjoint((step.action, trait_of(step))))
        choices = dict(step.choices)
        self.thread = choices.pop("thread")
        action.take(self, **choices)
        self.rules.update(action.rules)
        self.rules.update(filter(None, [_RULES.get(choices.get("how", ""))]))
        self.taken.append(step)

    def play(self, steps: Iterable[Step]) -> list[Step]:
        """Takes the steps that are settled, and returns all that have been."""
        for step in steps:
            with suppress(Unsettled):
                self.take(step)
        return self.taken

    # Text

    def close_block(self) -> None:
        if self._block and not self.body[-2].startswith(" "):  # it has one line
            self.body[-2:] = [f"{self.body[-2]}: {self.body[-1].lstrip()}"]
        elif self._block:
            self.body.append("end")
        self._block = 0

    def write(self, *lines: str, times: int = 1) -> None:
        if self.thread != self._block:
            self.close_block()
            if self.thread:
                if self.thread not in self.thread_names:
                    self.thread_names[self.thread] = f"h{next(self.serial)}"
                # The runner gives a thread the main one's context at the start of each block.
                self.stacks.setdefault(self.thread, [])[-1:] = self.stacks[0][-1:]
                self.body.append(f"thread {self.thread_names[self.thread]}")
                self._block, self._prepared_in_block = self.thread, self._prepared
        if times > 1:
            self.rules.add("history.call.count")
            lines = (f"loop {times} as i", *(f"  {line}" for line in lines), "end")
        self.body += ("  " * bool(self._block) + line for line in lines)

    def expect(self, line: str, check: str) -> None:
        self.write(line)
        self.checks.append(check)

    def confirm(self, comparison: str) -> None:
        self.expect(f"whether {comparison}", f"{comparison}: yes")

    def declare(self, *lines: str) -> None:
        self.declarations.update(dict.fromkeys(lines))

    def handle_of(self, context: Context) -> str:
        if context.name != "passing":
            self.declare(f"let {context.name} = {context.name}-context")
        return context.name

    def write_prepared(self, *lines: str, times: int = 1) -> None:
        """For what the runner makes ready beforehand, in the context last named to it."""
        self.write()
        name = self.context.name
        if name not in ("passing", self._prepared_in_block if self._block else self._prepared):
            self.write(f"context {name}")
            self._prepared_in_block = name
            self._prepared = self._prepared if self._block else name
        self.write(*lines, times=times)

    def write_once(self, name: str, *lines: str) -> None:
        if name not in self.context.made:
            self.context.made.add(name)
            self.write(*lines)

    def watch(self, line: str) -> None:
        """For a call that must block behind a gate. All gates open."""
        self.probes += 1
        self.write_prepared(f"watch {line}")
        self.checks.append(f"{line.replace('(', ' ').split()[0]} blocked")
        self.release()

    # Objects

    @property
    def context(self) -> Context:
        return self.stacks[self.thread if self.thread == self._block else 0][-1]

    def home(self, foreign: str) -> Context:
        return self.contexts.get(foreign, self.context)

    @staticmethod
    def found(thing: T | None, *remedies: Step) -> T:
        if thing is None:
            raise Unsettled(*remedies)
        return thing

    def queue(self, stream: str) -> Stream:
        """The stream that a word stands for. Several words may stand for one."""
        if stream in STREAMS:
            return self.found(self.context.streams.get(stream), hint("new_stream", stream=stream))
        default, ptsz = self.setup.stream.removesuffix("-ptsz"), self.setup.stream.endswith("ptsz")
        handle = default if stream == "default" else stream
        if handle == "null":
            self.rules.add("entry.null.per_thread" if ptsz else "entry.null.legacy")
        return self.context.special(handle, self.thread, ptsz=ptsz)

    def handle(self, stream: str) -> str:
        return self.context.named(stream) if stream in STREAMS else stream

    def event(self, slot: str, foreign: str = "") -> Event:
        return self.found(self.home(foreign).events.get(slot), hint("new_event", event=slot))

    def code(self, slot: str, foreign: str = "") -> Code:
        return self.found(self.home(foreign).codes.get(slot), hint("load", module=slot))

    def memory(self, slot: str, foreign: str = "") -> Memory:
        if slot in MODULES:
            return self.code(slot, foreign).instance.variable
        return self.found(self.home(foreign).memories.get(slot), hint("allocate", target=slot))

    # Order

    def need_open(self) -> None:
        """For a call that may wait for any stream."""
        need(not self.gates, RELEASE)

    def is_held(self, past: Items) -> bool:
        return any(gate & past for gate in self.gates)

    def can_watch(self, past: Items) -> bool:
        """Gates and probes are made ready before the first statement, which `passing` is not."""
        room = self.probes < self.policy.most_probes
        return room and self.context.name != "passing" and self.is_held(past)

    def release(self, handle: str = "") -> None:
        self.write(f"release {handle}".rstrip())
        self.gates = {at: it for at, it in self.gates.items() if handle not in ("", it)}
        self.held_load *= bool(self.gates)

    def make_room(self, load: int) -> None:
        """In the driver's queues, for work that is about to be added to the order."""
        if self.gates:
            need(self.held_load + load <= self.policy.most_held, RELEASE)
            self.held_load += load

    def enqueue(self, queue: Stream, *, device: bool, after: Items = 0, load: int = 1) -> Items:
        self.make_room(load)
        return self.order.enqueue(queue, device=device, after=after)

    def need_before(self, items: Items, past: Items, waiter: Stream | None = None) -> None:
        if other := self.order.unordered(items, past):
            raise Race(other, waiter)

    # Memory

    def need_readable(self, span: Span, past: Items, waiter: Stream | None = None) -> None:
        for word in span.words:
            if word.value is None:
                start = "store" if span.memory.view else "fill"
                raise Unsettled(hint(start, target=span.memory.slot, count=WHOLE, queued=True))
            self.need_before(word.written, past, waiter)

    def need_writable(self, span: Span, past: Items, waiter: Stream | None = None) -> None:
        for word in span.words:
            self.need_before(word.used, past, waiter)

    def need_unused(self, memory: Memory) -> None:
        self.need_open()
        self.need_writable(memory.span(), self.order.known)

    def submit(self, stream: str, works: list[Work], times: int = 1, after: Items = 0) -> None:
        """Queues the works as one item that runs them in order, `times` over."""
        queue, effects = self.queue(stream), [each for work in works for each in work.effects]
        past = self.order.past_of(queue) | after
        early = self.order.known | queue.past if EARLY_UPLOAD in self.setup.avoid else past
        for effect in effects:
            for span in effect.reads:
                self.need_readable(span, early if effect.uploads else past, queue)
            self.need_writable(effect.target, past, queue)
        device = any(work.kind in ("Kernel", "Memset", "Memcpy", "BatchMemOp") for work in works)
        load = times * sum(work.load for work in works)
        item = self.enqueue(queue, device=device, after=after, load=load)
        for turn, (target, reads, compute, _) in itertools.product(range(times), effects):
            values = compute(turn, *([word.value for word in span.words] for span in reads))
            for word, value in zip(target.words, values):
                word.value = value % 2**32
        for effect in effects:
            for word in effect.words:
                word.used |= item
            for word in effect.target.words:
                word.written = word.used = item
            effect.target.memory.unchecked = True

    def perform(self, work: Work, stream: str, times: int = 1) -> None:
        self.submit(stream, [work], times)
        write = self.write_prepared if work.call.startswith("launch add") else self.write
        write(*work.queued(self.handle(stream)), times=times)
