"""Runs of actions that share their choices, which chance alone would seldom line up.

`NAME=VALUE` fixes a choice, and `NAME=*` draws another one. Either holds for the steps that follow.
"""

from __future__ import annotations

from typing import NamedTuple

from cuconform.fuzz.history.steps import Step

ANOTHER = "*"
Phrase = tuple[Step, ...]


def _phrase(text: str) -> Phrase:
    steps = []
    for action, *words in map(str.split, text.split(";")):
        choices = dict(word.split("=") for word in words)
        steps.append(Step(action, {k: int(v) if v.isdigit() else v for k, v in choices.items()}))
    return tuple(steps)


_HELD_EVENT = "hold; record; query_event; wait stream=*; probe"
_HELD_STREAM = "hold how=ex; query_stream; await_stream how=watch"
_HELD_BENEATH = "enter how=set context=own; hold how=ex stream=null; enter how=push context=other"
_CAPTURE = "begin_capture stream=s1"
_BOTH_SIDES = "allocate target=b how=pinned; allocate target=a how=device"
_EARLY, _LATE = "wide=1 late=7", f"late={0x01000007}"  # they differ in the last byte

_DIRECTIONS = (("b", "a"), ("a", "b"), ("a", "d"))  # up, down, and within the device


def _two_values(slot: str) -> str:
    """Its first word then differs from all the others."""
    return (
        f"{_BOTH_SIDES}; allocate target=c; allocate target=d;"
        f" fill target={slot} count=16 value=7 queued=1 how=D32; fill count=1 at=0 value=1"
    )


_OF_STREAMS = [
    _phrase(text)
    for text in (
        _HELD_EVENT,
        f"record; wait; await_event; {_HELD_EVENT}",
        f"await_stream; {_HELD_STREAM}",
        "hold stream=s1; hold stream=s2; record; release_one stream=s1; query_event",
        "hold; record; new_event; query_event",
        "hold how=ex stream=per-thread thread=1; await_stream thread=2 how=synchronize;"
        " query_stream thread=1; await_stream how=watch",
    )
]

ORDER_OPENING = _phrase(
    "declare target=a how=device; declare target=b how=device; declare target=c how=*;"
    " declare target=d how=*; new_stream stream=s1 how=blocking thread=0;"
    " new_stream stream=s2 how=non-blocking priority=*; new_stream stream=s3 how=* priority=*;"
    " new_event event=e1; new_event event=e2 how=*"
)
OF_ORDER = _OF_STREAMS + [
    _phrase(text)
    for text in (
        "hold how=* stream=*" + "; probe how=*" * 4,
        "hold how=* stream=s2" + "; probe how=*" * 4,
        "hold how=*" + "; probe stream=* how=*" * 3,
        "hold how=*; record stream=*; wait stream=*; probe how=*; probe stream=*",
        "hold; record; wait stream=*; probe; record stream=*; probe_again",
        "hold stream=s1; record; wait stream=s2; new_stream stream=s1; new_event; probe stream=s2",
        "hold; hold stream=*; probe; release_one stream=*; probe_again",
        "hold; add how=* source=a target=c; copy source=c target=b; check source=b",
        "hold; fill target=a how=*; copy source=a target=d stream=*; await_stream how=watch;"
        " check source=d",
    )
]
OF_HISTORY = _OF_STREAMS + [
    _phrase(text)
    for text in (
        f"{_HELD_BENEATH}; await_stream how=synchronize; pop; query_stream; await_stream how=watch",
        f"{_HELD_BENEATH}; await_context how=synchronize; pop; await_context how=watch",
        "launch thread=1; enter how=push; exit_thread; ask_current; launch",
        "load; launch; load edition=*; launch",
        "load; launch; load module=*; launch",
        "load_library; use_library; launch; load_library edition=*; use_library; launch",
        "use_library; launch; enter context=*; use_library; launch",
        "prefer_cache how=PREFER_L1; enter context=*; prefer_cache how=PREFER_SHARED;"
        " enter context=*; prefer_cache how=",
        "limit_shared how=2048; load; limit_shared how=0",
        "limit_shared how=2048; limit_shared how=4096; limit_shared how=2048; limit_shared how=0",
        "prefer_cache how=PREFER_L1; prefer_cache how=PREFER_SHARED; prefer_cache how=PREFER_L1;"
        " prefer_cache how=",
        "enter how=set context=own; limit_stack how=1040; enter context=other;"
        " limit_stack how=1056; enter context=own; limit_stack how=0",
        "exchange_mode thread=1 how=RELAXED; exit_thread; exchange_mode; exchange_mode thread=2",
        "allocate how=device; ask_id; allocate; ask_id",
        "record; await_event foreign= how=synchronize; ask_elapsed; hold; record; ask_elapsed",
        # A stream that was idle gets only one kind of work, which waits for the legacy stream.
        *(
            "instantiate; new_stream stream=s1 how=blocking; await_stream how=synchronize;"
            f" hold stream=legacy how=ex; {work} stream=s1; await_stream how=watch"
            for work in ("launch", "replay", "fill queued=1", "copy queued=1")
        ),
        "load module=m1; fill target=m1 at=0; load module=m2; launch target=a",
        "load_library library=l1; use_library module=m1; fill target=m1 at=0;"
        " load_library library=l2; use_library module=m2; launch target=a",
        "allocate how=device; ask_pointer how=size; allocate large=*; ask_pointer; ask_range",
        "allocate; ask_pointer; allocate how=*; ask_pointer",
        f"launch {_EARLY}; launch {_LATE}",
        "launch; launch blocks=*; launch shared=*",
        "launch count=4; launch tall=*",
        "launch sharing=1 value=7 late=7 source=a target=a at=0 start=0;"
        " add_node; instantiate; replay",
        f"new_graph; add_node {_EARLY}; add_node {_LATE}; instantiate; replay",
        f"add_node {_EARLY}; change_node {_LATE}; instantiate; replay",
        f"update_node {_EARLY}; replay; update_node {_LATE}; replay",
        "new_stream; ask_stream; new_stream priority=* how=*; ask_stream",
        f"{_BOTH_SIDES}; store target=b count=16;"
        " copy source=b target=a; store target=b count=1 at=15 value=*; copy target=a count=16",
        "fill target=a; launch source=a; fill; launch; check count=16",
        "fill target=a count=2 at=0 queued=1; fill at=2 value=*; check source=a count=16",
        *(
            f"{_two_values(source)}; fill target={target} count=16 value=0;"
            f" copy source={source} target={target} foreign= count=2 at=0 start=0;"
            f" copy at=2; copy at=6 start=2; check source={target} count=16"
            for source, target in _DIRECTIONS
        ),
        "allocate target=a; allocate target=b how=*; copy source=a at=2 count=2;"
        " check source=b count=16",
        "allocate target=a how=*; fill count=16 queued=1 how=D32; fill at=2 count=2 value=*;"
        " check source=a count=16",
        "copy; launch; copy; launch",
        f"{_two_values('a')}; copy source=a target=d foreign= start=0 how=typed;"
        " fill target=a value=0; copy target=d; check source=d count=16",
        f"{_BOTH_SIDES}; copy source=a target=b at=0 start=0; launch target=a; copy target=b;"
        " check source=b",
        f"{_BOTH_SIDES}; copy source=b target=a; launch; copy; check source=a count=16",
        f"{_BOTH_SIDES}; host_function target=b; host_function; check source=b count=16",
        "hold; record; await_event how=watch foreign=; hold; record; await_event",
        f"{_CAPTURE}; launch; copy; end_capture; instantiate; replay",
        f"{_CAPTURE}; fill; host_function target=*; end_capture; instantiate; replay; replay",
        f"{_CAPTURE}; launch; end_capture; instantiate; replay;"
        f" {_CAPTURE}; launch value=*; end_capture; update; replay; replay",
        *(
            f"add_node graph=g1; clone graph=g2; change_node graph={changed} value=*;"
            f" instantiate graph={other}; replay"
            for changed, other in (("g1", "g2"), ("g2", "g1"))
        ),
        "new_graph graph=g1; add_node; clone graph=g2; add_node; clone graph=g1; count_nodes;"
        " instantiate; replay",
        "new_graph; add_node; add_node; count_nodes; rejoin node=1; instantiate; replay",
        "new_graph graph=g1; add_node; embed graph=g2; change_node graph=g1 value=*;"
        " instantiate graph=g2; replay",
        "instantiate; enable_node how=0; replay; replay; enable_node how=1; replay",
        "instantiate; change_node value=*; update; replay; change_node value=*; update; replay",
        "instantiate; change_node late=*; replay; update; replay; replay",
        "instantiate; instantiate executable=*; update_node value=*; replay; replay;"
        " replay executable=*",
        "hold; replay; update_node late=*; replay",
    )
]


