"""Actions that build, capture, copy, change and launch graphs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cuconform.fuzz import program as traits
from cuconform.fuzz.history.steps import Choices, action, hint, need
from cuconform.fuzz.history.things import Effect, Event, Graph, Node, Work
from cuconform.fuzz.history.work import ANY_WORK, OPENING, WORKS, any_work
from cuconform.fuzz.history.world import World

_OTHER = {"g1": "g2", "g2": "g1"}
_SOLITARY = {"Conditional", "MemAlloc"}  # their graph is never copied, and has one executable
_IN_A_BODY = {"Kernel", "Memset", "Memcpy", "Empty", "ChildGraph"}
_CHANGEABLE = {"Kernel", "Memset", "Memcpy", "Host", "BatchMemOp"}
_NODES = (*WORKS, "child", "conditional")
_TAIL = {"Memset": ", context", "Memcpy": ", context"}  # of the calls that add or update a node
_CHANGES = ("value late", "source start", ANY_WORK)  # the choices that are taken anew
_CONDITIONAL = """\
cuGraphConditionalHandleCreate(&test, %(graph)s, context, VALUE, GRAPH_COND_ASSIGN_DEFAULT)
cuGraphAddNode(&%(node)s, %(graph)s, %(after)s, null, %(count)s, &branch = {type CONDITIONAL, \
conditional {handle test, type IF, size 1, ctx context}})
cuGraphAddChildGraphNode(&body, branch.conditional.phGraph_out[0], null, 0, BODY)"""


def _graph(w: World, slot: str) -> Graph:
    graph = w.found(w.context.graphs.get(slot), hint("add_node", graph=slot))
    need(all(memory.alive for memory in graph.memories), hint("new_graph", graph=slot))
    return graph


def _executable(w: World, slot: str) -> Graph:
    made = w.found(w.context.executables.get(slot), hint("instantiate"))
    need(all(memory.alive for memory in made.memories), hint("instantiate"))
    return made


def _work(w: World, c: Choices) -> Work:
    if c.how in WORKS:
        return any_work(w, c)
    body = _graph(w, _OTHER[c.graph]) if _OTHER[c.graph] in w.context.graphs else w.found(None)
    need(body.kinds <= _IN_A_BODY if c.how == "conditional" else not body.kinds & _SOLITARY)
    effects = [effect for node in body.nodes for effect in node.work.effects]
    child = Work("ChildGraph", effects, "", body.name, body.shape, len(effects), inner=body.kinds)
    if c.how == "child":
        return child
    effects = effects if c.value % 3 else [Effect(each.target, each.reads) for each in effects]
    lines = _CONDITIONAL.replace("VALUE", str(c.value % 3)).replace("BODY", body.name)
    return child._replace(kind="Conditional", effects=effects, node=lines)


@action(essential=True)
def new_graph(w: World, graph: str) -> None:
    """Empties the slot, where the next node starts a graph."""
    w.found(w.context.graphs.pop(graph, None)).alive = False
    w.write(f"destroy {w.context.named(graph)}")


@action("graph.node.work", f"graph node after {ANY_WORK}", _NODES, essential=True)
def add_node(w: World, c: Choices) -> None:
    """It follows the nodes of `after`, and any others whose words it uses."""
    name = w.context.named(c.graph)
    graph = _graph(w, c.graph) if c.graph in w.context.graphs else Graph(name)
    work, place = _work(w, c), len(graph.nodes)
    need(place + len(work.effects) <= w.policy.most_nodes)
    need(not (graph.instantiated and work.kind in _SOLITARY))
    after, past = [], 0
    wanted = sorted({graph.places[label] for label in c.after if label in graph.places})
    conflicts = graph.conflicts(work)
    while wanted or conflicts & ~past:
        after.append(wanted.pop() if wanted else (conflicts & ~past).bit_length() - 1)
        past |= graph.nodes[after[-1]].past
    graph.put(place, Node(work, vars(c), after, past | 1 << place))
    graph.places[c.node], w.context.graphs[c.graph] = place, graph
    names = f"{{{', '.join(f'{name}_{each}' for each in after)}}}" if after else "null"
    text = f"cuGraphAdd{work.kind}Node({OPENING}, {work.node}{_TAIL.get(work.kind, '')})"
    text = work.node if "%(node)s" in work.node else text
    text %= {"node": f"{name}_{place}", "graph": name, "after": names, "count": len(after)}
    w.write_prepared(*[f"graph {name}"] * (not place), *work.before, *text.splitlines())
    w.declare(*["require version 12040"] * (work.kind == "Conditional"))


def _captured(graph: Graph, origin: str) -> Iterator[str]:
    """Each branch has a stream, and each edge between two of them is an event."""
    lanes = {-1: origin}  # by the place of their last node
    yield from (f"destroy {graph.name}", f"capture {origin} relaxed")
    yield from ("cuEventCreate(&mark-1, EVENT_DISABLE_TIMING)", f"record mark-1 on {origin}")
    for place, (work, _, after, _) in enumerate(graph.nodes):
        last = next((each for each in after or [-1] if each in lanes), None)
        lane = lanes[place] = f"lane{place}" if last is None else lanes.pop(last)
        yield from [f"cuStreamCreate(&{lane}, STREAM_NON_BLOCKING)"] * (last is None)
        yield from (f"wait mark{each} on {lane}" for each in after or [-1] if each != last)
        yield from work.queued(lane)
        yield f"cuStreamGetCaptureInfo({lane}, &status, null, null, &ends, null, &many)"
        yield f"let {graph.name}_{place} = ends[0]"
        yield f"cuEventCreate(&mark{place}, EVENT_DISABLE_TIMING)"
        yield f"record mark{place} on {lane}"
    yield from (f"wait mark{last} on {origin}" for last, lane in lanes.items() if lane != origin)
    yield f"finish {origin} as {graph.name}"


@action("graph.capture.work graph.capture.fork_join graph.capture.deferred")
def capture(w: World, graph: str, stream: str) -> None:
    """Makes the graph anew, as frameworks do for each update."""
    old = _graph(w, graph)
    need(all(node.work.call for node in old.nodes))
    origin = "per-thread" if w.queue(stream).kind == "legacy" else w.handle(stream)
    w.context.graphs[graph] = replace(old.copy(old.name), built=f"captured {len(old.nodes)}")
    w.context.graphs[graph].instantiated = old.alive = False
    w.write_prepared(*_captured(old, origin))


def _change(w: World, graph: Graph, c: Choices, kinds: set[str]) -> tuple[int, Work]:
    """Only to work of the same form, which the edges keep from racing."""
    old = graph.nodes[(place := graph.place(c.node))]
    need(old.work.kind in kinds)
    choices = {**old.choices, **{name: vars(c)[name] for name in _CHANGES[c.how].split()}}
    work = _work(w, Choices(**choices))
    need(work.form == old.work.form)
    others = graph.conflicts(work) & ~old.past
    need(all(node.past >> place & 1 for at, node in enumerate(graph.nodes) if others >> at & 1))
    graph.put(place, old._replace(work=work, choices=choices))
    return place, work


@action("graph.node.set graph.snapshot", f"graph node {ANY_WORK}", (0, 1, 2))
def change_node(w: World, c: Choices) -> None:
    place, work = _change(w, graph := _graph(w, c.graph), c, _CHANGEABLE)
    call = f"cuGraph{work.kind}NodeSetParams({graph.name}_{place}, {work.node})"
    w.write_prepared(*work.before, call)


@action("graph.edit graph.structure graph.snapshot")
def count_nodes(w: World, graph: str, node: int) -> None:
    """Also without a node's last edge, which it then puts back. A capture may prune edges."""
    made = _graph(w, graph)
    need("captured" not in made.built and not made.kinds & _SOLITARY)
    name, place, edges = made.name, made.place(node), sum(len(n.after) for n in made.nodes)
    ends = [f"{{{name}_{last}}}, {{{name}_{place}}}" for last in made.nodes[place].after[-1:]]
    for verb, left in (("Remove", edges - len(ends)), ("Add", edges)):
        w.write(*(f"cuGraph{verb}Dependencies({name}, {edge}, null, 1)" for edge in ends))
        w.expect(f"count {name}", f"{name}: nodes {len(made.nodes)}, edges {left}")


