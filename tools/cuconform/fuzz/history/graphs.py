"""Actions that build, copy, change and launch graphs."""

from __future__ import annotations

from typing import Any

from cuconform.fuzz.history.code import kernel
from cuconform.fuzz.history.steps import POOLS, action, hint, need
from cuconform.fuzz.history.things import Executable, Graph, Work
from cuconform.fuzz.history.world import Capture, World
from cuconform.fuzz.program import SWITCHED_OFF_TWICE


def _replace_graph(w: World, slot: str, nodes: list[Work], *, named: bool = True) -> Graph:
    if old := w.context.graphs.get(slot):
        old.alive = False
        w.write(f"destroy {old.name}")
    graph = w.context.graphs[slot] = Graph(w.context.named(slot), nodes, named)
    return graph


def _usable_graph(w: World, slot: str) -> Graph:
    graph = w.graph(slot)
    need(all(node.alive for node in graph.nodes), hint("new_graph", graph=slot))
    return graph


def _executable(w: World, slot: str) -> Executable:
    executable = w.found(w.context.executables.get(slot), hint("instantiate"))
    need(all(node.alive for node in executable.nodes), hint("instantiate"))
    return executable


def _other(graph: str) -> str:
    return str(next(slot for slot in POOLS["graph"] if slot != graph))


def _append(w: World, chain: Graph, work: Work) -> str:
    """Returns the arguments that every call which adds a node starts with."""
    name, index = chain.name, len(chain.nodes)
    need(chain.named and index < w.policy.most_nodes)
    chain.nodes.append(work)
    return f"&{name}_{index}, {name}, " + (f"{{{name}_{index - 1}}}, 1" if index else "null, 0")


def _kernel_node(chain: Graph | None, nodes: list[Work], choice: int) -> tuple[int, str]:
    """Its place among `nodes`, and its name in `chain`."""
    chain = World.found(chain)
    need(chain.alive and chain.named and nodes and nodes[choice % len(nodes)].form == "kernel")
    return choice % len(nodes), f"{chain.name}_{choice % len(nodes)}"


@action(essential=True)
def new_graph(w: World, graph: str) -> None:
    w.write(f"graph {_replace_graph(w, graph, []).name}")


@action()
def destroy_graph(w: World, graph: str) -> None:
    old = w.found(w.context.graphs.pop(graph, None))
    old.alive = False
    w.write(f"destroy {old.name}")


@action("graph.node.params", essential=True, choices_of=kernel)
def add_node(w: World, graph: str, **choices: Any) -> None:
    chain, made = _usable_graph(w, graph), kernel(w, **choices)
    opening = _append(w, chain, made.work)
    w.write(*made.variables, f"cuGraphAddKernelNode({opening}, {made.node})")


@action("graph.snapshot")
def embed(w: World, graph: str) -> None:
    """Adds a copy of the graph in the other slot as a child."""
    chain, child = _usable_graph(w, graph), _usable_graph(w, _other(graph))
    need([node.form for node in child.nodes] == ["kernel"])
    opening = _append(w, chain, child.nodes[0]._replace(form="child"))
    w.write(f"cuGraphAddChildGraphNode({opening}, {child.name})")


@action("graph.node.params graph.snapshot", choices_of=kernel)
def change_node(w: World, graph: str, node: int, **choices: Any) -> None:
    chain, made = _usable_graph(w, graph), kernel(w, **choices)
    node, name = _kernel_node(chain, chain.nodes, node)
    chain.nodes[node] = made.work
    w.write(*made.variables, f"cuGraphKernelNodeSetParams({name}, {made.node})")


@action("graph.snapshot")
def count_nodes(w: World, graph: str) -> None:
    chain = w.graph(graph)
    nodes = len(chain.nodes)
    w.expect(f"count {chain.name}", f"{chain.name}: nodes {nodes}, edges {max(nodes - 1, 0)}")


