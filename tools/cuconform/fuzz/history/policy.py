"""Every limit and distribution of the generator. Each kind of search has a policy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cuconform.fuzz.history.phrases import OF_HISTORY, OF_ORDER, ORDER_OPENING, Phrase
from cuconform.fuzz.history.steps import (
    ACTIONS,
    CREATED_STREAMS,
    IMPLIED_WORK,
    MEMORIES,
    POOLS,
    QUEUED_WORK,
    SPELLINGS,
)

Pools = Mapping[str, Sequence[Any]]  # a choice that is listed twice is drawn twice as often


@dataclass(frozen=True, eq=False)
class Policy:
    purpose: str
    rules: tuple[str, ...]  # that every program tests
    setups: Pools  # for the fields of a Setup
    lengths: Sequence[int]  # in steps
    weights: Mapping[str, int]  # of the actions that are taken for their own sake
    staples: Mapping[str, int]  # weights that no phase takes away
    pools: Pools  # in place of those that an action has. "fill how" is the `how` of `fill`
    phrases: Sequence[Phrase]
    moves: Mapping[str, int]
    stickiness: Sequence[float]  # how likely a step is to repeat the last one's choices
    repeats: Sequence[int]  # `times`, for a step that is repeated
    opening: Phrase = ()
    powers: Sequence[Sequence[int]] = ()  # some count passes 2 to the power of one from each
    contexts: Sequence[int] = (0,)  # how many are made, one after another

    # A phase favours some actions and some choices, and has those of `always` as well.
    phase: int = 120
    favour: Sequence[int] = (0, 1, 1, 3)
    favoured_choices: tuple[int, int] = (2, 5)
    always: Pools = field(
        default_factory=lambda: {"thread": [0] * 4, "foreign": [""] * 8, "queued": [True]}
    )

    repeated: float = 0.08
    checked_before_it_goes: float = 0.8
    check_stickiness: float = 0.5
    kept_shut: float = 0.85  # the gates, so that a step which needs them open is dropped
    cured_by_event: float = 0.75  # a race, rather than by a wait of the host
    cures: Sequence[str] = ("synchronize", "synchronize", "drain", "watch")
    remedy_stickiness: float = 0.3
    looked_at: float = 0.4  # a step that is taken while a gate is shut
    looks: Sequence[str] = ("probe", "probe", "query_stream", "query_event")
    look_stickiness: float = 0.8
    echo_memory: int = 8  # steps
    echo_last: float = 0.5
    echo_moved: float = 0.3
    each_moved: float = 0.8  # of its target and its source
    echo_changed: float = 0.6
    round_steps: tuple[int, int] = (2, 6)
    rounds: tuple[int, int] = (2, 4)

    most_gates: int = 3
    most_held: int = 320  # a driver may block once its queue is full, and behind a gate for ever
    most_probes: int = 400  # each takes some of the runner's fixed scratch memory
    most_rounds: int = 256
    most_nodes: int = 3
    deepest_stack: int = 4  # of contexts

    def pool(self, action: str, name: str) -> Sequence[Any]:
        key = f"{action} how" if name == "how" else name
        return self.pools.get(key) or (ACTIONS[action].pools if name == "how" else POOLS)[name]


def _weights(text: str) -> dict[str, int]:
    return {name: int(weight) for name, weight in (word.split("=") for word in text.split())}


HISTORY = Policy(
    "Each call works as it would have with no history behind it.",
    ("history.call.each", "history.object.fresh"),
    setups={
        "stream": ("null", "null-ptsz"),
        "args": ("params", "extra"),
        "lookup": ("getproc", "dlsym"),
        "passing": ("created",) * 4 + ("primary",),
        "size": (24, 1040, 20000, 300000),
        "pad": (8, 300, 1100, 4000),
    },
    lengths=(300, 600, 600, 1000, 2000),
    weights=_weights(
        """new_stream=3 ask_stream=2 new_event=2 record=8 wait=8 ask_elapsed=1 hold=6 release=2
        release_one=1 nap=2 probe=6 await_stream=5 await_event=3 await_context=2 await_all=1
        query_stream=5 query_event=5
        allocate=4 free=1 ask_pointer=2 ask_id=1 ask_range=1 store=4 fill=6 copy=10 host_function=4
        check=6
        load=3 load_library=1 use_library=2 find_again=2 limit_shared=2 launch=16
        new_graph=2 destroy_graph=1 add_node=3 embed=1 change_node=3 count_nodes=1 rejoin=1 clone=2
        begin_capture=1 end_capture=1 instantiate=3 destroy_executable=1 update=3 update_node=4
        enable_node=1 replay=8
        enter=3 pop=3 visit=1 ask_current=2 prefer_cache=2 limit_stack=1 retain_primary=1
        exchange_mode=1 exit_thread=1"""
    ),
    staples={"launch": 4},
    pools={
        "stream": ("null", "legacy", "per-thread", *CREATED_STREAMS),
        "edition": (0, 1, 0, 1, 2),
        "allocate how": ("device",) * 3
        + ("pinned", "pageable", "registered", "managed", "pool", "virtual"),
        "launch how": (
            "kernel",
            "kernel",
            "ex",
            "cuLaunchKernel",
            "cuLaunchKernelEx",
            "cooperative",
        ),
        "hold how": ("", "", "ex", "graph", "value-wait", "host-function"),
        # Not a graph: after many others, instantiating one may wait for the gate.
        "probe how": ("kernel",) * 3
        + ("cuMemsetD32Async", "cuMemcpyDtoHAsync", "event", "host-function"),
        "prefer_cache how": ("", "", "PREFER_L1", "PREFER_SHARED"),
        "limit_stack how": (0, 0, 1040, 1056),
        "limit_shared how": (0, 0, 2048, 4096),
    },
    phrases=OF_HISTORY,
    moves={"one": 60, "echo": 25, "phrase": 14, "rounds": 1, "audit": 4},
    stickiness=(0.3, 0.6, 0.8),
    repeats=(2, 3, 2, 3, 20, 270),
    powers=((8,), (8,), (8, 9, 10, 12, 12), (12, 16, 16)),
    contexts=(0, 0, 0, 3),
)

ORDER = Policy(
    "Work, waits and queries keep the order that the rules give them.",
    (),
    setups={"stream": SPELLINGS, "passing": ("created",) * 4 + ("primary",)},
    lengths=range(25, 70),
    weights=_weights(
        """hold=3 release=1 release_one=1 probe=6 probe_again=1 submit=2 record=4 wait=5
        await_stream=3 await_event=2 await_context=1 query_stream=2 query_event=1 new_stream=1
        new_event=1 add=4 copy=6 fill=2 store=1 host_function=1 check=2"""
    ),
    staples={"hold": 2, "probe": 6},
    pools={
        **dict.fromkeys(("target", "source"), MEMORIES),
        **dict.fromkeys(("at", "start"), (0,)),
        "stream": (*POOLS["stream"], "s2"),
        "probe how": QUEUED_WORK * 4 + IMPLIED_WORK,  # the latter opens the gates
        "count": (1,),
        "foreign": ("",),
        "value": range(100, 2000, 100),
    },
    phrases=OF_ORDER,
    moves={"one": 80, "phrase": 20},
    stickiness=(0, 0.3),
    repeats=(2, 3, 20, 150),
    opening=ORDER_OPENING,
    favoured_choices=(3, 6),
    looked_at=0.6,
    look_stickiness=0.3,
)