@action("graph.snapshot")
def clone(w: World, graph: str) -> None:
    """Of the graph in the other slot."""
    original, name = _graph(w, _OTHER[graph]), w.context.named(graph)
    need(not original.kinds & _SOLITARY)
    need(graph not in w.context.graphs, hint("new_graph"))
    w.context.graphs[graph] = replace(original.copy(name), built=f"{original.built} cloned")
    original.instantiated = True  # no document says that it may still become solitary
    w.write(f"graph {name} from {original.name}")
    w.confirm(f"{name} != {original.name}")
    for place in range(len(original.nodes)):
        w.write(f"cuGraphNodeFindInClone(&{name}_{place}, {original.name}_{place}, {name})")


@action("graph.snapshot sync.destroy.pending", essential=True)
def instantiate(w: World, executable: str, graph: str) -> None:
    origin = _graph(w, graph)
    need(not (origin.instantiated and origin.kinds & _SOLITARY))
    w.need_open()
    if executable in w.context.executables:
        destroy_executable(w, executable)
    name, origin.instantiated = w.context.named(executable), True
    w.context.executables[executable] = replace(origin.copy(name), origin=origin)
    w.write(f"instantiate {name} from {origin.name}")
    if len(w.context.executables) > 1:
        w.confirm(" != ".join(map(w.context.named, w.context.executables)))


