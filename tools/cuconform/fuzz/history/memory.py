"""Actions that allocate, fill, copy and read memory."""

from __future__ import annotations

from cuconform.fuzz.history.steps import MEMORIES, action, need
from cuconform.fuzz.history.things import (
    HALF,
    ON_DEVICE,
    PAGE_LOCKED,
    WHOLE,
    Memory,
    Span,
    Word,
    Work,
)
from cuconform.fuzz.history.world import World

_MARGIN = 1024  # words round a range that is registered, so that no two share a page
_MOST_HOST_FUNCTIONS = 4096  # more can take a real driver so long that the variant times out
_FEATURES = {
    "registered": ("require host-register", "require locking-registration"),
    "managed": ("require concurrent-managed-access",),
    "pool": ("require attribute MEMORY_POOLS_SUPPORTED",),
    "virtual": ("require attribute VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED",),
}
_LOCATION = "location {type DEVICE, id device}"
_FREEING = {"pinned": "cuMemFreeHost", "registered": "cuMemHostUnregister", "pageable": ""}


def _give_up(w: World, slot: str, stream: str) -> None:
    if not (memory := w.context.memories.get(slot)):
        return
    if memory.kind == "pool":
        queue = w.queue(stream)
        w.need_writable(Span(memory, 0, WHOLE), w.order.past_of(queue), queue)
        w.enqueue(queue, device=False)
        w.write(f"cuMemFreeAsync({memory.name}, {w.handle(stream)})")
    else:
        w.need_unused(memory)
        if memory.kind == "virtual":
            w.write(f"cuMemUnmap({memory.name}, 2M)", f"cuMemRelease({memory.name}_block)")
        elif function := _FREEING.get(memory.kind, "cuMemFree"):
            w.write(f"{function}({memory.name})")
    memory.alive = False
    del w.context.memories[slot]


def _map(w: World, name: str) -> None:
    if name not in w.context.reserved:
        w.context.reserved.add(name)
        w.write(f"cuMemAddressReserve(&{name}_range, 2M, 0, 0, 0)")
    w.write(
        f"let {name} = {name}_range",
        f"cuMemCreate(&{name}_block, 2M, {{type PINNED, {_LOCATION}}}, 0)",
        f"cuMemMap({name}, 2M, 0, {name}_block, 0)",
        f"cuMemSetAccess({name}, 2M, {{{_LOCATION}, flags PROT_READWRITE}}, 1)",
    )


@action()
def free(w: World, target: str, stream: str) -> None:
    need(target in w.context.memories)
    _give_up(w, target, stream)


@action(how=("device", "mapped", "pinned", "registered", "pageable"), essential=True)
def declare(w: World, target: str, how: str) -> None:
    """A buffer that the runner makes before the first statement, and which is never freed."""
    need(target in MEMORIES and target not in w.context.memories and w.context.name == "own")
    value = 1 + MEMORIES.index(target)
    words = [Word(value=value) for _ in range(WHOLE)]
    view = target * (how != "device")
    w.context.memories[target] = Memory(target, target, how, WHOLE, view=view, words=words)
    w.declare(f"{how} {target} u32[{WHOLE}] = {value}")


@action(
    how=("device", "pinned", "pageable", "registered", "managed", "pool", "virtual"), essential=True
)
def allocate(w: World, target: str, large: bool, stream: str, how: str) -> None:
    """In the place of what the slot held, and so often at its address."""
    need(target in MEMORIES and (how not in ("pool", "virtual") or w.context.name != "passing"))
    w.need_open()
    queue = w.queue(stream if how == "pool" else "null")
    _give_up(w, target, stream)
    name, size = w.context.named(target), w.setup.size if large else WHOLE
    memory = w.context.memories[target] = Memory(target, name, how, size)
    w.declare(*_FEATURES.get(how, ()))
    if how in ("pageable", "registered"):
        memory.view, memory.base = f"{name}_host", _MARGIN
        w.declare(f"pageable {memory.view} u32[{w.setup.size + 2 * _MARGIN}]")
        w.write(f"let {name} pointer = {memory.view}[{_MARGIN}]")
    if how == "registered":
        memory.mapped = f"{name}_mapped"
        w.write(
            f"cuMemHostRegister({name}, {4 * size}, MEMHOSTREGISTER_DEVICEMAP)",
            f"cuMemHostGetDevicePointer(&{memory.mapped}, {name}, 0)",
        )
    elif how == "pool":
        item = w.order.allocate(queue)
        for word in memory.words:
            word.written = word.used = item
        w.write(f"cuMemAllocAsync(&{name}, {4 * size}, {w.handle(stream)})")
    elif how == "virtual":
        _map(w, name)
    elif how == "device":
        w.write(f"cuMemAlloc(&{name}, {4 * size})")
    elif how != "pageable":
        memory.view = f"{name}_{next(w.serial)}"
        w.write(
            f"cuMemAllocManaged(&{name}, {4 * size}, MEM_ATTACH_GLOBAL)"
            if how == "managed"
            else f"cuMemHostAlloc(&{name}, {4 * size}, MEMHOSTALLOC_PORTABLE)",
            f"host-view {memory.view} u32[{size}] at {name}",
        )


