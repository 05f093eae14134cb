"""Actions that give work to a green context, to threads that run at once, or to another process."""

from __future__ import annotations

from cuconform.fuzz.history.graphs import replay
from cuconform.fuzz.history.memory import FEATURES
from cuconform.fuzz.history.steps import Choices, action, hint, need
from cuconform.fuzz.history.things import HALF, ON_DEVICE, Effect, Span, Work
from cuconform.fuzz.history.work import ANY_WORK, WORKS, add_call, any_work
from cuconform.fuzz.history.world import World

_GREEN = """cuDeviceGetDevResource(device, &whole, SM)
cuDevSmResourceSplitByCount(&part, &parts = 1, whole, null, 0, 1)
cuDevResourceGenerateDesc(&share, part, 1)
cuGreenCtxCreate(&green, share, device, GREEN_CTX_DEFAULT_STREAM)
cuGreenCtxStreamCreate(&greenway, green, STREAM_NON_BLOCKING, 0)
cuEventCreate(&baton, EVENT_DISABLE_TIMING)"""
# What each of the threads does in a turn. All come to one launch on its own word.
_TURNS = {
    "launch": "launch {add} on {stream}",
    "capture": "stream s_$t non-blocking; capture s_$t relaxed; launch {add} on s_$t;"
    " finish s_$t as g_$t; instantiate x_$t from g_$t; replay x_$t on {stream}; destroy x_$t",
    "pool": "cuMemAllocAsync(&p_$t, 4, {stream}); cuMemcpyDtoDAsync(p_$t, {word}, 4, {stream});"
    " launch {staged} on {stream}; cuMemcpyDtoDAsync({word}, p_$t, 4, {stream});"
    " cuMemFreeAsync(p_$t, {stream})",
}
_LENDING = """cuEventCreate(&ready, EVENT_INTERPROCESS | EVENT_DISABLE_TIMING)
record ready on {stream}
cuIpcGetEventHandle(&ready_handle, ready)
cuIpcGetMemHandle(&memory_handle, {memory})
process second
  cuIpcOpenEventHandle(&opened, ready_handle)
  cuIpcOpenMemHandle(&lent, memory_handle, IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
  wait opened on legacy
  launch {add} on legacy
  synchronize legacy
  cuIpcCloseMemHandle(lent)
end"""


def _need_own(w: World) -> None:
    """These actions order more than the model knows, so none is taken while a gate is shut."""
    w.thread = 0
    w.need_open()
    need(w.context.name == "own", hint("enter", context="own", how="set", thread=0))


def _add_to_itself(w: World, span: Span, value: int, stream: str, times: int = 1) -> None:
    effect = Effect(span, [span], lambda _, old: [4 * each + value for each in old])
    w.submit(stream, [Work("Kernel", [effect], "", "")], times)
    w.order.known |= w.queue(stream).past


@action("context.green.work", f"{ANY_WORK} executable stream", (*WORKS, "replay"))
def in_green(w: World, c: Choices) -> None:
    """Between two events, so that it keeps its place in the stream."""
    _need_own(w)
    need(w.setup.passing != "primary")
    if c.how == "replay":
        replay(w, c.executable, c.stream, 1)
        lines = [w.body.pop().rpartition(" ")[0] + " greenway"]
    else:
        need((work := any_work(w, c)).call)
        w.submit(c.stream, [work])
        lines = work.queued("greenway")
    w.declare("require version 12050")
    w.write_once("green", *_GREEN.splitlines())
    w.write_prepared(f"record baton on {w.handle(c.stream)}", "wait baton on greenway", *lines)
    w.write("cuGreenCtxRecordEvent(green, baton)", f"wait baton on {w.handle(c.stream)}")


@action("launch.threads", how=tuple(_TURNS))
def together(w: World, target: str, at: int, count: int, value: int, stream: str, how: str) -> None:
    _need_own(w)
    span, handle = w.memory(target).span(at, min(2 * count, HALF)), w.handle(stream)
    need(span.memory.kind in ON_DEVICE)
    if w.queue(stream).kind == "per-thread":  # each has its own
        w.need_writable(span, w.order.known)
    _add_to_itself(w, span, value, stream, HALF)
    w.declare(*FEATURES.get(how, ()))
    own = f"{span.address()} + 4 * $t"
    calls = {"add": add_call(own, own, 1, value), "staged": add_call("p_$t", "p_$t", 1, value)}
    turn = _TURNS[how].format(stream=handle, word=own, **calls).split("; ")
    lines = [f"loop {HALF}", *(f"  {line}" for line in turn), "end", f"synchronize {handle}"]
    w.write_prepared(f"threads {span.size} as t", *(f"  {line}" for line in lines), "end")
    w.write(f"synchronize {handle}")


@action("ipc.memory.shared ipc.event.order")
def lend(w: World, target: str, at: int, value: int, stream: str) -> None:
    _need_own(w)
    need((span := w.memory(target).span(at, 1)).memory.kind == "device")
    _add_to_itself(w, span, value, stream)
    w.declare("require attribute IPC_EVENT_SUPPORTED")
    add = add_call(theirs := f"lent + {4 * span.offset}", theirs, 1, value)
    lines = _LENDING.format(stream=w.handle(stream), memory=span.memory.name, add=add)
    w.write_prepared(*lines.splitlines())