@action("graph.edit graph.structure")
def rejoin(w: World, graph: str, node: int) -> None:
    """Takes the edge before a node away, and puts it back."""
    chain = w.graph(graph)
    name, nodes = chain.name, len(chain.nodes)
    need(chain.named and 0 < node < nodes, *[hint("add_node")] * (chain.named and node > 0))
    for verb, edges in (("Remove", nodes - 2), ("Add", nodes - 1)):
        w.write(
            f"cuGraph{verb}Dependencies({name}, {{{name}_{node - 1}}}, {{{name}_{node}}}, null, 1)"
        )
        w.expect(f"count {name}", f"{name}: nodes {nodes}, edges {edges}")


@action("graph.snapshot")
def clone(w: World, graph: str) -> None:
    """Of the graph in the other slot."""
    original = _usable_graph(w, _other(graph))
    name = _replace_graph(w, graph, list(original.nodes), named=original.named).name
    w.write(f"graph {name} from {original.name}")
    for index in range(len(original.nodes) * original.named):
        w.write(f"cuGraphNodeFindInClone(&{name}_{index}, {original.name}_{index}, {name})")


@action("graph.capture.deferred")
def begin_capture(w: World, stream: str) -> None:
    queue = w.queue(stream)
    need(queue.kind != "legacy")
    w.write(f"capture {w.handle(stream)} relaxed")
    w.capture = Capture(queue, w.thread, [])


@action(capturable=True, essential=True)
def end_capture(w: World, graph: str) -> None:
    capture = w.found(w.capture)
    w.capture = None
    w.write(f"finish {w.handle(capture.queue.name)} as captured")
    w.write(f"let {_replace_graph(w, graph, capture.nodes, named=False).name} = captured")


@action("graph.snapshot sync.destroy.pending", essential=True)
def instantiate(w: World, executable: str, graph: str) -> None:
    chain = _usable_graph(w, graph)
    need(chain.nodes, hint("add_node" if chain.named else "new_graph"))
    w.need_open()
    name = w.context.named(executable)
    if executable in w.context.executables:
        w.write(f"destroy {name}")
    w.context.executables[executable] = Executable(name, list(chain.nodes), chain)
    w.write(f"instantiate {name} from {chain.name}")


@action("sync.destroy.pending")
def destroy_executable(w: World, executable: str) -> None:
    w.write(f"destroy {w.found(w.context.executables.pop(executable, None)).name}")


@action("graph.exec.update")
def update(w: World, executable: str, graph: str) -> None:
    made, chain = _executable(w, executable), _usable_graph(w, graph)
    need([node.form for node in made.nodes] == [node.form for node in chain.nodes])
    made.nodes = list(chain.nodes)
    # No document says whose nodes stand for its own after an update from another graph.
    made.origin = chain if chain is made.origin else None
    w.write(f"update {made.name} from {chain.name}")


@action("graph.exec.update", choices_of=kernel)
def update_node(w: World, executable: str, node: int, times: int, **choices: Any) -> None:
    made, new = _executable(w, executable), kernel(w, **choices)
    node, name = _kernel_node(made.origin, made.nodes, node)
    need(times == 1 or not w.gates)
    made.nodes[node] = new.work
    call = f"cuGraphExecKernelNodeSetParams({made.name}, {name}, {new.node})"
    w.write(*new.variables, call, times=times)


@action("graph.exec.update", how=(1, 0))
def enable_node(w: World, executable: str, node: int, how: int) -> None:
    made = _executable(w, executable)
    node, name = _kernel_node(made.origin, made.nodes, node)
    if not how:
        need(node not in made.once_disabled or SWITCHED_OFF_TWICE not in w.setup.avoid)
        made.once_disabled.add(node)
    made.disabled = made.disabled - {node} if how else made.disabled | {node}
    w.write(f"cuGraphNodeSetEnabled({made.name}, {name}, {how})")


@action("graph.launch.order", essential=True)
def replay(w: World, executable: str, stream: str, times: int) -> None:
    made = _executable(w, executable)
    enabled = (node for index, node in enumerate(made.nodes) if index not in made.disabled)
    works = [node._replace(load=4 * node.load) for node in enabled]
    need(works)  # or else no rule says that it orders anything
    w.submit(stream, works, times, made.launches)
    made.launches = w.queue(stream).past
    w.write(f"replay {made.name} on {w.handle(stream)}", times=times)
