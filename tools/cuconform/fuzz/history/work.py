"""Work on modelled words, which a stream, a node, a green context or other threads may be given."""

from __future__ import annotations

from cuconform.fuzz.history.code import LAUNCH, launching, shape
from cuconform.fuzz.history.memory import FEATURES, POOL
from cuconform.fuzz.history.steps import Choices, action, need
from cuconform.fuzz.history.things import HALF, ON_DEVICE, PAGE_LOCKED, Effect, Work
from cuconform.fuzz.history.world import World
from cuconform.fuzz.program import ROUTES, via

_MOST_HOST_FUNCTIONS = 4096  # more can take a real driver so long that the variant times out
_MOST_PITCH = 2**28  # in words
_FILLS = ("D32", "D8", "D16", "D2D32", "value")
_COPIES = ("typed", "generic", "2D")
_ONE_THREAD = shape()
OPENING = "&%(node)s, %(graph)s, %(after)s, %(count)s"  # of each call that adds a node
_ORDERED = "copy.async.stream_order"
_PLACED = "target at count stream times"


def add_call(to: str, origin: str, count: int, amount: object, nap: int = 0) -> str:
    return f"add({to}, {origin}, u32 {count}, u32 {amount}, u32 {nap}, u32 0xC0DE)"


def adding(w: World, c: Choices) -> Work:
    """A kernel that the runner keeps loaded, so that it costs a finding one line and no time."""
    to, origin = w.memory(c.target).span(c.at, 1), w.memory(c.source).span(c.start, c.count)
    origin = origin.ends()[0]
    need("pageable" not in (to.memory.kind, origin.memory.kind) and w.context.name != "passing")
    need(c.times == 1 or (c.how in ("kernel", "ex") and not c.nap))

    def compute(turn: int, old: list[int], read: list[int]) -> list[int]:
        return [3 * old[0] + sum(read) + (turn if c.times > 1 else c.value)]

    addresses = to.address(mapped=True), origin.address(mapped=True)
    call = add_call(*addresses, origin.size, "i" if c.times > 1 else c.value, c.nap)
    node = f"{{func add, {_ONE_THREAD}, kernelParams {call}}}"
    effects = [Effect(to, [to, origin], compute)]
    return Work("Kernel", effects, f"launch {call} on %(stream)s{via(c.how)}", node)


@action("param.copy.at_call", f"{_PLACED} source start value nap", ROUTES, plainer="probe fill")
def add(w: World, c: Choices) -> None:
    w.perform(adding(w, c), c.stream, c.times)