@action("sync.destroy.pending")
def destroy_executable(w: World, executable: str) -> None:
    made = w.found(w.context.executables.get(executable))
    is_safe = "Host" not in made.kinds or w.order.is_done(made.launches)
    need(is_safe or traits.DESTROYED_IN_FLIGHT not in w.setup.avoid)
    w.write(f"destroy {w.context.executables.pop(executable).name}")


@action("graph.exec.update")
def update(w: World, executable: str, graph: str) -> None:
    made, new = _executable(w, executable), _graph(w, graph)
    need(made.shape == new.shape and not new.kinds & _SOLITARY)
    for place, node in enumerate(new.nodes):
        made.put(place, node)
    made.changed = frozenset(range(len(new.nodes)))
    # No document says whose nodes stand for its own after an update from another graph.
    made.origin = new if new is made.origin else None
    w.write(f"update {made.name} from {new.name}")


@action("graph.exec.update graph.update.nodes", f"executable node times {ANY_WORK}", (0, 1, 2))
def update_node(w: World, c: Choices) -> None:
    made = _executable(w, c.executable)
    need((origin := w.found(made.origin)).alive and (c.times == 1 or not w.gates))
    place, work = _change(w, made, c, {*_CHANGEABLE, "ChildGraph"})
    made.changed |= {place}
    given = f"{made.name}, {origin.name}_{place}, {work.node}{_TAIL.get(work.kind, '')}"
    w.write_prepared(*work.before, f"cuGraphExec{work.kind}NodeSetParams({given})", times=c.times)


def _risk_arguments(w: World, made: Graph, places: frozenset[int], trait: str) -> None:
    """Another node's arguments do no harm if the kernel checks its key and no memory is freed."""
    for work in (made.nodes[place].work for place in places):
        survives = "0xC0DE" in work.node and work.effects[0].target.memory.is_sheet
        need(w.setup.avoid.isdisjoint([trait] if survives else [trait, traits.RISKY_SWITCH]))
        w.may_lose_arguments = True


@action("graph.node.enabled", how=("flip", "flip", "flip", "keep"))
def enable_node(w: World, executable: str, node: int, how: str) -> None:
    made = _executable(w, executable)
    work = made.nodes[(place := made.place(node))].work
    need((origin := w.found(made.origin)).alive and work.kind in ("Kernel", "Memset", "Memcpy"))
    if not (on := (place in made.disabled) == (how == "flip")):
        need(work.kind == "Kernel" or traits.RISKY_SWITCH not in w.setup.avoid)
        _risk_arguments(w, made, made.once_disabled & {place}, traits.SWITCHED_OFF_TWICE)
        made.once_disabled |= {place}
    made.disabled = made.disabled - {place} if on else made.disabled | {place}
    w.write(f"cuGraphNodeSetEnabled({made.name}, {origin.name}_{place}, {on:d})")


@action("graph.instantiate")
def upload(w: World, executable: str, stream: str) -> None:
    made, queue = _executable(w, executable), w.queue(stream)
    w.need_open()
    _risk_arguments(w, made, made.disabled & made.changed, traits.CHANGED_WHILE_OFF)
    w.order.wait(Event(), queue)  # it orders nothing, yet it may hold the stream up
    w.write(f"cuGraphUpload({made.name}, {w.handle(stream)})")


@action("graph.launch.order", essential=True)
def replay(w: World, executable: str, stream: str, times: int) -> None:
    made = _executable(w, executable)
    works = [node.work for place, node in enumerate(made.nodes) if place not in made.disabled]
    need(any(work.call or work.inner & _CHANGEABLE for work in works))  # or it need order nothing
    _risk_arguments(w, made, made.disabled & made.changed, traits.CHANGED_WHILE_OFF)
    works = [work._replace(load=4 * work.load) for work in works] if w.gates else works
    w.submit(stream, works, times, made.launches)
    made.launches, made.changed = w.queue(stream).past, frozenset()
    w.write(f"replay {made.name} on {w.handle(stream)}", times=times)
