"""Runs of actions that share their choices, which chance alone would seldom line up.

`NAME=VALUE` fixes a choice, and `NAME=*` draws another one. Either holds for the steps that follow.
A phrase is one line of a table, with those that are indented under it.
"""

from __future__ import annotations

from cuconform.fuzz.history.steps import Step

ANOTHER = "*"
Phrase = tuple[Step, ...]


def _phrase(text: str) -> Phrase:
    steps = []
    for action, *words in filter(None, map(str.split, text.split(";"))):
        choices = dict(word.split("=") for word in words)
        steps.append(Step(action, {k: int(v) if v.isdigit() else v for k, v in choices.items()}))
    return tuple(steps)


def _features(table: str) -> list[list[Phrase]]:
    """Each is a phrase that opens a program, and then those that the program says now and then."""
    rows = filter(None, table.replace("\n  ", " ").splitlines())
    return [[_phrase(text) for text in row.split("|")] for row in rows]


def _phrases(table: str) -> list[Phrase]:
    return [phrase for [phrase] in _features(table)]


def _each(rows: str, *choices: str) -> str:
    return "\n".join(rows.format(*choice.split()) for choice in choices)


_HELD_EVENT = "hold; record; query_event; wait stream=*; probe"
_HELD_STREAM = "hold how=ex; query_stream; await_stream how=watch"
_HELD_BENEATH = "enter how=set context=own; hold how=ex stream=null; enter how=push context=other"
_BOTH_SIDES = "allocate target=b how=pinned; allocate target=a how=device"
_EARLY, _LATE = "wide=1 late=7", f"late={0x01000007}"  # they differ in the last byte
_DIRECTIONS = ("b a", "a b", "a d")  # up, down, and within the device
_NEW = "new_graph; add_node how=launch"
# The first word of {0} then differs from all the others.
_TWO_VALUES = f"""{_BOTH_SIDES}; allocate target=c; allocate target=d;
  fill target={{0}} count=16 value=7 queued=1 how=D32; fill count=1 at=0 value=1"""
_NEIGHBOURS = f"""{_TWO_VALUES}; fill target={{1}} count=16 value=0;
  copy source={{0}} target={{1}} foreign= count=2 at=0 start=0; copy at=2; copy at=6 start=2;
  check source={{1}} count=16"""
# A stream that was idle gets only one kind of work, which waits for the legacy stream.
_ONLY_WORK = """instantiate; new_stream stream=s1 how=blocking; await_stream how=synchronize;
  hold stream=legacy how=ex; {0} stream=s1 queued=1; await_stream how=watch"""
_APART_FROM_CLONE = """add_node graph=g1; clone graph=g2; change_node graph={0} value=*;
  instantiate graph={1}; replay"""

_OF_STREAMS = f"""
{_HELD_EVENT}
record; wait; await_event; {_HELD_EVENT}
await_stream; {_HELD_STREAM}
hold stream=s1; hold stream=s2; record; release_one stream=s1; query_event
hold; record; new_event; query_event
hold how=ex stream=per-thread thread=1; await_stream thread=2 how=synchronize;
  query_stream thread=1; await_stream how=watch"""

ORDER_OPENING = _phrase("""declare target=a how=device; declare target=b how=device;
  declare target=c how=*; declare target=d how=*; new_stream stream=s1 how=blocking thread=0;
  new_stream stream=s2 how=non-blocking priority=*; new_stream stream=s3 how=* priority=*;
  new_event event=e1; new_event event=e2 how=*""")
OF_ORDER = _phrases(f"""{_OF_STREAMS}
hold how=* stream=*{"; probe how=*" * 4}
hold how=* stream=s2{"; probe how=*" * 4}
hold how=*{"; probe stream=* how=*" * 3}
hold how=*; record stream=*; wait stream=*; probe how=*; probe stream=*
hold; record; wait stream=*; probe; record stream=*; probe_again
hold stream=s1; record; wait stream=s2; new_stream stream=s1; new_event; probe stream=s2
hold; hold stream=*; probe; release_one stream=*; probe_again
hold; add how=* source=a target=c; copy source=c target=b; check source=b
hold; fill target=a how=*; copy source=a target=d stream=*; await_stream how=watch; check source=d
""")

