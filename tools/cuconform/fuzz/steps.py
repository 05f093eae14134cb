"""The steps that a stream program is made of."""

from __future__ import annotations

from typing import NamedTuple

# In each list the plainest choice comes first.
THREADS = ("main", "t1", "t2")
KERNEL_GATES = ("kernel", "ex", "cooperative", "graph")
VALUE_GATES = ("value-wait", "wide-value-wait", "batch")
HOST_WORK = ("host-function", "callback")
GATES = ("", *KERNEL_GATES, *VALUE_GATES, "event", *HOST_WORK)
MEMORIES = ("device", "mapped", "pinned", "registered", "pageable")
_MEMSETS = tuple(f"cuMemset{shape}D{bits}" for shape in ("", "D2") for bits in (8, 16, 32))
_COPIES = tuple(f"cuMemcpy{form}" for form in ("DtoH", "HtoD", "DtoD", "", "2D", "3D"))
# Spelt out rather than asked of the runner, so that a new row there changes no seed's programs.
QUEUED_WORK = (
    "kernel",
    "cuLaunchKernelEx",
    "graph",
    "host-function",
    "callback",
    "event",
    "cuEventRecordWithFlags",
    "value-write",
    "cuStreamWriteValue64",
    *(f"{function}Async" for function in _COPIES + _MEMSETS),
)
IMPLIED_WORK = (*_COPIES, "cuMemcpy2DUnaligned", *_MEMSETS)


class Stream(NamedTuple):
    kind: str  # a stream that needs no declaration, or "blocking" or "non-blocking"
    number: int = 0
    priority: str = ""

    @property
    def created(self) -> bool:
        return self.kind.endswith("blocking")


LEGACY, PER_THREAD, DEFAULT, NULL = BUILT_IN = tuple(
    Stream(kind) for kind in ("legacy", "per-thread", "default", "null")
)


class Event(NamedTuple):
    number: int
    flags: str = ""


class Cell(NamedTuple):
    """A 32-bit word."""

    memory: str
    number: int


class Step(NamedTuple):
    """One statement. `verb` is the case language's; the fields that it has no use for are empty.

    A `submit`, `copy` or `fill` without a stream is the synchronous call. A `synchronize` with
    neither stream nor event waits for the context, and a `release` without a stream opens all.
    """

    verb: str
    stream: Stream | None = None
    thread: str = "main"
    event: Event | None = None
    how: str = ""  # the gate, the work, or the route of a launch or a copy
    source: Cell | None = None
    target: Cell | None = None
    job: int = 0  # ties a `probe` to its `submit`
    times: int = 1  # of a `launch`


class Meaning(NamedTuple):
    """Which stream each of two words stands for in a variant."""

    default: Stream
    null: Stream  # also that of calls without a stream


# By the value of the `stream` axis.
MEANINGS = {
    "null": Meaning(LEGACY, LEGACY),
    "legacy": Meaning(LEGACY, LEGACY),
    "per-thread": Meaning(PER_THREAD, LEGACY),
    "null-ptsz": Meaning(PER_THREAD, PER_THREAD),
    "legacy-ptsz": Meaning(LEGACY, PER_THREAD),
    "per-thread-ptsz": Meaning(PER_THREAD, PER_THREAD),
}
