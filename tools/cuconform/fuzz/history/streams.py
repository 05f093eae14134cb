"""Actions on streams and events: gates, waits, and questions about what is done."""

from __future__ import annotations

from cuconform.fuzz.history.steps import CREATED_STREAMS, action, hint, need
from cuconform.fuzz.history.things import Event, Queue
from cuconform.fuzz.history.world import RELEASE, Gate, World

_MOST_GATES = 3
_MOST_PROBES = 400  # each takes some of the runner's fixed scratch memory
_NAP_NANOSECONDS = 300_000


def _need_runners_context(w: World) -> None:
    """Gates and probes are made ready before the first statement, when `passing` does not exist."""
    need(w.context.name != "passing")


@action(3, "history.object.fresh", how=("non-blocking", "blocking"), essential=True)
def new_stream(w: World, stream: str, priority: str, times: int, how: str) -> None:
    need(stream in CREATED_STREAMS and (times == 1 or not w.gates))
    name = w.handle(stream)
    make = f"stream {name} {how}" + f" priority {priority}" * bool(priority)
    if old := w.context.queues.get((stream, None)):
        old.alive = False  # no rule says whether the legacy stream still waits for it
        w.doubtful |= w.is_held(old.tail)
        w.rules.add("sync.destroy.pending")
        w.write(f"destroy {name}", make, times=times)
    else:
        w.write(make)
    w.context.queues[stream, None] = Queue(stream, how, w.context, priority=priority)


@action(2, "sync.created.properties sync.special.context", how=("flags", "priority", "context"))
def ask_stream(w: World, stream: str, how: str) -> None:
    queue, handle = w.queue(stream), w.handle(stream)
    if how == "context":
        w.write(f"cuStreamGetCtx({handle}, &its_context)")
        w.confirm(f"its_context == {w.handle_of(w.context)}")
        return
    need(stream in CREATED_STREAMS)
    if how == "flags":
        w.write(f"cuStreamGetFlags({handle}, &flags)")
        w.confirm(f"flags == {int(queue.kind == 'non-blocking')}")
    else:
        w.write("cuCtxGetStreamPriorityRange(&low, &high)", f"cuStreamGetPriority({handle}, &rank)")
        w.confirm(f"rank == {queue.priority or 0}")


@action(2, "history.object.fresh", how=("", "untimed", "blocking-sync"), essential=True)
def new_event(w: World, event: str, times: int, how: str) -> None:
    need(times == 1 or not w.gates)
    name = w.context.named(event)
    make = f"event {name} {how}".rstrip()
    if event in w.context.events:
        w.write(f"destroy {name}", make, times=times)
    else:
        w.write(make)
    w.context.events[event] = Event(name, how != "untimed")


@action(8, "sync.event.status", how=("", "with-flags"), essential=True)
def record(w: World, event: str, stream: str, times: int, how: str) -> None:
    marked, queue = w.event(event), w.queue(stream)
    w.enqueue(queue, device=False, load=4 * times)
    marked.past = queue.tail
    w.write(f"record {marked.name} on {w.handle(stream)} {how}".rstrip(), times=times)


@action(8, "order.event.wait order.event.snapshot", essential=True)
def wait(w: World, event: str, foreign: str, stream: str, times: int) -> None:
    awaited, queue = w.event(event, foreign), w.queue(stream)
    if awaited.past:
        w.enqueue(queue, device=False, after=awaited.past, load=2 * times)
    else:  # whether that still acts as the legacy stream's barrier is not documented
        need(queue.kind == "non-blocking" and times == 1)
        w.just_awaited.clear()  # it orders nothing, but the stream may be busy with it for a while
    w.write(f"wait {awaited.name} on {w.handle(stream)}", times=times)


@action(1, "history.object.fresh")
def ask_elapsed(w: World, event: str, earlier: str) -> None:
    ends = w.event(earlier), w.event(event)
    need(all(end.past for end in ends))
    timed = all(end.timed for end in ends)
    if timed and any(w.is_held(end.past) for end in ends):
        result = "NOT_READY"
    else:
        need(not any(end.past & ~w.known for end in ends))
        result = "SUCCESS" if timed else "INVALID_HANDLE"
    call = f"cuEventElapsedTime_v1(&ms, {ends[0].name}, {ends[1].name})"
    w.expect(f"try {call}", f"cuEventElapsedTime_v1: {result}")


@action(6, how=("", "", "ex", "graph", "value-wait", "host-function"), essential=True)
def hold(w: World, stream: str, how: str) -> None:
    _need_runners_context(w)
    need(len(w.gates) < _MOST_GATES)
    if how == "graph" and w.gates:  # it is instantiated now, which may wait for the other gates
        how = "ex"
    # The plain gate is a host function on some drivers.
    item = w.enqueue(w.queue(stream), device=how in ("ex", "graph"))
    w.gates[item] = Gate(w.handle(stream), how == "host-function")
    w.write_prepared(f"hold {w.handle(stream)}" + f" with {how}" * bool(how))