OF_HISTORY = _phrases(f"""{_OF_STREAMS}
{_HELD_BENEATH}; await_stream how=synchronize; pop; query_stream; await_stream how=watch
{_HELD_BENEATH}; await_context how=synchronize; pop; await_context how=watch
launch thread=1; enter how=push; exit_thread; ask_current; launch
load; launch; load edition=*; launch
load; launch; load module=*; launch
load_library; use_library; launch; load_library edition=*; use_library; launch
use_library; launch; enter context=*; use_library; launch
prefer_cache how=PREFER_L1; enter context=*; prefer_cache how=PREFER_SHARED; enter context=*;
  prefer_cache how=
limit_shared how=2048; load; limit_shared how=0
limit_shared how=2048; limit_shared how=4096; limit_shared how=2048; limit_shared how=0
{"; ".join(f"prefer_cache how={it}" for it in ("PREFER_L1", "PREFER_SHARED", "PREFER_L1", ""))}
enter how=set context=own; limit_stack how=1040; enter context=other; limit_stack how=1056;
  enter context=own; limit_stack how=0
exchange_mode thread=1 how=RELAXED; exit_thread; exchange_mode; exchange_mode thread=2
allocate how=device; ask_id; allocate; ask_id
record; await_event foreign= how=synchronize; ask_elapsed; hold; record; ask_elapsed
{_each(_ONLY_WORK, "launch", "replay", "fill", "copy")}
load module=m1; fill target=m1 at=0; load module=m2; launch target=a
load_library library=l1; use_library module=m1; fill target=m1 at=0; load_library library=l2;
  use_library module=m2; launch target=a
allocate how=device; ask_pointer how=size; allocate large=*; ask_pointer; ask_range
allocate; ask_pointer; allocate how=*; ask_pointer
launch {_EARLY}; launch {_LATE}
launch; launch blocks=*; launch shared=*
launch count=4; launch tall=*
launch sharing=1 value=7 late=7 source=a target=a at=0 start=0; {_NEW}; instantiate; replay
{_NEW} {_EARLY}; add_node {_LATE}; instantiate; replay
{_NEW} {_EARLY}; change_node how=0 {_LATE}; instantiate; replay
{_NEW} {_EARLY}; instantiate; update_node how=0; replay; update_node {_LATE}; replay
new_stream; ask_stream; new_stream priority=* how=*; ask_stream
{_BOTH_SIDES}; store target=b count=16; copy source=b target=a;
  store target=b count=1 at=15 value=*; copy target=a count=16
fill target=a; launch source=a; fill; launch; check count=16
fill target=a count=2 at=0 queued=1; fill at=2 value=*; check source=a count=16
{_each(_NEIGHBOURS, *_DIRECTIONS)}
allocate target=a; allocate target=b how=*; copy source=a at=2 count=2; check source=b count=16
allocate target=a how=*; fill count=16 queued=1 how=D32; fill at=2 count=2 value=*;
  check source=a count=16
copy; launch; copy; launch
{_each(_TWO_VALUES, "a")}; copy source=a target=d foreign= start=0 how=typed;
  fill target=a value=0; copy target=d; check source=d count=16
{_BOTH_SIDES}; copy source=a target=b at=0 start=0; launch target=a; copy target=b; check source=b
{_BOTH_SIDES}; copy source=b target=a; launch; copy; check source=a count=16
{_BOTH_SIDES}; host_function target=b; host_function; check source=b count=16
hold; record; await_event how=watch foreign=; hold; record; await_event
{_NEW}; add_node how=*; add_node how=*; capture; instantiate; replay; replay
{_NEW}; capture; instantiate; replay; {_NEW} value=*; capture; update; replay; replay
{_each(_APART_FROM_CLONE, "g1 g2", "g2 g1")}
{_NEW} graph=g1; clone graph=g2; add_node; clone graph=g1; count_nodes; instantiate; replay
{_NEW} node=0; add_node node=1; count_nodes; instantiate; replay
{_NEW} graph=g1; add_node graph=g2 how=child; change_node graph=g1 value=*; instantiate graph=g2;
  replay
{_NEW}; instantiate; enable_node how=flip; replay; replay; enable_node; replay
{_NEW}; instantiate; change_node value=*; update; replay; change_node value=*; update; replay
{_NEW}; instantiate; change_node late=*; replay; update; replay; replay
instantiate; instantiate executable=*; update_node value=*; replay; replay; replay executable=*
hold; replay; update_node late=*; replay
""")

