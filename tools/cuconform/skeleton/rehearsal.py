"""Goes through a skeleton's steps with the model of order, as a correct driver would."""

from __future__ import annotations

import graphlib
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from cuconform import order
from cuconform.skeleton import graphs, memory
from cuconform.skeleton.graphs import Capture, Graph, Node, Things
from cuconform.skeleton.kernels import carrier
from cuconform.skeleton.memory import Extent, Span, Thing
from cuconform.skeleton.steps import NAME, Invalid, Items, Step, each_step, edited, parse, require

WORK = "cu(GraphLaunch|Launch|Mem.*Async|Memcpy|Memset|Stream(WriteValue|Batch|AddCall|AttachMem))"
USUAL_SHARED, _PORTABLE_CLUSTER = 48 << 10, 8
Carried = dict[Step, tuple[Span, ...]]  # what is checked round a step, in every turn


class TooLong(Exception):
    pass


class Run(NamedTuple):
    item: int  # the index of its bit
    past: order.Items  # without itself
    unseen: order.Items  # what of that the host had not seen complete


class Wait(NamedTuple):
    news: order.Items  # what it showed the host to be complete
    known: order.Items
    issued: int  # the item of the latest run
    downloads: list[tuple[Step, Span]]  # that the host can now read


@dataclass(eq=False)
class Site:
    """A launch in the text, or all those of a kernel whose parameters have no room for a number."""

    steps: dict[Step, None] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    items: order.Items = 0
    stream: order.Stream | None = None
    is_serial: bool = True  # each run follows the one before


def _site_key(step: Step) -> object:
    arguments = step.fields.get("kernelParams")
    return arguments and (arguments.kernel if carrier(arguments.layout) is None else step)


def _event(things: Things) -> order.Event | None:
    return next((each for each in things.values() if isinstance(each, order.Event)), None)


