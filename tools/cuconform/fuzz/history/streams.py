"""Actions on streams and events: gates, waits, and questions about what is done."""

from __future__ import annotations

from cuconform.fuzz.history.steps import (
    CREATED_STREAMS,
    IMPLIED_WORK,
    QUEUED_WORK,
    action,
    hint,
    need,
)
from cuconform.fuzz.history.things import Event
from cuconform.fuzz.history.world import RELEASE, Gate, Job, World
from cuconform.order import Subject

_NAP_NANOSECONDS = 300_000
_ON_HOST = ("host-function", "callback")
_KERNEL_GATES = ("kernel", "ex", "cooperative", "graph")
_GATES = ("", *_KERNEL_GATES, "value-wait", "wide-value-wait", "batch", "event", *_ON_HOST)
_UNCOUNTED = ("event", "cuEventRecordWithFlags", *_ON_HOST)  # by a query


def _need_runners_context(w: World) -> None:
    """Gates and probes are made ready before the first statement, when `passing` does not exist."""
    need(w.context.name != "passing")


@action(how=("non-blocking", "blocking"), essential=True)
def new_stream(w: World, stream: str, priority: str, times: int, how: str) -> None:
    need(stream in CREATED_STREAMS and (times == 1 or not w.gates))
    name = w.handle(stream)
    make = f"stream {name} {how}" + f" priority {priority}" * bool(priority)
    if old := w.context.streams.get(stream):
        w.context.destroy(old)
        w.rules.add("sync.destroy.pending")
        w.write(f"destroy {name}", make, times=times)
    else:
        w.write(make)
    w.context.streams[stream] = w.context.create(stream, how)
    w.context.priorities[stream] = priority


@action("sync.created.properties sync.special.context", how=("flags", "priority", "context"))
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
        w.confirm(f"rank == {w.context.priorities[stream] or 0}")


@action(how=("", "untimed", "blocking-sync"), essential=True)
def new_event(w: World, event: str, times: int, how: str) -> None:
    need(times == 1 or not w.gates)
    name = w.context.named(event)
    make = f"event {name} {how}".rstrip()
    if event in w.context.events:
        w.write(f"destroy {name}", make, times=times)
    else:
        w.write(make)
    w.context.events[event] = Event(name=name, timed=how != "untimed")


@action("sync.event.status", how=("", "with-flags"), essential=True)
def record(w: World, event: str, stream: str, times: int, how: str) -> None:
    marked, queue = w.event(event), w.queue(stream)
    w.make_room(4 * times)
    w.order.record(marked, queue)
    w.write(f"record {marked.name} on {w.handle(stream)} {how}".rstrip(), times=times)


@action("order.event.wait order.event.snapshot", essential=True)
def wait(w: World, event: str, foreign: str, stream: str, times: int) -> None:
    awaited, queue = w.event(event, foreign), w.queue(stream)
    need(awaited.past or times == 1)
    w.make_room(2 * times)
    w.order.wait(awaited, queue)
    w.write(f"wait {awaited.name} on {w.handle(stream)}", times=times)


@action()
def ask_elapsed(w: World, event: str, earlier: str) -> None:
    ends = w.event(earlier), w.event(event)
    need(all(end.past for end in ends))
    timed = all(end.timed for end in ends)
    if timed and any(w.is_held(end.past) for end in ends):
        result = "NOT_READY"
    else:
        need(all(w.order.is_done(end.past) for end in ends))
        result = "SUCCESS" if timed else "INVALID_HANDLE"
    call = f"cuEventElapsedTime_v1(&ms, {ends[0].name}, {ends[1].name})"
    w.expect(f"try {call}", f"cuEventElapsedTime_v1: {result}")


@action(how=_GATES, essential=True)
def hold(w: World, stream: str, how: str) -> None:
    _need_runners_context(w)
    need(len(w.gates) < w.policy.most_gates)
    if how == "graph" and w.gates:  # it is instantiated now, which may wait for the other gates
        how = "ex"
    # The plain gate is a host function on some drivers.
    item = w.enqueue(w.queue(stream), device=how in _KERNEL_GATES)
    w.gates[item] = Gate(w.handle(stream), how in _ON_HOST)
    w.write_prepared(f"hold {w.handle(stream)}" + f" with {how}" * bool(how))


@action(essential=True)
def release(w: World) -> None:
    need(w.gates)
    w.release()


@action()
def release_one(w: World, stream: str) -> None:
    handle = w.handle(stream)
    need(any(gate.handle == handle for gate in w.gates.values()))
    w.release(handle)


