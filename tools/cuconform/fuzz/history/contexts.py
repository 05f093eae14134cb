"""Actions on contexts and host threads, and the one that repeats others."""

from __future__ import annotations

import itertools

from cuconform.fuzz.history.steps import action, hint, need
from cuconform.fuzz.history.things import Context
from cuconform.fuzz.history.world import World
from cuconform.fuzz.program import RESIZED_STACK, SECOND_DEVICE


def _need_all_done(w: World) -> None:
    w.need_open()
    need(all(w.order.is_done(each.past) for each in w.contexts.values()), hint("await_all"))


@action("context.stack", how=("set", "push"), essential=True)
def enter(w: World, context: str, how: str) -> None:
    need(how == "set" or len(w.stacks.get(w.thread, ())) < w.policy.deepest_stack)
    if context == "peer" and SECOND_DEVICE not in w.setup.avoid:
        w.contexts.setdefault(context, Context(context))
    entered = w.found(w.contexts.get(context))
    w.write(f"cuCtx{how.capitalize()}Current({w.handle_of(entered)})")
    stack = w.stacks[w.thread]
    stack[len(stack) - (how == "set") :] = [entered]


@action("context.stack")
def pop(w: World) -> None:
    need(len(w.stacks.get(w.thread, ())) > 1)
    w.write("cuCtxPopCurrent(&popped)")
    w.confirm(f"popped == {w.handle_of(w.stacks[w.thread].pop())}")


@action("context.stack")
def visit(w: World, context: str, times: int) -> None:
    visited = w.handle_of(w.found(w.contexts.get(context)))
    need(times == 1 or not w.gates)
    w.write(f"cuCtxPushCurrent({visited})", "cuCtxPopCurrent(&popped)", times=times)


@action("context.stack")
def ask_current(w: World) -> None:
    w.write("cuCtxGetCurrent(&current)")
    w.confirm(f"current == {w.handle_of(w.context)}")


@action("context.cache", how=("", "PREFER_L1", "PREFER_SHARED"))
def prefer_cache(w: World, how: str) -> None:
    """Sets what the context prefers or, without `how`, asks for it."""
    w.need_open()
    if how:
        w.write(f"cuCtxSetCacheConfig({how})")
        w.context.preference = how
    else:
        need(w.context.preference)
        w.write("cuCtxGetCacheConfig(&preference)")
        w.confirm(f"preference == {w.context.preference}")


@action("context.limits", how=(0, 1040, 1056))
def limit_stack(w: World, how: int) -> None:
    """Sets the limit or, with 0, sees that it is still what it was. A driver may round it."""
    need(how or w.context.stack_asked)
    need(not (how and w.context.executables and RESIZED_STACK in w.setup.avoid))
    _need_all_done(w)
    kept = f"{w.context.name}_stack"
    if how:
        w.write(f"cuCtxSetLimit(STACK_SIZE, {how})", f"cuCtxGetLimit(&{kept}, STACK_SIZE)")
        w.context.stack_asked = True
    else:
        w.write("cuCtxGetLimit(&stack, STACK_SIZE)")
        w.confirm(f"stack == {kept}")


@action("context.primary", how=(1, 3, 300))
def retain_primary(w: World, how: int) -> None:
    """It stays active, since it was held before."""
    need(w.context.name != "peer" and (w.setup.passing != "primary" or "passing" in w.contexts))
    w.need_open()
    w.write("cuDevicePrimaryCtxRetain(&primary, device)", times=how)
    w.write("cuDevicePrimaryCtxRelease(device)", times=how)
    w.write("cuDevicePrimaryCtxGetState(device, &primary_flags, &active)")
    w.confirm("active == 1")


@action("graph.capture.mode", how=("RELAXED", "GLOBAL", "THREAD_LOCAL"))
def exchange_mode(w: World, how: str) -> None:
    """No capture of a history forbids a call, so the mode changes nothing else."""
    w.write(f"cuThreadExchangeStreamCaptureMode(&mode = {how})")
    w.confirm(f"mode == {w.capture_modes.get(w.thread, 'GLOBAL')}")
    w.capture_modes[w.thread] = how


@action("order.per_thread.identity", essential=True)
def exit_thread(w: World) -> None:
    """The slot's next step starts a new one."""
    thread = w.thread
    need(thread in w.thread_names)
    queues = [q for c in w.contexts.values() for q in c.blocking if q.thread == thread]
    for queue in queues:  # a driver may drop what is pending there
        w.need_before(queue.past, w.order.known)
    w.need_open()
    for queue in queues:
        queue.context.destroy(queue)
    w.thread = 0
    w.write(f"join {w.thread_names.pop(thread)}")
    del w.stacks[thread]
    w.capture_modes.pop(thread, None)


@action("context.lifetime")
def new_context(w: World) -> None:
    """In the place of the last one. It takes a real driver a quarter of a second."""
    w.thread, primary = 0, w.found(w.setup.passing or None) == "primary"
    _need_all_done(w)
    need(w.context.name != "peer", hint("enter", context="own", how="set", thread=0))
    if old := w.contexts.get("passing"):
        for thread in [thread for thread, stack in w.stacks.items() if old in stack]:
            leave = hint("pop") if len(w.stacks[0]) > 1 else hint("enter", context="own", how="set")
            need(False, hint("exit_thread", thread=thread) if thread else leave.but(thread=0))
        instances = [code.instance for code in old.codes.values()]
        instances += filter(None, (each.pop(old, None) for _, each in w.libraries.values()))
        for memory in (*old.memories.values(), *(each.variable for each in instances)):
            memory.alive = False
        # An executable graph belongs to no context, so it would outlive what it runs.
        w.write(*(f"destroy {old.named(slot)}" for slot in (*old.executables, *old.graphs)))
        ending = ["cuDevicePrimaryCtxReset(device)", "cuDevicePrimaryCtxRelease(device)"]
        w.write(*ending if primary else ["cuCtxDestroy(passing)"])
    made = w.contexts["passing"] = Context("passing")
    if primary:
        w.write("cuDevicePrimaryCtxRetain(&passing, device)", "cuCtxPushCurrent(passing)")
    else:
        w.write("cuCtxCreate_v2(&passing, 0, device)")
    w.stacks[0].append(made)


@action(essential=True)
def mark(w: World) -> None:
    """Where a round begins."""


@action("history.call.count", essential=True)
def again(w: World, times: int) -> None:
    """The steps since the last mark. Like rounds are written once."""
    marks = [at for at, step in enumerate(w.taken) if step.action in ("mark", "again")]
    need(marks and w.taken[marks[-1]].action == "mark")
    w.close_block()
    before, taken, texts = w.body, len(w.taken), []
    for _ in range(times):
        w.body = []
        del w.play(w.taken[marks[-1] + 1 : taken])[taken:]
        w.close_block()
        texts.append(w.body)
    w.body = before
    for lines, like in itertools.groupby(filter(None, texts)):
        folded = [f"repeat {(turns := len(list(like)))}", *(f"  {line}" for line in lines), "end"]
        w.body += folded if turns > 1 else lines
