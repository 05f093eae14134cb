"""Actions on streams and events: gates, waits, and questions about what is done."""

from __future__ import annotations

from cuconform.fuzz.history.steps import IMPLIED_WORK, QUEUED_WORK, STREAMS, action, need
from cuconform.fuzz.history.things import Event
from cuconform.fuzz.history.world import RELEASE, Job, World
from cuconform.fuzz.program import EVENTS_BEHIND_LEGACY
from cuconform.order import Subject

_ON_HOST = ("host-function", "callback")
_KERNEL_GATES = ("kernel", "ex", "cooperative", "graph")
_GATES = ("", *_KERNEL_GATES, "value-wait", "wide-value-wait", "batch", "event", *_ON_HOST)
_UNCOUNTED = ("event", "cuEventRecordWithFlags", *_ON_HOST)  # by a query


@action(how=("non-blocking", "blocking"), essential=True)
def new_stream(w: World, stream: str, priority: str, times: int, how: str) -> None:
    need(stream in STREAMS and (times == 1 or not w.gates))
    name = w.handle(stream)
    make = f"stream {name} {how}" + f" priority {priority}" * bool(priority)
    if old := w.context.streams.get(stream):
        w.context.destroy(old)
        w.rules.add("sync.destroy.pending")
    w.write(f"destroy {name}", make, times=times) if old else w.write(make)
    w.context.streams[stream] = w.context.create(stream, how)
    w.context.ranks[stream] = priority


@action("sync.created.properties sync.special.context", how=("Flags", "Priority", "Ctx"))
def ask_stream(w: World, stream: str, how: str) -> None:
    queue, handle = w.queue(stream), w.handle(stream)
    need(how == "Ctx" or stream in STREAMS)
    answer = int(queue.kind == "non-blocking") if how == "Flags" else w.context.ranks.get(stream)
    w.write(*["cuCtxGetStreamPriorityRange(&low, &high)"] * (how == "Priority"))
    w.write(f"cuStreamGet{how}({handle}, &its_{how})")
    w.confirm(f"its_{how} == {w.handle_of(w.context) if how == 'Ctx' else answer or 0}")


@action(how=("", "untimed", "blocking-sync"), essential=True)
def new_event(w: World, event: str, times: int, how: str) -> None:
    need(times == 1 or not w.gates)
    name = w.context.named(event)
    make = f"event {name} {how}".rstrip()
    w.write(f"destroy {name}", make, times=times) if event in w.context.events else w.write(make)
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
    need(len(w.gates) < w.policy.most_gates and w.context.name != "passing")  # see `can_watch`
    if how == "graph" and w.gates:  # it is instantiated now, which may wait for the other gates
        how = "ex"
    # The plain gate is a host function on some drivers.
    item = w.enqueue(w.queue(stream), device=how in _KERNEL_GATES)
    w.gates[item] = w.handle(stream)
    w.host_gates |= item * (how in _ON_HOST)
    w.write_prepared(f"hold {w.handle(stream)}" + f" with {how}" * bool(how))


@action(essential=True)
def release(w: World) -> None:
    need(w.gates)
    w.release()


@action()
def release_one(w: World, stream: str) -> None:
    need(w.handle(stream) in w.gates.values())
    w.release(w.handle(stream))


def _submit(w: World, stream: str, how: str, *, probed: bool) -> None:
    need(w.context.name != "passing")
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
    crowded = job.on_host and w.is_held(w.host_gates)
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
    queue = w.queue(stream)
    if EVENTS_BEHIND_LEGACY in w.setup.avoid and queue in w.context.blocking and how != "drain":
        need(w.order.is_done(queue.past & w.context.legacy.past & ~queue.device_past))
    _await(w, queue, w.handle(stream), how, times)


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


@action("sync.context.all", essential=True)
def await_all(w: World) -> None:
    w.need_open()
    busy = [context for context in w.contexts.values() if not w.order.is_done(context.past)]
    need(busy)
    for context in busy:
        push = [f"cuCtxPushCurrent({w.handle_of(context)})"] * (context is not w.context)
        w.write(*push, "synchronize context", *["cuCtxPopCurrent(&popped)"] * len(push))
        w.order.awaited(context)
