"""What happens before what, by the `must` rules, among the work in streams and the host.

Each item of work has one bit, so a set of items is an int, and joining two costs one `|`. An item's
*past* is the set that is complete once the item is, itself included. Calls are told to the model
in one order, as when host threads take turns. It never concludes that one item may overtake
another, and it knows nothing of any driver, nor of what the work does.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Union

Items = int


@dataclass(eq=False)
class Stream:
    name: str
    kind: str  # legacy, per-thread, blocking or non-blocking
    context: Context
    thread: Hashable = None  # the owner of a per-thread stream
    alive: bool = True
    past: Items = 0  # of its last item
    device_past: Items = 0  # of the last item that a query must count
    elder: Items = 0  # the legacy stream's past at its creation, which it need not wait for


@dataclass(eq=False)
class Event:
    past: Items = 0  # of its latest record


@dataclass(eq=False)
class Place:
    """Some memory. A read must follow `written`, and a write must follow `used`."""

    written: Items = 0
    used: Items = 0  # that write, and the reads since


class Context:
    def __init__(self) -> None:
        self.legacy = Stream("legacy", "legacy", self)
        self.blocking: list[Stream] = []  # with the per-thread ones
        self.past: Items = 0  # of all its work
        self.unsure: Items = 0  # what its streams may wait for, though no rule says that they must

    def create(self, name: str, kind: str) -> Stream:
        stream = Stream(name, kind, self, elder=self.legacy.past)
        self.blocking += [stream] * (kind == "blocking")
        return stream

    def special(self, handle: str, thread: Hashable, *, ptsz: bool) -> Stream:
        """What null, legacy or per-thread means to a thread, through one family of entry points."""
        if handle == "legacy" or (handle == "null" and not ptsz):
            return self.legacy
        for stream in self.blocking:
            if stream.kind == "per-thread" and stream.thread == thread:
                return stream
        self.blocking.append(Stream("per-thread", "per-thread", self, thread))
        return self.blocking[-1]

    def destroy(self, stream: Stream) -> None:
        """Also for the per-thread stream of a thread that exits."""
        stream.alive = False
        self.unsure |= stream.past
        if stream in self.blocking:
            self.blocking.remove(stream)


Subject = Union[Stream, Event, Context]  # of a wait or a query


class Order:
    def __init__(self) -> None:
        self.known: Items = 0  # what the host has seen complete
        self.rules: set[str] = set()  # those that have added to the order
        self._streams: list[Stream] = []  # of each item
        self._just_awaited: list[Subject] = []

    def past_of(self, stream: Stream) -> Items:
        """What new work in the stream follows."""
        legacy, past = stream.context.legacy, self.known | stream.past
        if stream is legacy:
            rule, others = "order.legacy.after_blocking", stream.context.blocking
        elif stream.kind != "non-blocking" and legacy.past != stream.elder:
            rule, others = "order.legacy.before_blocking", [legacy]
        else:
            return past
        for other in others:
            if other.past & ~past:
                past |= other.past
                per_thread = "per-thread" in (stream.kind, other.kind)
                self.rules.add("order.per_thread.legacy" if per_thread else rule)
        return past

    def item(self, stream: Stream) -> Items:
        """A new item, with no order yet. A graph's node is one, and follows its edges' pasts."""
        self._streams.append(stream)
        return 1 << len(self._streams) - 1

    def enqueue(self, stream: Stream, *, device: bool, after: Items = 0) -> Items:
        """Returns the new item. `device` is false for what a query need not count as unfinished."""
        if stream.past & ~self.known:
            self.rules.add("order.stream.fifo")
        item = self.item(stream)
        stream.past = self.past_of(stream) | after | item
        stream.device_past = stream.past if device else stream.device_past
        stream.context.past |= stream.past
        self._just_awaited.clear()
        return item

    def allocate(self, stream: Stream) -> Items:
        """A stream-ordered allocation may queue nothing, so it is no part of the legacy barrier."""
        item = self.item(stream)
        for other in stream.context.blocking if stream.kind == "legacy" else ():
            other.elder |= item * (other.elder == stream.past)
        stream.past |= item
        stream.context.past |= item
        self._just_awaited.clear()
        return item

    def record(self, event: Event, stream: Stream) -> None:
        self.enqueue(stream, device=False)
        event.past = stream.past

    def wait(self, event: Event, stream: Stream) -> None:
        if event.past:
            self.enqueue(stream, device=False, after=event.past)
        else:  # it orders nothing, yet it may act as the legacy barrier, and keep the stream busy
            stream.context.unsure |= self.may_cover(stream)
            self._just_awaited.clear()

    def covered(self, subject: Subject, *, query: bool = False) -> Items:
        """What is complete once a wait for the subject returns, or a query of it succeeds."""
        if not isinstance(subject, Stream):
            return subject.past
        past = subject.device_past if query else subject.past
        for other in subject.context.blocking if subject.kind == "legacy" else ():
            if more := (other.device_past if query else other.past) & ~past:
                past |= more
                self.rules.add("sync.legacy.covers_blocking")
        return past

    def may_cover(self, subject: Subject) -> Items:
        """What a driver may take such a wait to cover, apart from the context's `unsure`."""
        if isinstance(subject, Stream) and subject.kind != "non-blocking":
            return self.covered(subject) | subject.context.legacy.past
        return subject.past

    def awaited(self, subject: Subject, *, query: bool = False) -> None:
        self.known |= self.covered(subject, query=query)
        self._just_awaited.append(subject)

    def is_done(self, items: Items) -> bool:
        return not items & ~self.known

    def is_idle(self, stream: Stream) -> bool:
        """Whether a query must succeed. A driver may be slow to learn what the host knows."""
        awaited = stream in self._just_awaited or stream.context in self._just_awaited
        return awaited and self.is_done(self.may_cover(stream))

    def unordered(self, items: Items, past: Items) -> Stream | None:
        """The stream of the newest of the items that is not in `past`, and so races with it."""
        missing = items & ~past
        return self._streams[missing.bit_length() - 1] if missing else None