def filling(w: World, c: Choices) -> Work:
    span = w.memory(c.target).span(c.at, 1 if c.how == "value" else c.count)
    kind, address = span.memory.kind, span.address(mapped=True)
    need(kind != "pageable" and (c.queued or kind in ON_DEVICE))
    bits = {"D8": 8, "D16": 16}.get(c.how, 32)
    value, length = c.value % (1 << bits), span.size * 32 // bits
    values = [value * (0xFFFFFFFF // ((1 << bits) - 1))] * len(span.words)
    effects = [Effect(span, [], lambda _: values)]
    if c.how == "value":
        need(c.queued and kind in ("device", "pinned", "mapped"))
        write = f"{{writeValue {{operation WRITE_VALUE_32, address {address}, value {value}}}}}"
        call = f"cuStreamWriteValue32(%(stream)s, {address}, {value}, 0)"
        return Work("BatchMemOp", effects, call, f"{{ctx context, count 1, paramArray {write}}}")
    need(c.how != "D2D32" or span.size < _MOST_PITCH)
    sizes = f"{4 * length}, {value}, {length}, 1" if c.how == "D2D32" else f"{value}, {length}"
    call = f"cuMemset{c.how}{'Async' * c.queued}({address}, {sizes}{', %(stream)s' * c.queued})"
    node = f"{{dst {address}, value {value}, elementSize {bits // 8}, width {length}, height 1}}"
    return Work("Memset", effects, call, node, (c.how, span.size, kind))


@action(_ORDERED, f"{_PLACED} value queued", _FILLS, plainer="probe", essential=True)
def fill(w: World, c: Choices) -> None:
    w.perform(filling(w, c), c.stream if c.queued else "null", c.times)


def _box(to: str, origin: str, size: int, sides: str = "DD") -> str:
    """The fields of a copy of one row. Each of `sides` is Device, Host or Unified."""
    kinds = {"D": ("DEVICE", "Device"), "H": ("HOST", "Host"), "U": ("UNIFIED", "Device")}
    ends = zip(("src", "dst"), map(kinds.__getitem__, sides), (origin, to))
    fields = "".join(f"{e}MemoryType {kind}, {e}{field} {at}, " for e, (kind, field), at in ends)
    return f"{fields}WidthInBytes {size}, Height 1"


def copying(w: World, c: Choices) -> Work:
    memories = w.memory(c.target), w.memory(c.source, c.foreign)
    count = c.count if memories[0].size == memories[1].size else min(c.count, HALF)
    to, origin = memories[0].span(c.at, count), memories[1].span(c.start, count)
    kinds, size = (origin.memory.kind, to.memory.kind), 4 * to.size
    need(not to.overlaps(origin) and any(kind in ON_DEVICE for kind in kinds))
    effects = [Effect(to, [origin], lambda _, values: values, kinds[0] in PAGE_LOCKED)]
    sides = "".join("H" if kind in ("pageable", *PAGE_LOCKED) else "D" for kind in kinds)
    ends = to.address(), origin.address()
    node = f"{{{_box(*ends, size, 'UU' if c.how == 'generic' else sides)}, Depth 1}}"
    function, arguments = "to".join(sides) * (c.how == "typed"), f"{ends[0]}, {ends[1]}, {size}"
    if w.home(c.foreign) is not w.context and kinds[0] not in ("pinned", "pageable"):
        need(kinds == ("device", "device"))
        w.need_open()
        here, there = w.handle_of(w.context), w.handle_of(w.home(c.foreign))
        function, arguments = "Peer", f"{to.address()}, {here}, {origin.address()}, {there}, {size}"
    elif c.how == "2D":
        need(to.size < _MOST_PITCH)
        pitches = f"srcPitch {size}, dstPitch {size}"
        function, arguments = "2D", f"{{{_box(*ends, size, sides)}, {pitches}}}"
    call = f"cuMemcpy{function}{'Async' * c.queued}({arguments}{', %(stream)s' * c.queued})"
    staged = "pageable" in kinds or "managed" in kinds
    return Work("Memcpy", effects, call, node * (not staged), (c.how, size, kinds))


@action(_ORDERED, f"{_PLACED} source start foreign queued", _COPIES, plainer="probe")
def copy(w: World, c: Choices) -> None:
    work, stream = copying(w, c), c.stream if c.queued else "null"
    [(to, [origin], _, _)], queue = work.effects, w.queue(stream)
    up, down = (span.memory.kind not in ON_DEVICE for span in (origin, to))
    completes = not c.queued and down and to.memory.kind != "managed"
    watched = completes and c.times == 1 and w.can_watch(w.order.past_of(queue))
    if (up or down) and not (watched or (c.queued and work.node)):
        w.need_open()
    # A copy that no node can make may be staged, so the host's side is used from the call on.
    if not work.node:
        w.need_readable(origin, w.order.known) if up else w.need_writable(to, w.order.known)
    readers = [word.used for word in origin.words]
    w.submit(stream, [work], c.times)
    [call] = work.queued(w.handle(stream))
    w.watch(call) if watched else w.write(call, times=c.times)
    if completes:
        w.order.known |= queue.past
        w.rules.add("copy.dtoh.complete")
    elif not c.queued and origin.memory.kind == "pageable":
        for word, read in zip(origin.words, readers):
            word.used = read
        w.rules.add("copy.htod.pageable.source")


def staging(w: World, c: Choices) -> Work:
    """A copy by way of memory that is allocated for it in stream order, or by the graph."""
    work = copying(w, c)
    [(to, [origin], _, _)], size = work.effects, 4 * work.effects[0].target.size
    need(to.size < _MOST_PITCH and w.context.name != "passing")
    need(to.memory.kind in ON_DEVICE and origin.memory.kind in ON_DEVICE)
    w.declare(*FEATURES["pool"])
    hops = ("stage", origin.address()), (to.address(), "stage")
    calls = [f"cuMemAllocAsync(&stage, {size}, %(stream)s)"]
    calls += [f"cuMemcpyDtoDAsync({to}, {source}, {size}, %(stream)s)" for to, source in hops]
    there, back = (f"1, {{{_box(*hop, size)}, Depth 1}}, context" for hop in hops)
    nodes = f"""cuGraphAddMemAllocNode({OPENING}, &it = {{poolProps {{{POOL}}}, bytesize {size}}})
let stage = it.dptr
cuGraphAddMemcpyNode(&there, %(graph)s, {{%(node)s}}, {there})
cuGraphAddMemcpyNode(&back, %(graph)s, {{there}}, {back})
cuGraphAddMemFreeNode(&%(node)s, %(graph)s, {{back}}, 1, stage)"""
    call = "\n".join([*calls, "cuMemFreeAsync(stage, %(stream)s)"])
    return Work("MemAlloc", work.effects, call, nodes, load=4)


def passing(w: World, c: Choices) -> Work:
    """A node that only passes order on."""
    event = ["cuEventCreate(&spare, EVENT_DISABLE_TIMING)"] * (c.how != "Empty")
    node = "spare" if event else f"cuGraphAddEmptyNode({OPENING})"
    return Work(c.how, [Effect(w.memory(c.target).span(c.at, 1))], "", node, before=event)


def calling(w: World, c: Choices) -> Work:
    pair = w.memory(c.target).span(c.at, 2)
    need(pair.memory.view)
    first, second = (pair.memory.span(pair.first + n, 1) for n in (0, 1))
    function, address = "increment" if c.how == "callback" else c.how, first.address()
    call = f"cuLaunchHostFunc(%(stream)s, {function}, {address})"
    if c.how == "callback":
        call = f"cuStreamAddCallback(%(stream)s, increment, {address}, 0)"
    copies = c.how == "copy-word"
    effect = Effect(second if copies else first, [first], lambda _, old: [old[0] + (not copies)])
    return Work("Host", [effect], call, f"{{fn {function}, userData {address}}}")


@action("order.hostfn.position", "target at stream times", ("increment", "copy-word", "callback"))
def host_function(w: World, c: Choices) -> None:
    w.perform(calling(w, c), c.stream, c.times)
    w.needs_reference |= c.times > _MOST_HOST_FUNCTIONS


# For the `how` of an action that takes any work: what makes it, and in which way.
WORKS = {
    "add": (adding, "kernel"),
    "launch": (launching, "kernel"),
    **{how: (launching, how) for how in ("ex", "cuLaunchKernel", "cuLaunchKernelEx")},
    **{how: (filling, how) for how in _FILLS},
    **{how: (copying, how) for how in _COPIES},
    **{how: (calling, how) for how in ("increment", "copy-word")},
    **{how: (passing, how) for how in ("Empty", "EventRecord", "EventWait")},
    "staged": (staging, "typed"),
}
ANY_WORK = f"{LAUNCH} nap"


def any_work(w: World, c: Choices) -> Work:
    make, how = WORKS[c.how]
    work = make(w, Choices(**{**vars(c), "how": how, "queued": True, "times": 1, "foreign": ""}))
    need(work.node)
    return work
