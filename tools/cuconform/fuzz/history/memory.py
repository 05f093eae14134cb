"""Actions that allocate memory, ask about it and read it."""

from __future__ import annotations

from cuconform.fuzz.history.steps import MEMORIES, action, need
from cuconform.fuzz.history.things import WHOLE, Memory, Word
from cuconform.fuzz.history.world import World

_MARGIN = 1024  # words round a range that is registered, so that no two share a page
_MOST_WORDS = 300_000  # of an allocation that is not one block mapped many times
_KINDS = ("device", "pinned", "pageable", "registered", "managed", "pool", "own-pool", "virtual")
FEATURES = {
    "registered": ("require host-register", "require locking-registration"),
    "pinned": ("require attribute CAN_MAP_HOST_MEMORY",),
    "managed": ("require concurrent-managed-access",),
    "pool": ("require attribute MEMORY_POOLS_SUPPORTED",),
    "virtual": ("require attribute VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED",),
}
_HERE = "location {type DEVICE, id device}"
POOL = f"allocType PINNED, {_HERE}"
_VIEWED = {
    "managed": ("cuMemAllocManaged", "MEM_ATTACH_GLOBAL"),
    "pinned": ("cuMemHostAlloc", "MEMHOSTALLOC_PORTABLE"),
}
_SHOWN = {None: "{{[^ ]+}}", 0xCDCDCDCD: "poison"}  # by `print`
_FREEING = {"pinned": "cuMemFreeHost", "registered": "cuMemHostUnregister", "pageable": ""}