class Rehearsal:
    """`variant` is a value of the `stream` axis. Raises TooLong after `most` steps."""

    def __init__(self, items: Items, variant: str, most: int, carried: Carried) -> None:
        self.items, self.carried, self._variant = items, carried, variant
        self.order, self._context = order.Order(), order.Context()
        self.sites: dict[object, Site] = defaultdict(Site)
        self.answers: dict[Step, list[str]] = defaultdict(list)  # in each turn
        self.waits: dict[Step, list[Wait]] = defaultdict(list)
        self.reach: Counter[Step] = Counter()  # how much of an allocation the small size needs
        self.repairs: dict[Step, tuple[Step, ...]] = {}
        self.is_settled, self.uses_default = True, False
        self.most_bytes = self.count = self._bytes = self._issued = 0
        self._names: Things = {}
        self._captures: dict[order.Stream, Capture] = {}
        self._captured: dict[order.Event, tuple[Capture, list[object]]] = {}
        self._limits: dict[tuple[str, str], int] = {}
        self._latest: dict[str, order.Items] = {}  # each executable's last launch
        self._downloads: dict[Thing, tuple[Step, Span, order.Items]] = {}
        for step in each_step(items, every_turn=True):
            self._try(step)
            if self.count > most:
                raise TooLong
        self.repairs |= {capture.begin: () for capture in self._captures.values()}

    def _try(self, step: Step) -> None:
        self._step, self.count = step, self.count + 1
        try:
            self._perform(step)
        except Invalid as invalid:
            if step not in self.repairs:
                self.repairs[step] = invalid.instead
                for other in invalid.instead:
                    self._try(other)

    def _first(self, text: str) -> Invalid:
        return Invalid(parse(text, self._step.thread), self._step)

    def _stream(self) -> order.Stream:
        name = self._step.stream
        if name[0] == "s":
            stream: order.Stream = self._names[name]
            return stream
        self.uses_default |= name in ("default", "null")
        name = self._variant.removesuffix("-ptsz") if name == "default" else name
        stream = self._context.special(name, self._step.thread, ptsz="ptsz" in self._variant)
        require(stream.kind != "legacy" or all(s.kind == "non-blocking" for s in self._captures))
        return stream

    def _perform(self, step: Step) -> None:
        made = step.made
        names = [n for n in NAME.findall(step.text) if n not in made and n[0] not in "kf"]
        if missing := set(names).difference(self._names):
            # A node does without an edge from one that has gone.
            require(step.matches("cuGraphAdd.*Node") and all(each[0] == "n" for each in missing))
            rest = [each for each in step.fields["dependencies"] if each not in missing]
            edges = {"dependencies": rest or "null", "numDependencies": str(len(rest))}
            raise Invalid(replace(step, arguments=step.arguments | edges))
        things = {name: self._names[name] for name in names}
        for name, offset in memory.mentions(step):
            if thing := things.get(name):
                require(offset < thing.size)
                self.reach[thing.maker] = max(self.reach[thing.maker], offset + 256)
        if "kernelParams" in step.fields:
            self._prepare_launch(step)
        result = self._dispatch(step, things)
        if isinstance(result, str):
            self.answers[step].append(result)
        elif made:
            self._latest.pop(made[0], None)
            self._names[made[0]] = self._thing(step, things) if result is None else result
        elif names and step.matches(".*(Destroy|Free|Release|Unregister)"):
            self._undo(step, things[names[0]])
            del self._names[names[0]]

    def _dispatch(self, step: Step, things: Things) -> Any:
        """Gives what the step makes if that has a model of its own, or as text its answer."""
        name, event = step.name, _event(things)
        if step.matches("cuMemAlloc.*Async"):
            return self._allocate_in_stream(step, things)
        if step.matches("cuGraph(?!Launch)"):
            return graphs.perform(step, things)
        if name == "cuCtxSetLimit":  # under NVIDIA's drivers, an executable would fault the GPU
            require("STACK" not in step.text or all(each[0] != "x" for each in self._names))
        if step.matches("cuStream.*Captur"):
            return self._capture_call(step, things)
        if step.matches("cuStreamCreate"):
            return self._context.create("", "non-" * step.number("Flags", "flags") + "blocking")
        if name == "cuEventCreate":
            return order.Event()
        if name == "cuStreamGetFlags" and things:
            return str(int(self._stream().kind == "non-blocking"))
        if step.matches(WORK) and name != "cuMemFreeAsync":
            self._work(step, things)
        elif event and step.matches("cuEventRecord|cuStreamWaitEvent"):
            self._record_or_wait(step, event, things)
        elif step.matches("drain|.*Synchronize"):
            subject = self._context if name == "cuCtxSynchronize" else event or self._stream()
            require(subject not in self._captures and subject not in self._captured)
            require(subject is not self._context or not self._captures)
            known = self.order.known
            self.order.awaited(subject, query=name == "drain")
            self._note_wait(known)
        elif name == "cuEventElapsedTime":
            for each in things.values():
                require(each.past and self.order.is_done(each.past) and each not in self._captured)
        elif step.matches("cu(Func|Kernel)SetAttribute"):
            kernel = NAME.findall(step.text)[0].replace("fn", "k")
            self._limits[kernel, step.fields["attrib"]] = step.number("value", "val")
        elif name in ("cuMemMap", "cuMemUnmap", "cuMemSetAccess"):
            space = next(iter(things.values()))
            if name == "cuMemUnmap":
                self._require_after(self.order.known, space)
            space.map(step, things.get(step.fields.get("handle", "")))
        return None

    def _thing(self, step: Step, things: Things) -> Thing:
        area = step.number("WidthInBytes") * step.number("Height")
        size = step.number("bytesize", "size") or area
        self._bytes += size * (step.name != "cuMemAddressReserve")
        self.most_bytes = max(self.most_bytes, self._bytes)
        is_plain = all(getattr(each, "is_plain", True) for each in things.values())
        return Thing(step, size, is_plain and not ("Pool" in step.name and "HOST" in step.text))

    def _prepare_launch(self, step: Step) -> None:
        """A library may have set its kernel up by a call that the watcher cannot see."""
        self.sites[_site_key(step)].steps[step] = None
        kernel = step.fields["kernelParams"].kernel
        is_large = math.prod(step.cluster) > _PORTABLE_CLUSTER
        for setting, needed, usual in (
            ("MAX_DYNAMIC_SHARED_SIZE_BYTES", step.number("sharedMemBytes"), USUAL_SHARED),
            ("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", int(is_large), 0),
        ):
            if needed > self._limits.get((kernel, setting), usual):
                raise self._first(f"cuFuncSetAttribute({kernel}, {setting}, {needed})")

    def _note_wait(self, known_before: order.Items) -> None:
        known = self.order.known
        done = [thing for thing, (*_, item) in self._downloads.items() if item & known]
        arrived = [(thing, *self._downloads.pop(thing)[:2]) for thing in done]
        # The host finds the memory by its name, which may have gone to other memory.
        named = [(step, span) for thing, step, span in arrived if self._has(span.extents[0], thing)]
        self.waits[self._step].append(Wait(known & ~known_before, known, self._issued, named))

    def _has(self, extent: Extent, thing: Thing) -> bool:
        return bool(extent.owner) or self._names.get(extent.name) is thing

    def _require_after(self, past: order.Items, thing: Thing) -> None:
        if (thing.used | thing.made) & ~past:
            raise self._first("cuCtxSynchronize()")

    def _undo(self, step: Step, thing: Any) -> None:
        if isinstance(thing, order.Stream):
            require(thing not in self._captures)
            self._context.destroy(thing)
        elif isinstance(thing, Thing):
            stream = self._stream() if step.name == "cuMemFreeAsync" else None
            capture = self._captures.get(stream) if stream else None
            require(thing.capture is capture and not thing.mapped)
            if stream and capture:
                capture.add(stream, step, {})
            else:
                past = self.order.past_of(stream) if stream else self.order.known
                self._require_after(past, thing)
            thing.alive = False
            self._bytes -= thing.size * (step.name != "cuMemAddressFree")

    def _allocate_in_stream(self, step: Step, things: Things) -> Thing:
        stream, thing = self._stream(), self._thing(step, things)
        if capture := self._captures.get(stream):
            thing.capture = capture
            capture.add(stream, step, {"made": thing})
        else:
            thing.made = self.order.allocate(stream)
        return thing

    def _record_or_wait(self, step: Step, event: order.Event, things: Things) -> None:
        stream, records = self._stream(), "Record" in step.name
        capture = self._captures.get(stream)
        if step.number("flags", "Flags"):  # it is external to the capture
            require(capture)
            self._captures[stream].add(stream, step, things)
        elif records and capture:
            self._captured[event] = capture, capture.tips[stream]
        elif records:
            self._captured.pop(event, None)
            self.order.record(event, stream)
        elif event in self._captured:
            source, tips = self._captured[event]
            require(source.tips and capture in (None, source) and stream.kind != "legacy")
            self._captures[stream] = source
            source.tips[stream] = list(dict.fromkeys(source.tips.get(stream, []) + tips))
        else:
            require(not capture)
            self.order.wait(event, stream)

    def _capture_call(self, step: Step, things: Things) -> Graph | str | None:
        stream = self._stream()
        capture = self._captures.get(stream)
        if "Begin" in step.name:
            require(not capture and stream.kind != "legacy")
            after = [each[1] for name, each in things.items() if name[0] == "n"]
            graph = things.get(step.fields.get("hGraph", ""), {})
            self._captures[stream] = Capture(step, graph, {stream: after})
            return None
        if "End" not in step.name:
            return "ACTIVE" if capture else "NONE"
        if not capture or not capture.may_end(stream, step):
            raise Invalid
        for node in capture.graph.values():
            if "made" in node.things and node.things["made"].alive:  # it would outlive a launch
                self.repairs[node.step] = ()
        while capture.tips:
            del self._captures[capture.tips.popitem()[0]]
        return capture.graph

    def _work(self, step: Step, things: Things) -> None:
        stream, is_synchronous = self._stream(), step.matches("cuMem(?!.*Async)")
        require(stream.kind != "legacy" or not step.matches(".*(BatchAsync|AttachMem)"))
        executable = step.fields.get("hGraph")
        capture = self._captures.get(stream)
        require(all(getattr(each, "capture", None) in (None, capture) for each in things.values()))
        if capture:
            require(not (executable or is_synchronous or re.search(r"\b(up|down)\d", step.text)))
            capture.add(stream, step, things)
            return
        nodes = list(graphs.leaves(things[executable])) if executable else [Node(step, things, [])]
        start = self.order.past_of(stream)
        spans, touched = self._spans(nodes, start)
        chosen = tuple(each for each in self.carried.setdefault(step, spans) if each in spans)
        self.is_settled &= chosen == self.carried[step]
        self.carried[step] = chosen
        for span in chosen:
            self._launch((step, span, False), stream)
        if executable:
            past = self.order.past_of(stream) | self._latest.get(executable, 0)
            past = self._run(things[executable], past, stream)
            on_device = any("kernelParams" in node.step.fields for node in nodes)
            item = self.order.enqueue(stream, device=on_device, after=past)
            self._latest[executable] = stream.past
        else:
            item = self._launch(_site_key(step), stream, device="userData" not in step.fields)
        for thing, extent in touched:
            self._downloads.pop(thing, None)
            for span in chosen:
                if span.target == extent and extent.name[0] in "hd":
                    self._downloads[thing] = step, span, item
        if is_synchronous and any(span.is_complete_on_return for span in memory.spans(step)):
            known = self.order.known
            self.order.known |= stream.past
            self._note_wait(known)
        for span in chosen:
            if span.extents[0].name[0] != "d":
                item = self._launch((step, span, True), stream)
        for thing, extent in touched:
            self._access(thing, extent, start, item)

    def _spans(
        self, nodes: list[Node], past: order.Items
    ) -> tuple[tuple[Span, ...], list[tuple[Thing, Extent]]]:
        """Those that can be checked, and all that the nodes touch."""
        spans, touched = [], []
        for node in nodes:
            if "kernelParams" in node.step.fields or node.step.matches("cuMem(Alloc|Free)"):
                continue
            touched += [(t, Extent(n, 0, 0, 0)) for n, t in node.things.items() if n[0] == "y"]
            for span in memory.spans(node.step):
                is_plain = True
                for extent in (each for each in span.extents if each.name[0] != "u"):
                    key, own = str(id(node.step)), Thing(node.step, 2**49)
                    thing = node.things.get(extent.name) or self._names.setdefault(key, own)
                    require(thing.capture or (thing.alive and not thing.made & ~past))
                    stop = extent.end if span.width else extent.start + 1
                    require(thing.holds(extent.start, stop))
                    end = extent.end - span.width + span.small
                    self.reach[thing.maker] = max(self.reach[thing.maker], end)
                    is_plain &= thing.is_plain and not thing.capture and self._has(extent, thing)
                    touched.append((thing, extent))
                spans.append(span if is_plain else span._replace(width=0))
        return memory.checkable(spans), touched

    def _access(self, thing: Thing, extent: Extent, past: order.Items, item: order.Items) -> None:
        """Work that races is still done, but carries no pattern."""
        thing.used |= item
        thing.accesses = {k: each for k, each in thing.accesses.items() if each & ~self.order.known}
        for (step, other), earlier in thing.accesses.items():
            meets = not thing.is_plain or extent.meets(other._replace(name=extent.name))
            if meets and earlier & ~(past | item):
                self.is_settled &= not (self.carried[step] or self.carried[self._step])
                self.carried[step] = self.carried[self._step] = ()
        thing.accesses[self._step, extent] = item

    def _launch(self, key: object, stream: order.Stream, *, device: bool = True) -> order.Items:
        past = self.order.past_of(stream)
        return self._note_run(key, self.order.enqueue(stream, device=device), past, stream)

    def _note_run(
        self, key: object, item: order.Items, past: order.Items, stream: order.Stream
    ) -> order.Items:
        if key:
            site, self._issued = self.sites[key], item.bit_length() - 1
            site.runs.append(Run(self._issued, past, past & ~self.order.known))
            site.is_serial &= not site.items & ~past
            site.items, site.stream = site.items | item, stream
            self.count += isinstance(key, tuple)
        return item

    def _run(self, graph: Graph, start: order.Items, stream: order.Stream) -> order.Items:
        """A node that waits for an event is taken to wait for nothing, which only checks less."""
        pasts: dict[object, order.Items] = {}
        whole = start
        edges = {key: node.after for key, node in graph.items()}
        for key in graphlib.TopologicalSorter(edges).static_order():
            node, past = graph[key], start
            for other in node.after:
                past |= pasts[other]
            if "child" in node.things:
                past = self._run(node.things["child"], past, stream)
            elif (event := _event(node.things)) and "RECORD" in node.step.text.upper():
                self._captured.pop(event, None)
                event.past = past
            elif node.enabled:
                past |= self._note_run(_site_key(node.step), self.order.item(stream), past, stream)
            pasts[key], whole = past, whole | past
        self.count += len(graph)
        return whole

    def promises_all_of(self, other: Rehearsal) -> bool:
        """For the same steps in another variant."""
        if self.repairs or not self.is_settled or self.answers != other.answers:
            return False
        runs = (zip(self.sites[key].runs, site.runs) for key, site in other.sites.items())
        waits = (zip(self.waits[step], turns) for step, turns in other.waits.items())
        keeps_order = not any(b.past & ~a.past for each in runs for a, b in each)
        return keeps_order and not any(b.known & ~a.known for each in waits for a, b in each)


def rehearse(items: Items, variant: str, most: int, lost: Counter[str]) -> Rehearsal:
    """Mends the steps until all are valid. Those that had to go are counted in `lost`."""
    carried: Carried = {}

    def mended(step: Step) -> tuple[Step, ...]:
        instead = rehearsal.repairs.get(step, (step,))
        if instead and all(rehearsal.repairs.get(each) != () for each in instead):
            return instead
        lost[step.name] += 1
        return ()

    while True:
        rehearsal = Rehearsal(items, variant, most, carried)
        if rehearsal.repairs:
            items, carried = edited(items, mended), {}
        elif rehearsal.is_settled:
            return rehearsal