@action("history.pointer.interior", how=("type", "managed", "start", "size", "context"))
def ask_pointer(w: World, target: str, at: int, how: str) -> None:
    memory = w.memory(target)
    plain = memory.kind == "device"
    need(plain or (how in ("type", "managed") and memory.kind in ("managed", "pinned")))
    need((how, memory.kind) != ("type", "managed"))
    attribute, answer = {
        "type": ("CUmemorytype, MEMORY_TYPE", "DEVICE" if plain else "HOST"),
        "managed": ("u32 = 0, IS_MANAGED", str(int(memory.kind == "managed"))),
        "start": ("CUdeviceptr, RANGE_START_ADDR", memory.name),
        "size": ("u64, RANGE_SIZE", str(4 * memory.size)),
        "context": ("CUcontext, CONTEXT", w.handle_of(w.context) if how == "context" else ""),
    }[how]
    w.write(f"cuPointerGetAttribute(&its_{how} {attribute}, {Span(memory, at, 1).address()})")
    w.confirm(f"its_{how} == {answer}")


@action("memory.pointer.id")
def ask_id(w: World, target: str, at: int) -> None:
    """An allocation keeps its id, and the last one that the slot held had another."""
    memory = w.memory(target)
    need(memory.kind == "device")
    kept, earlier = f"{memory.name}_id", w.context.asked_ids.get(target)
    w.write(f"cuPointerGetAttribute(&its_id u64, BUFFER_ID, {Span(memory, at, 1).address()})")
    if earlier:
        w.confirm(f"its_id {'==' if earlier is memory else '!='} {kept}")
    w.write(f"let {kept} = its_id")
    w.context.asked_ids[target] = memory


@action("history.pointer.interior")
def ask_range(w: World, target: str, at: int) -> None:
    memory = w.memory(target)
    need(memory.kind == "device")
    w.write(f"cuMemGetAddressRange(&base, &extent, {Span(memory, at, 1).address()})")
    w.confirm(f"base == {memory.name}")
    w.confirm(f"extent == {4 * memory.size}")


@action("vis.host.before_launch", essential=True)
def store(w: World, target: str, at: int, count: int, value: int) -> None:
    span = Span.within(w.memory(target), at, count)
    need(span.memory.view)
    w.need_writable(span, w.order.known)
    for word in span.words:
        word.value = value
    w.write(f"set {span.place()} = {value}")