_ELSEWHERE = """
| in_green how=* | in_green how=replay; replay
| together how=*"""
HISTORY_FEATURES = _features(f"""{_ELSEWHERE}
| allocate how=pool | allocate how=own-pool; fill | trim | add_node how=staged
  | allocate target=a how=pool; new_graph; add_node how=add nap=300; instantiate; replay;
  allocate stream=*; fill count=16 value=*; check source=a
| allocate how=virtual large=1; fill count=16 value=* how=*; check source=a
  | allocate target=a how=virtual large=1; allocate target=b; fill count=16 value=*; launch;
  copy source=b target=a foreign= count=16; check source=a
  | new_graph; add_node how=* count=16; instantiate; replay
| allocate how=device; lend | lend
| enter context=peer; allocate how=device; launch; record; enter context=own; wait foreign=peer;
  copy | enter context=peer
| new_graph graph=g1; grow graph=g1 size=12; capture; instantiate; replay
  | add_node how=* | add_node how=*
""")

GRAPHS_OPENING = _phrase("""allocate target=a how=device thread=0; fill count=16 how=D32 value=7;
  new_graph graph=g1; grow graph=g1; capture; instantiate executable=x1""")
OF_GRAPHS = _phrases("""
add nap=300 count=1 times=1; replay; update_node value=*; replay
add nap=300 count=1 times=1; replay; enable_node; replay
enable_node; replay; await_stream
change_node graph=g1 value=*; update; replay
change_node graph=g1 value=*; capture; update; replay
clone graph=g2; change_node value=*; instantiate executable=*; replay
""")
GRAPH_FEATURES = _features(f"""
allocate target=a how=pool
allocate target=a how=own-pool | trim
allocate target=a how=virtual
{_ELSEWHERE}
| add_node how=D32 | add_node how=D8 | add_node how=D16
| add_node how=typed | add_node how=generic | add_node how=2D
| add_node how=Empty | add_node how=EventRecord | add_node how=EventWait | add_node how=value
allocate target=b how=pinned | add_node how=increment target=b | add_node how=add source=b
  | add_node how=typed source=b | add_node how=typed target=b
| add_node how=staged | add_node how=Empty
grow graph=g2 size=3 | add_node how=child | change_node graph=g2 value=*; update_node
grow graph=g1 size=2; grow graph=g2 size=3 | add_node how=child
grow graph=g2 size=3 | add_node how=conditional
| hold how=value-wait; replay; update_node; replay; release
""")

_APART = "new_stream stream=s2 how=non-blocking; new_stream stream=s1; new_event"
_EVENT_CHECK = """hold stream=s1; record; query_event; wait stream=s2; probe; release;
  await_stream how=drain"""
_SUM = "launch source={1} start=0 target=c"  # keeps a trace of a word before it is overwritten
_FILLS = f"""12 | {_TWO_VALUES}; fill target=a
  | fill target=a value=1; {_SUM}; fill target=a value=7; {_SUM}"""
_COPIES = f"""12 | {_TWO_VALUES}; copy source={{0}} target={{1}} foreign=
  | copy source={{0}} target={{1}} start=0; {_SUM}; copy start=1 source={{0}} target={{1}};
  {_SUM}"""
# Ways to make a counter wrap: the highest power of two that is worth its time; a phrase that makes
# an object, and ends with the step to repeat; and one that shows a slip, and leaves all gates open.
WEARS = _features(f"""
16 | new_stream; launch count=1 how=kernel | launch; {_HELD_STREAM}
16 | {_APART}; record | {_EVENT_CHECK}
16 | {_APART}; record; wait stream=s2 | {_EVENT_CHECK}
16 | {_APART}; new_event | new_event; {_EVENT_CHECK}
16 | allocate how=pinned; new_stream; host_function how=increment | hold; host_function; release
16 | new_stream; await_stream how=synchronize | {_HELD_STREAM}
16 | {_NEW}; instantiate; replay | replay
12 | {_NEW}; instantiate; update_node | update_node value=1; replay; update_node value=7; replay
{_each(_FILLS, "a a")}
{_each(_COPIES, *_DIRECTIONS)}
12 | visit | visit; ask_current
8 | new_stream | new_stream; launch; {_HELD_STREAM}
8 | allocate how=device target=a | allocate; fill count=16; check source=a
8 | load; launch | load edition=0; launch; load edition=1; launch
8 | instantiate | instantiate; replay
8 | launch | launch thread=1 stream=per-thread; exit_thread""")