@action(2, essential=True)
def release(w: World) -> None:
    need(w.gates)
    w.open_gates()
    w.write("release")


@action(1)
def release_one(w: World, stream: str) -> None:
    handle = w.handle(stream)
    need(any(gate.handle == handle for gate in w.gates.values()))
    w.open_gates(handle)
    w.write(f"release {handle}")


@action(2)
def nap(w: World, stream: str) -> None:
    """Keeps work pending for a while, in places where a gate cannot."""
    _need_runners_context(w)
    w.enqueue(w.queue(stream), device=True)
    w.declare("module sync/nap.ptx", "portable woke u32")
    w.write_prepared(f"launch nap(woke, u64 {_NAP_NANOSECONDS}) on {w.handle(stream)}")


@action(6, how=("kernel", "kernel", "memset", "download", "event", "kernel", "host-function"))
def probe(w: World, stream: str, how: str) -> None:
    """Never with a graph, since instantiating one may wait for the gate."""
    _need_runners_context(w)
    queue = w.queue(stream)
    need(w.is_held(w.past_of(queue)) and w.probes < _MOST_PROBES)
    # Host functions may run one at a time, and then the control could not overtake.
    need(how != "host-function" or not any(gate.on_host for gate in w.gates.values()))
    w.enqueue(queue, device=how not in ("event", "host-function"))
    w.probes += 1
    w.write_prepared(f"submit {how} on {w.handle(stream)} as work")
    w.expect("probe work", "work waited")


def _await(w: World, subject: str, past: int, may_cover: int, how: str, times: int = 1) -> None:
    """`past` is complete once the wait returns. A driver may wait for `may_cover` as well."""
    if how == "watch":
        _need_runners_context(w)
        need(w.is_held(past) and w.probes < _MOST_PROBES)
        w.probes += 1
        w.write_prepared(f"watch synchronize {subject}")
        w.checks.append("synchronize blocked")
        w.write("release")
        w.open_gates()
    else:
        # With a gate shut, waiting for anything but finished work would need streams to overlap.
        need(not w.gates or not (w.doubtful or may_cover & ~w.known), RELEASE)
        w.write(f"{how} {subject}", times=times)
    w.known |= past


@action(5, "sync.stream.wait", how=("synchronize", "watch", "drain"), essential=True)
def await_stream(w: World, stream: str, times: int, how: str) -> None:
    queue = w.queue(stream)
    device = how == "drain"  # a query need not count host functions and records
    past = queue.device_tail if device else queue.tail
    if queue.kind == "legacy":
        past |= w.barrier(queue, device=device)
    _await(w, w.handle(stream), past, w.past_of(queue), how, 1 if w.gates else times)
    w.just_awaited.append(queue)


@action(3, "sync.event.status", how=("synchronize", "watch", "drain"), essential=True)
def await_event(w: World, event: str, foreign: str, how: str) -> None:
    awaited = w.event(event, foreign)
    _await(w, awaited.name, awaited.past, awaited.past, how)


@action(2, "sync.context.all", how=("synchronize", "watch"), essential=True)
def await_context(w: World, how: str) -> None:
    context = w.context
    past = context.items
    for queue in context.queues.values():
        past |= queue.tail
    _await(w, "context", past, past, how)
    w.just_awaited.append(context)


@action(5, "sync.stream.query")
def query_stream(w: World, stream: str) -> None:
    queue = w.queue(stream)
    covered = w.barrier(queue, device=True) if queue.kind == "legacy" else 0
    busy = w.is_held(queue.device_tail | covered)
    awaited = queue in w.just_awaited or queue.context in w.just_awaited
    need(busy or (awaited and not w.gates and not w.past_of(queue) & ~w.known))
    w.expect(f"query {w.handle(stream)}", f"{w.handle(stream)} {'busy' if busy else 'idle'}")


@action(5, "sync.event.status")
def query_event(w: World, event: str, foreign: str) -> None:
    asked = w.event(event, foreign)
    busy = w.is_held(asked.past)
    need(busy or not asked.past & ~w.known)
    w.expect(f"query {asked.name}", f"{asked.name} {'busy' if busy else 'idle'}")


def need_all_done(w: World) -> None:
    w.need_open()
    need(not any(c.items & ~w.known for c in w.contexts.values()), hint("await_all"))


@action(1, "sync.context.all", essential=True)
def await_all(w: World) -> None:
    w.need_open()
    busy = [context for context in w.contexts.values() if context.items & ~w.known]
    need(busy)
    for context in busy:
        if context is w.context:
            w.write("synchronize context")
        else:
            push = f"cuCtxPushCurrent({w.handle_of(context)})"
            w.write(push, "synchronize context", "cuCtxPopCurrent(&popped)")
        w.known |= context.items