@action(
    "copy.async.stream_order",
    how=("D32", "D8", "D16", "D2D32", "value"),
    capturable=True,
    plainer="probe",
    essential=True,
)
def fill(
    w: World,
    target: str,
    at: int,
    count: int,
    value: int,
    stream: str,
    queued: bool,
    times: int,
    how: str,
) -> None:
    span = Span.within(w.memory(target), at, 1 if how == "value" else count)
    kind, address = span.memory.kind, span.address(mapped=True)
    need(kind != "pageable" and (queued or (kind in ON_DEVICE and not w.capture)))
    bits = {"D8": 8, "D16": 16}.get(how, 32)
    value %= 1 << bits
    stream = stream if queued else "null"
    if how == "value":
        need(queued and not w.capture and kind in ("device", "pinned", "mapped"))
        call = f"cuStreamWriteValue32({w.handle(stream)}, {address}, {value}, 0)"
    else:
        length = span.size * 32 // bits
        shape = f"{4 * length}, {value}, {length}, 1" if how == "D2D32" else f"{value}, {length}"
        ending = f", {w.handle(stream)}" * queued
        call = f"cuMemset{how}{'Async' * queued}({address}, {shape}{ending})"
    values = [value * (0xFFFFFFFF // ((1 << bits) - 1))] * span.length
    form = f"fill {how} {span.size} {span.memory.name} {kind}"
    w.submit(stream, [Work(form, span, [], lambda _: values)], times)
    w.write(call, times=times)


def _copy_call(to: Span, origin: Span, how: str) -> tuple[str, str]:
    size = 4 * to.size
    sides = ["H" if s.memory.kind in ("pageable", *PAGE_LOCKED) else "D" for s in (origin, to)]
    if how != "2D":
        function = "cuMemcpy" + "to".join(sides) * (how == "typed")
        return function, f"{to.address()}, {origin.address()}, {size}"
    fields = [
        f"{end}MemoryType {word.upper()}, {end}{word} {span.address()}, {end}Pitch {size}"
        for end, span, side in zip(("src", "dst"), (origin, to), sides)
        for word in ["Host" if side == "H" else "Device"]
    ]
    return "cuMemcpy2D", f"{{{', '.join(fields)}, WidthInBytes {size}, Height 1}}"


@action("copy.async.stream_order", how=("typed", "generic", "2D"), capturable=True, plainer="probe")
def copy(
    w: World,
    target: str,
    at: int,
    source: str,
    start: int,
    foreign: str,
    count: int,
    stream: str,
    queued: bool,
    times: int,
    how: str,
) -> None:
    memories = w.memory(target), w.memory(source, foreign)
    count = count if memories[0].size == memories[1].size else min(count, HALF)
    to, origin = Span.within(memories[0], at, count), Span.within(memories[1], start, count)
    kinds = origin.memory.kind, to.memory.kind
    need(not to.overlaps(origin) and any(kind in ON_DEVICE for kind in kinds))
    function, arguments = _copy_call(to, origin, how)
    # These may be staged, so the host's side is used at any time from the call on.
    staged = "pageable" in kinds or "managed" in kinds
    across = w.home(foreign) is not w.context and kinds[0] not in ("pinned", "pageable")
    if across:
        need(kinds == ("device", "device"))
        here, there = w.handle_of(w.context), w.handle_of(w.home(foreign))
        function = "cuMemcpyPeer"
        arguments = f"{to.address()}, {here}, {origin.address()}, {there}, {4 * to.size}"
    stream = stream if queued else "null"
    completes = not queued and kinds[1] in ("pageable", *PAGE_LOCKED)
    watched = completes and times == 1 and w.can_watch(w.order.past_of(w.queue(stream)))
    if staged or across or not queued:
        need(not w.capture)
        if across or not (watched or set(kinds).issubset(ON_DEVICE)):
            w.need_open()
    if staged and kinds[0] not in ON_DEVICE:
        w.need_readable(origin, w.order.known)
    elif staged:
        w.need_writable(to, w.order.known)
    readers = [word.used for word in origin.words]
    form = f"copy {how} {to.size} {origin.memory.name} {to.memory.name} {kinds}"
    w.submit(stream, [Work(form, to, [origin], lambda _, values: values)], times)
    call = f"{function}{'Async' * queued}({arguments}{f', {w.handle(stream)}' * queued})"
    w.watch(call) if watched else w.write(call, times=times)
    if completes:
        w.order.known |= w.queue(stream).past
        w.rules.add("copy.dtoh.complete")
    elif not queued and kinds[0] == "pageable":
        for word, read in zip(origin.words, readers):
            word.used = read
        w.rules.add("copy.htod.pageable.source")


@action("order.hostfn.position", how=("increment", "copy-word", "callback"), capturable=True)
def host_function(w: World, target: str, at: int, stream: str, times: int, how: str) -> None:
    first = Span.within(w.memory(target), at, 2)._replace(length=1)
    need(first.memory.view and (how != "callback" or not w.capture))
    if how == "copy-word":
        work = Work("host", first._replace(first=first.first + 1), [first], lambda _, old: old)
    else:
        work = Work("host", first, [first], lambda _, old: [old[0] + 1])
    w.submit(stream, [work], times)
    w.needs_reference |= times > _MOST_HOST_FUNCTIONS
    call = "cuStreamAddCallback({}, increment, {}, 0)" if how == "callback" else ""
    call = call or f"cuLaunchHostFunc({{}}, {how}, {{}})"
    w.write(call.format(w.handle(stream), first.address()), times=times)


@action("vis.host.after_sync", essential=True)
def check(w: World, source: str, start: int, count: int, stream: str, queued: bool) -> None:
    span = Span.within(w.memory(source), start, count)
    queue = w.queue(stream if queued and not span.memory.view else "null")
    if span.memory.view:
        w.need_readable(span, w.order.known)
    else:
        w.need_open()
        w.need_readable(span, w.order.past_of(queue), queue)
        w.enqueue(queue, device=True)
        w.order.known |= queue.past
        w.declare(f"portable seen u32[{HALF}]")
    for end in span.ends():
        place, arguments = end.place(), f"seen, {end.address()}, {4 * end.length}"
        if not end.memory.view:
            place, handle = f"seen[0:{end.length}]", w.handle(stream)
            later = [f"cuMemcpyDtoHAsync({arguments}, {handle})", f"synchronize {handle}"]
            w.write(*later if queued else [f"cuMemcpyDtoH({arguments})"])
        w.expect(f"print {place}", f"{place} = {' '.join(str(word.value) for word in end.words)}")
    span.memory.unchecked &= span.length < WHOLE
