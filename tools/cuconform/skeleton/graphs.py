"""Graphs as a skeleton's steps build, capture and change them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from cuconform import order
from cuconform.skeleton.steps import Step, require

Things = dict[str, Any]  # what a step's names stand for. A node's is its graph and its key


@dataclass(eq=False)
class Node:
    step: Step
    things: Things
    after: list[object]  # keys
    enabled: bool = True


Graph = dict[object, Node]  # a clone and an executable keep the keys


@dataclass(eq=False)
class Capture:
    begin: Step
    graph: Graph
    tips: dict[order.Stream, list[object]]  # the first stream began it

    def add(self, stream: order.Stream, step: Step, things: Things) -> None:
        after, self.tips[stream] = self.tips[stream], [key := object()]
        self.graph[key] = Node(step, things, after[:])

    def may_end(self, stream: order.Stream, step: Step) -> bool:
        joined = set(self.tips[stream])
        for key, node in reversed(self.graph.items()):
            joined.update(node.after if key in joined else ())
        is_owner = step.thread == self.begin.thread or "RELAXED" in self.begin.text
        is_joined = all(map(joined.issuperset, self.tips.values()))
        return is_owner and is_joined and next(iter(self.tips)) is stream


def leaves(graph: Graph) -> Iterator[Node]:
    for node in graph.values():
        yield from leaves(node.things["child"]) if "child" in node.things else [node] * node.enabled


def _copy(graph: Graph) -> Graph:
    return {key: replace(node, after=node.after[:]) for key, node in graph.items()}


def _kind(step: Step) -> list[bool]:
    return [name in step.fields for name in ("kernelParams", "userData", "childGraph")]


def _outline(graph: Graph) -> list[object]:
    index = {key: number for number, key in enumerate(graph)}
    return [(_kind(node.step), [index[key] for key in node.after]) for node in graph.values()]


def perform(step: Step, things: Things) -> Any:
    """Any cuGraph function but the launch. Gives what it makes, or as text what it must answer."""
    name = step.name.removeprefix("cuGraph")
    graphs: list[Graph] = [each for word, each in things.items() if word[0] in "gx"]
    nodes = [each for word, each in things.items() if word[0] == "n"]
    graph, keys = graphs[0] if graphs else nodes[0][0] if nodes else {}, [key for _, key in nodes]
    require(all(key in graph for key in keys))
    if child := step.fields.get("childGraph") or step.fields.get("graph"):
        things = things | {"child": _copy(things[child])}
    if name in ("Create", "Clone") or name.startswith("Instantiate"):
        return _copy(graph)
    if name in ("AddDependencies", "RemoveDependencies") and keys:
        for source, target in zip(step.fields["from"], step.fields["to"]):
            after, key = graph[things[target][1]].after, things[source][1]
            require((key in after) == name.startswith("Remove"))
            after.remove(key) if key in after else after.append(key)
    elif name.startswith("Add"):
        key = object()
        graph[key] = Node(step, things, keys)
        return graph, key
    elif name == "NodeFindInClone":
        return graph, keys[0]
    elif name == "NodeSetEnabled":
        # Under NVIDIA's drivers, switching any other kind of node can fault the GPU.
        require("kernelParams" in graph[keys[0]].step.fields)
        graph[keys[0]].enabled = bool(step.number("isEnabled"))
    elif name.endswith(("SetParams", "SetEvent")):
        require(_kind(graph[keys[0]].step) == _kind(step))
        graph[keys[0]].step, graph[keys[0]].things = step, things
    elif name == "ExecUpdate":
        require(_outline(graph) == _outline(graphs[1]))
        for node, new in zip(graph.values(), graphs[1].values()):
            node.step, node.things = new.step, new.things
    elif name == "NodeGetEnabled":
        return str(int(graph[keys[0]].enabled))
    elif name == "NodeGetDependencies" and step.fields["dependencies"] == "null":
        return str(len(graph[keys[0]].after))
    elif name == "GetNodes" and step.fields["nodes"] == "null":
        return str(len(graph))
    return None