def _pieces(memory: Memory) -> tuple[int, int]:
    """The size and the number of its mappings. It starts 16 bytes before the second."""
    piece = 2**25 if memory.size > _MOST_WORDS else 2**21
    return piece, -((16 - 4 * memory.size) // piece) + 1


def _map(w: World, memory: Memory) -> None:
    """Each end lies across two blocks of its own, and one more fills all that is between."""
    name, (piece, count) = memory.name, _pieces(memory)
    addresses = f"{name}_range{count}"
    w.write_once(addresses, f"cuMemAddressReserve(&{addresses}, {count * piece}, 0, 0, 0)")
    seams = sorted({0, 1, 2, count - 2, count - 1, count})
    for first, end in zip(seams, seams[1:]):
        at = f"{addresses} + {first * piece}" + f" + i * {piece}" * (end > first + 1)
        w.write(f"cuMemCreate(&block, {piece}, {{type PINNED, {_HERE}}}, 0)")
        w.write(f"cuMemMap({at}, {piece}, 0, block, 0)", times=end - first)
        w.write("cuMemRelease(block)")
    access = f"{{{_HERE}, flags PROT_READWRITE}}"
    w.write(f"cuMemSetAccess({addresses}, {count * piece}, {access}, 1)")
    w.write(f"let {name} = {addresses} + {piece - 16}")


def _give_up(w: World, slot: str, stream: str) -> None:
    if not (memory := w.context.memories.get(slot)):
        return
    need(not memory.is_sheet)
    if memory.kind == "pool":
        queue = w.queue(stream)
        w.need_writable(memory.span(), w.order.past_of(queue), queue)
        w.enqueue(queue, device=False)
        w.write(f"cuMemFreeAsync({memory.name}, {w.handle(stream)})")
    else:
        w.need_unused(memory)
        if memory.kind == "virtual":
            piece, count = _pieces(memory)
            w.write(f"cuMemUnmap({memory.name}_range{count} + i * {piece}, {piece})", times=count)
        elif function := _FREEING.get(memory.kind, "cuMemFree"):
            w.write(f"{function}({memory.name})")
    memory.alive = False
    del w.context.memories[slot]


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


@action(how=_KINDS, essential=True)
def allocate(w: World, target: str, large: bool, stream: str, how: str) -> None:
    """In the place of what the slot held, and so often at its address."""
    pool, how = w.context.named("pool") * (how == "own-pool"), how.removeprefix("own-")
    need(target in MEMORIES and (how not in ("pool", "virtual") or w.context.name != "passing"))
    w.need_open()
    queue = w.queue(stream if how == "pool" else "null")
    _give_up(w, target, stream)
    name, words = w.context.named(target), [Word() for _ in range(w.setup.words)]
    largest = max(len(words), w.setup.size if how == "virtual" else min(w.setup.size, _MOST_WORDS))
    size = largest if large and len(words) == WHOLE else len(words)
    memory = w.context.memories[target] = Memory(target, name, how, size, words=words)
    w.declare(*FEATURES.get(how, ()))
    if how in ("pageable", "registered"):
        memory.view, memory.base = f"{name}_host", _MARGIN
        w.declare(f"pageable {memory.view} u32[{largest + 2 * _MARGIN}]")
        w.write(f"let {name} pointer = {memory.view}[{_MARGIN}]")
    if how == "registered":
        memory.mapped = f"{name}_mapped"
        w.write(f"cuMemHostRegister({name}, {4 * size}, MEMHOSTREGISTER_DEVICEMAP)")
        w.write(f"cuMemHostGetDevicePointer(&{memory.mapped}, {name}, 0)")
    elif how == "pool":
        item = w.order.allocate(queue)
        for word in memory.words:
            word.written = word.used = item
        w.write_once(pool, *[f"cuMemPoolCreate(&{pool}, {{{POOL}}})"] * bool(pool))
        given = f"&{name}, {4 * size}, {f'{pool}, ' * bool(pool)}{w.handle(stream)}"
        w.write(f"cuMemAlloc{'FromPool' * bool(pool)}Async({given})")
    elif how == "virtual":
        _map(w, memory)
    elif how == "device":
        w.write(f"cuMemAlloc(&{name}, {4 * size})")
    elif how != "pageable":
        memory.view = f"{name}_{next(w.serial)}"
        function, flags = _VIEWED[how]
        w.write(f"{function}(&{name}, {4 * size}, {flags})")
        w.write(f"host-view {memory.view} u32[{size}] at {name}")


@action("pool.trim")
def trim(w: World) -> None:
    need(any(memory.kind == "pool" for memory in w.context.memories.values()))
    w.need_open()
    w.write("cuDeviceGetMemPool(&current_pool, device)", "cuMemPoolTrimTo(current_pool, 0)")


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
    w.write(f"cuPointerGetAttribute(&its_{how} {attribute}, {memory.span(at, 1).address()})")
    w.confirm(f"its_{how} == {answer}")


@action("memory.pointer.id")
def ask_id(w: World, target: str, at: int) -> None:
    """An allocation keeps its id, and the last one that the slot held had another."""
    memory = w.memory(target)
    need(memory.kind == "device")
    kept, earlier = f"{memory.name}_id", w.context.asked_ids.get(target)
    w.write(f"cuPointerGetAttribute(&its_id u64, BUFFER_ID, {memory.span(at, 1).address()})")
    if earlier:
        w.confirm(f"its_id {'==' if earlier is memory else '!='} {kept}")
    w.write(f"let {kept} = its_id")
    w.context.asked_ids[target] = memory


@action("history.pointer.interior")
def ask_range(w: World, target: str, at: int) -> None:
    need((memory := w.memory(target)).kind == "device")
    w.write(f"cuMemGetAddressRange(&base, &extent, {memory.span(at, 1).address()})")
    w.confirm(f"base == {memory.name}")
    w.confirm(f"extent == {4 * memory.size}")


@action("vis.host.before_launch", essential=True)
def store(w: World, target: str, at: int, count: int, value: int) -> None:
    span = w.memory(target).span(at, count)
    need(span.memory.view)
    w.need_writable(span, w.order.known)
    for word in span.words:
        word.value = value
    w.write(f"set {span.place()} = {value}")


@action("vis.host.after_sync", essential=True)
def check(w: World, source: str, start: int, count: int, stream: str, queued: bool) -> None:
    """A word that nothing has set may hold anything."""
    span = w.memory(source).span(start, count)
    need(any(word.value is not None for word in span.words))
    queue = w.queue(stream if queued and not span.memory.view else "null")
    past, waiter = (w.order.known, None) if span.memory.view else (w.order.past_of(queue), queue)
    for word in span.words:
        w.need_before(word.written, past, waiter)
    if waiter:
        w.need_open()
        w.enqueue(queue, device=True)
        w.order.known |= queue.past
    for end in span.ends():
        place, handle = f"seen[0:{end.size}]" if waiter else end.place(), w.handle(stream)
        if waiter:  # locking pages takes longer than a small graph does
            kind = "pageable" if w.setup.words > WHOLE else "portable"
            w.declare(f"{kind} seen u32[{w.setup.words}]")
            arguments = f"seen, {end.address()}, {4 * end.size}"
            later = [f"cuMemcpyDtoHAsync({arguments}, {handle})", f"synchronize {handle}"]
            w.write(*later if queued else [f"cuMemcpyDtoH({arguments})"])
        values = (_SHOWN.get(word.value) or str(word.value) for word in end.words)
        w.expect(f"print {place}", f"{place} = {' '.join(values)}")
    span.memory.unchecked &= count != WHOLE