class Wear(NamedTuple):
    """A way to make some counter wrap."""

    start: Phrase  # makes a new object, and ends with the step that is to be repeated
    highest: int  # the highest power of two that is worth its time
    check: Phrase  # shows a slip, and leaves all gates open


_APART = "new_stream stream=s2 how=non-blocking; new_stream stream=s1; new_event"
_EVENT_CHECK = (
    "hold stream=s1; record; query_event; wait stream=s2; probe; release; await_stream how=drain"
)


def _sum(slot: str) -> str:
    """Keeps a trace of a word that is about to be overwritten."""
    return f"launch source={slot} start=0 target=c"


WEARS = [
    Wear(_phrase(start), highest, _phrase(check))
    for start, highest, check in (
        ("new_stream; launch count=1 how=kernel", 16, f"launch; {_HELD_STREAM}"),
        (f"{_APART}; record", 16, _EVENT_CHECK),
        (f"{_APART}; record; wait stream=s2", 16, _EVENT_CHECK),
        (f"{_APART}; new_event", 16, f"new_event; {_EVENT_CHECK}"),
        ("new_stream; host_function how=increment", 16, "hold; host_function; release"),
        ("new_stream; await_stream how=synchronize", 16, _HELD_STREAM),
        ("instantiate; replay", 16, "replay"),
        (
            "instantiate; update_node",
            12,
            "update_node value=1; replay; update_node value=7; replay",
        ),
        (
            f"{_two_values('a')}; fill target=a",
            12,
            f"fill target=a value=1; {_sum('a')}; fill target=a value=7; {_sum('a')}",
        ),
        *(
            (
                f"{_two_values(source)}; copy source={source} target={target} foreign=",
                12,
                "; ".join(
                    f"copy source={source} target={target} start={start}; {_sum(target)}"
                    for start in (0, 1)
                ),
            )
            for source, target in _DIRECTIONS
        ),
        ("visit", 12, "visit; ask_current"),
        ("new_stream", 8, f"new_stream; launch; {_HELD_STREAM}"),
        ("allocate how=device target=a", 8, "allocate; fill count=16; check source=a"),
        ("load; launch", 8, "load edition=0; launch; load edition=1; launch"),
        ("instantiate", 8, "instantiate; replay"),
        ("launch", 8, "launch thread=1 stream=per-thread; exit_thread"),
    )
]