@action()
def nap(w: World, stream: str) -> None:
    """Keeps work pending for a while, in places where a gate cannot."""
    _need_runners_context(w)
    w.enqueue(w.queue(stream), device=True)
    w.declare("module sync/nap.ptx", "portable woke u32")
    w.write_prepared(f"launch nap(woke, u64 {_NAP_NANOSECONDS}) on {w.handle(stream)}")


def _submit(w: World, stream: str, how: str, *, probed: bool) -> None:
    _need_runners_context(w)
    implied = how in IMPLIED_WORK
    queue = w.queue("null" if implied else stream)
    job = Job(queue, w.thread, w.order.past_of(queue), how in _ON_HOST)
    need(_shows_order(w, job) if probed else not (implied and w.gates))
    w.enqueue(queue, device=how not in _UNCOUNTED)
    w.probes += 1
    on = f" on {w.handle(stream)}" * (not implied)
    w.write_prepared(f"submit {how}{on}" + " as work" * probed)
    if how.startswith("cuMem"):
        w.rules.add("copy.sync.default_stream" if implied else "copy.async.stream_order")
    if probed:
        w.job = job
        w.expect("probe work", "work waited")
    if probed and implied:  # it may have blocked, and the runner then opens all gates
        w.release()


def _shows_order(w: World, job: Job) -> bool:
    """Host functions may run one at a time, and then the control could not overtake."""
    crowded = job.on_host and any(gate.on_host for gate in w.gates.values())
    return w.can_watch(job.past) and not crowded


@action(how=QUEUED_WORK + IMPLIED_WORK)
def submit(w: World, stream: str, how: str) -> None:
    """Work on memory of its own, whose whole effect the runner checks at the end."""
    _submit(w, stream, how, probed=False)


@action(how=QUEUED_WORK + IMPLIED_WORK)
def probe(w: World, stream: str, how: str) -> None:
    _submit(w, stream, how, probed=True)


@action()
def probe_again(w: World) -> None:
    """After another gate has opened, say, or the event that the work waits for is recorded anew."""
    job = w.found(w.job)
    w.thread = job.thread  # only its owner can query a per-thread stream
    need(job.queue.alive and job.queue.context is w.context and _shows_order(w, job))
    w.probes += 1
    w.write_prepared("probe work")
    w.checks.append("work waited")


def _await(w: World, subject: Subject, name: str, how: str, times: int = 1) -> None:
    if how == "watch":
        need(w.can_watch(w.order.covered(subject)))
        w.watch(f"synchronize {name}")
    else:
        # With a gate shut, waiting for anything but finished work would need streams to overlap.
        done = w.order.is_done(w.order.may_cover(subject)) and not w.is_held(w.context.unsure)
        need(done or not w.gates, RELEASE)
        w.write(f"{how} {name}", times=1 if w.gates else times)
    w.order.awaited(subject, query=how == "drain")


@action("sync.stream.wait", how=("synchronize", "watch", "drain"), essential=True)
def await_stream(w: World, stream: str, times: int, how: str) -> None:
    _await(w, w.queue(stream), w.handle(stream), how, times)


@action("sync.event.status", how=("synchronize", "watch", "drain"), essential=True)
def await_event(w: World, event: str, foreign: str, how: str) -> None:
    awaited = w.event(event, foreign)
    _await(w, awaited, awaited.name, how)


@action("sync.context.all", how=("synchronize", "watch"), essential=True)
def await_context(w: World, how: str) -> None:
    _await(w, w.context, "context", how)


@action("sync.stream.query")
def query_stream(w: World, stream: str) -> None:
    queue = w.queue(stream)
    busy = w.is_held(w.order.covered(queue, query=True))
    need(busy or (w.order.is_idle(queue) and not w.gates))
    w.expect(f"query {w.handle(stream)}", f"{w.handle(stream)} {'busy' if busy else 'idle'}")


@action("sync.event.status")
def query_event(w: World, event: str, foreign: str) -> None:
    asked = w.event(event, foreign)
    busy = w.is_held(asked.past)
    need(busy or w.order.is_done(asked.past))
    w.expect(f"query {asked.name}", f"{asked.name} {'busy' if busy else 'idle'}")


def need_all_done(w: World) -> None:
    w.need_open()
    need(all(w.order.is_done(each.past) for each in w.contexts.values()), hint("await_all"))


@action("sync.context.all", essential=True)
def await_all(w: World) -> None:
    w.need_open()
    busy = [context for context in w.contexts.values() if not w.order.is_done(context.past)]
    need(busy)
    for context in busy:
        if context is w.context:
            w.write("synchronize context")
        else:
            push = f"cuCtxPushCurrent({w.handle_of(context)})"
            w.write(push, "synchronize context", "cuCtxPopCurrent(&popped)")
        w.order.awaited(context)
