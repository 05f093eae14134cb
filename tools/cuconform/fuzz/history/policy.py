"""Every limit and distribution of the generator. Each kind of search has a policy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from cuconform.fuzz.history import phrases
from cuconform.fuzz.history.phrases import Phrase
from cuconform.fuzz.history.steps import ACTIONS, IMPLIED_WORK, POOLS, QUEUED_WORK, SPELLINGS, hint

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
    closing: Phrase = ()
    features: Sequence[Sequence[Phrase]] = ()
    few: tuple[int, int] = (1, 3)  # of them in a program, so that rare pairs meet often
    worn: float = 0  # a step gives way to a count that passes 2 to one of these powers
    powers: Sequence[int] = (8, 8, 16) + (9,) * 8 + (12,) * 9  # 8 checks every turn, and is slow

    # A phase favours some actions and some choices, and has those of `always` as well.
    phase: int = 120
    favour: Sequence[int] = (0, 1, 1, 3)
    favoured_choices: tuple[int, int] = (2, 5)
    always: ClassVar[Pools] = {"thread": [0] * 4, "foreign": [""] * 8, "queued": [True]}

    repeated: float = 0.08
    kept_shut: float = 0.85  # the gates, so that a step which needs them open is dropped
    cured_by_event: float = 0.75  # a race, rather than by a wait of the host
    cures: Sequence[str] = ("synchronize", "synchronize", "drain", "watch")
    remedy_stickiness: float = 0.3
    looked_at: float = 0.4  # a step that is taken while a gate is shut
    looks: Sequence[str] = ("probe", "probe", "query_stream", "query_event")
    look_stickiness: float = 0.8
    echo_memory: int = 8  # steps
    echo_last: float = 0.4
    echo_moved: float = 0.3
    echo_changed: float = 0.6

    # A graph grows in layers, each joined to the one before in a way of its own.
    widths: Sequence[int] = (1, 1, 2, 3, 4, 9, 17, 33, 70, 260)
    joins: Sequence[str] = ("all", "all", "lanes", "lanes", "chain", "any")
    watched: int = 2  # nodes, which later steps choose from
    effort: int = 12000  # the most that steps times modelled words come to

    most_gates: int = 3
    most_held: int = 320  # a driver may block once its queue is full, and behind a gate for ever
    most_probes: int = 400  # each takes some of the runner's fixed scratch memory
    most_rounds: int = 256
    most_nodes: int = 40
    deepest_stack: int = 4  # of contexts

    def pool(self, action: str, name: str) -> Sequence[Any]:
        key = f"{action} how" if name == "how" else name
        return self.pools.get(key) or (ACTIONS[action].pools if name == "how" else POOLS)[name]


def _weights(text: str) -> dict[str, int]:
    return {name: int(weight) for name, weight in (word.split("=") for word in text.split())}


_ONE_VARIANT = {
    "stream": ("null", "null-ptsz"),
    "args": ("params", "extra"),
    "lookup": ("getproc", "dlsym"),
}
# In words, on either side of each power of two in bytes and in words.
_EDGES = tuple(2**power + by for power in (6, 8, 14, 16) for by in (-1, 0, 4))
_HUGE = (2**29 - 1, 2**29 + 4, 2**30 - 1, 2**30 + 4)

HISTORY = Policy(
    "Each call works as it would have with no history behind it.",
    ("history.call.each", "history.object.fresh"),
    setups={
        **_ONE_VARIANT,
        "passing": ("",) * 40 + ("created", "primary"),
        "size": (24, 1040, 20000, 300000) * 6 + _EDGES * 2 + _HUGE,
        # A gate that spins, or a process that starts, holds up all other programs on the GPU.
        "avoid": [frozenset(each.split()) for each in ("hold lend", "hold lend", "lend", "hold")],
        "pad": (8, 300, 1100, 4000),
    },
    lengths=(150, 200, 300, 300, 600),
    weights=_weights(
        """new_stream=3 ask_stream=2 new_event=2 record=8 wait=8 ask_elapsed=1 hold=6 release=2
        release_one=1 add=3 probe=6 await_stream=5 await_event=3 await_context=2 await_all=1
        query_stream=5 query_event=5
        allocate=4 free=1 ask_pointer=2 ask_id=1 ask_range=1 store=4 fill=6 copy=10 host_function=4
        check=6
        load=3 load_library=1 use_library=2 find_again=2 limit_shared=2 launch=16
        new_graph=3 add_node=5 change_node=3 count_nodes=2 clone=2 instantiate=3 upload=1
        capture=2 destroy_executable=1 update=3 update_node=4 enable_node=1 replay=8
        enter=3 pop=3 visit=1 ask_current=2 prefer_cache=2 limit_stack=1 retain_primary=1
        exchange_mode=1 exit_thread=1 new_context=2"""
    ),
    staples={"launch": 4},
    pools={
        "stream": ("null", "legacy", "per-thread", "s1", "s2", "s3"),
        "context": POOLS["context"][:3],
        "add how": ("kernel", "ex"),
        "edition": (0, 1, 0, 1, 2),
        "allocate how": ("device",) * 3
        + ("pinned", "pageable", "registered", "managed", "pool", "virtual"),
        "hold how": ("", "", "ex", "graph", "value-wait", "host-function"),
        # Not a graph: after many others, instantiating one may wait for the gate.
        "probe how": ("kernel",) * 3
        + ("cuMemsetD32Async", "cuMemcpyDtoHAsync", "event", "host-function"),
        "prefer_cache how": ("", "", "PREFER_L1", "PREFER_SHARED"),
        "limit_stack how": (0, 0, 1040, 1056),
        "limit_shared how": (0, 0, 2048, 4096),
    },
    phrases=phrases.OF_HISTORY,
    features=phrases.HISTORY_FEATURES,
    moves={"one": 60, "echo": 25, "phrase": 14, "feature": 5, "audit": 4},
    stickiness=(0.3, 0.6, 0.8),
    repeats=(2, 3, 2, 3, 20, 270),
    worn=0.012,
)

ORDER = Policy(
    "Work, waits and queries keep the order that the rules give them.",
    (),
    setups={"stream": SPELLINGS, "passing": ("",) * 4 + ("primary",)},
    lengths=range(25, 70),
    weights=_weights(
        """hold=3 release=1 release_one=1 probe=6 probe_again=1 submit=2 record=4 wait=5
        await_stream=3 await_event=2 await_context=1 query_stream=2 query_event=1 new_stream=1
        new_event=1 add=4 copy=6 fill=2 store=1 host_function=1 check=2"""
    ),
    staples={"hold": 2, "probe": 6},
    pools={
        **dict.fromkeys(("target", "source"), POOLS["target"][:4]),
        **dict.fromkeys(("at", "start"), (0,)),
        "stream": (*POOLS["stream"], "s2"),
        "probe how": QUEUED_WORK * 4 + IMPLIED_WORK,  # the latter opens the gates
        "count": (1,),
        "nap": (0,),
        "foreign": ("",),
        "value": range(100, 2000, 100),
    },
    phrases=phrases.OF_ORDER,
    moves={"one": 80, "phrase": 20},
    stickiness=(0, 0.3),
    repeats=(2, 3, 20, 150),
    opening=phrases.ORDER_OPENING,
    favoured_choices=(3, 6),
    looked_at=0.6,
    look_stickiness=0.3,
)

_NODES = (3, 5, 8, 12, 20, 40) * 32 + (70, 140, 300) * 5 + (1100, 2100)
_WORDS = [16 + nodes for nodes in _NODES]

GRAPHS = Policy(
    "A graph does what its nodes and edges say, through every update and switch.",
    ("graph.launch.order",),
    setups={**_ONE_VARIANT, "words": _WORDS, "avoid": (frozenset(), frozenset(["capture"]))},
    lengths=(20, 30, 50),
    weights=_weights(
        """update_node=4 enable_node=10 change_node=2 update=2 instantiate=1 upload=1
        destroy_executable=1 count_nodes=1 add_node=1 await_stream=1"""
    ),
    staples={"replay": 8},
    pools={
        **dict.fromkeys(("thread", "at", "start"), (0,)),
        **dict.fromkeys(("target", "source"), ("a",)),
        "graph": ("g1",),
        "executable": ("x1", "x1", "x2"),
        "foreign": ("",),
        "stream": ("s1", "s2", "null", "per-thread"),
        "count": (1, 1, 1, 2, 4),
        "value": range(1, 1000, 17),
        "nap": (0,) * 19 + (20,),
        "add how": ("kernel",),
        "in_green how": ("add", "D32", "typed", "staged", "replay"),
        "add_node how": ("add",),
        "allocate how": ("device",),
    },
    phrases=phrases.OF_GRAPHS,
    opening=phrases.GRAPHS_OPENING,
    closing=(hint("replay"),),
    features=phrases.GRAPH_FEATURES,
    moves={"one": 14, "phrase": 4, "feature": 1},
    stickiness=(0.3, 0.6, 0.8),
    repeats=(2, 3),
    favoured_choices=(1, 3),
    cured_by_event=0.9,
    most_nodes=4000,
)
