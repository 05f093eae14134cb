"""Writes a stream program as a case."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cuconform.fuzz.order import EDGE_RULES, EVENT_WAIT, History, Outcome
from cuconform.fuzz.program import case_text, inline_ptx, via
from cuconform.fuzz.steps import (
    DEFAULT,
    HOST_WORK,
    LEGACY,
    MEANINGS,
    NULL,
    VALUE_GATES,
    Cell,
    Event,
    Meaning,
    Step,
    Stream,
)

_ADD = (
    ".entry add(.param .u64 to, .param .u64 from, .param .u32 amount) {"
    " .reg .b64 %to, %from; .reg .b32 %v, %amount;",
    "  ld.param.u64 %to, [to]; ld.param.u64 %from, [from]; ld.param.u32 %amount, [amount];",
    "  ld.u32 %v, [%from]; add.u32 %v, %v, %amount; st.u32 [%to], %v; }",
)
_BUFFERS = {"device": "d", "mapped": "m", "pinned": "p", "registered": "r", "pageable": "h"}
_PURPOSES = {
    "waited": "work waits for a gate that is ordered before it",
    "blocked": "a call blocks until the work that it waits for is done",
    "busy": "a query reports work that is still held",
    "idle": "a query after a wait reports no work",
    "": "ordered work leaves the values of a serial run",
}
# A program that checks nothing else can still crash, or be refused a call.
_LAST_RESORT = (Step("synchronize"), Step("query", LEGACY))


class _Writer:
    """Names things in the order of their first use, so that like programs read alike."""

    def __init__(self, steps: Sequence[Step], history: History) -> None:
        self._initial = history.initial
        self._streams = [s for s in dict.fromkeys(each.stream for each in steps) if s and s.created]
        self._events = [event for event in dict.fromkeys(each.event for each in steps) if event]
        self._submits = {step.job: step for step in steps if step.verb == "submit"}
        pairs = list(zip(steps, history.outcomes))
        self._jobs = list(dict.fromkeys(s.job for s, said in pairs if said.answer == "waited"))
        self.checks: list[str] = []
        self.body = list(self._declarations())
        if any(step.verb == "launch" for step in steps):
            self.body += inline_ptx(_ADD)
        for step, outcome in pairs:
            self._write(step, outcome)
        if self.body[-1] == "release":  # the end of a case does that
            self.body.pop()

    def _declarations(self) -> Iterator[str]:
        for memory, name in _BUFFERS.items():
            if values := [str(v) for cell, v in self._initial.items() if cell.memory == memory]:
                yield f"{memory} {name} u32[{len(values)}] = {' '.join(values)}"
        for stream in self._streams:
            priority = f" priority {stream.priority}" * bool(stream.priority)
            yield f"stream {self._name(stream)} {stream.kind}{priority}"
        for event in self._events:
            yield f"event {self._name(event)} {event.flags}".rstrip()

    def _name(self, thing: Stream | Event | Cell | None) -> str:
        if isinstance(thing, Stream):
            return f"s{self._streams.index(thing) + 1}" if thing.created else thing.kind
        if isinstance(thing, Event):
            return f"e{self._events.index(thing) + 1}"
        if isinstance(thing, Cell):
            neighbours = [cell for cell in self._initial if cell.memory == thing.memory]
            return f"{_BUFFERS[thing.memory]}[{neighbours.index(thing)}]"
        return ""

    def _write(self, step: Step, outcome: Outcome) -> None:
        verb, value = step.verb, outcome.value
        stream, event = self._name(step.stream), self._name(step.event)
        source, target = self._name(step.source), self._name(step.target)
        on = f" on {stream}" * bool(stream)
        job = f"w{self._jobs.index(step.job) + 1}" if step.job in self._jobs else ""
        amount = value if step.times == 1 else "$i"
        statement = {
            "hold": f"hold {stream}" + f" with {step.how}" * bool(step.how),
            "release": f"release {stream}".rstrip(),
            "submit": f"submit {step.how}{on}" + f" as {job}" * bool(job),
            "probe": f"probe {job}",
            "record": f"record {event}{on}",
            "wait": f"wait {event}{on}",
            "launch": f"launch add({target}, {source}, u32 {amount}){on}{via(step.how)}",
            "fill": f"fill {target} with {value}{on}",
            "copy": f"copy {source} to {target}{on}" + f" via {step.how}" * bool(step.how),
            "set": f"set {target} = {value}",
            "print": f"print {source}",
        }.get(verb, f"{verb} {event or stream or 'context'}")
        # A per-thread stream can only be queried by its owner.
        thread = self._submits[step.job].thread if verb == "probe" else step.thread
        prefix = f"thread {thread}: " * (thread != "main")
        lines = [prefix + "watch " * (outcome.answer == "blocked") + statement]
        if step.times > 1:
            lines = [f"repeat {step.times} as i", f"  {lines[0]}", "end"]
        if verb == "submit" and outcome.answer:
            lines.append(f"{prefix}probe {job}")
        self.body += lines + ["release"] * outcome.blocks
        if outcome.answer:
            subjects = {"query": event or stream, "print": f"{source} ="}
            self.checks.append(f"{job or subjects.get(verb, verb)} {outcome.answer}")


def _rules_of(step: Step, outcome: Outcome, meaning: Meaning) -> Iterator[str]:
    verb, stream = step.verb, step.stream
    if verb in ("submit", "copy", "fill") and not stream:
        stream = NULL
        yield "copy.sync.default_stream"
    elif verb in ("copy", "fill") or step.how.startswith("cuMem"):
        yield "copy.async.stream_order"
    if stream in (NULL, DEFAULT):
        stream = meaning.null if stream == NULL else meaning.default
        yield "entry.null.legacy" if stream == LEGACY else "entry.null.per_thread"
    if verb in ("synchronize", "query", "drain"):
        of_stream = "sync.stream.wait" if verb == "synchronize" else "sync.stream.query"
        yield "sync.event.status" if step.event else of_stream if stream else "sync.context.all"
    conditional = {
        "order.legacy.empty_barrier": verb in ("record", "wait") and stream == LEGACY,
        "order.legacy.shared": stream == LEGACY and step.thread != "main",
        "order.hostfn.position": step.how in HOST_WORK,
        "order.value.wait": step.how in VALUE_GATES,
        EVENT_WAIT: (verb, step.how) == ("hold", "event"),
        "order.value.write": step.how in ("value-write", "cuStreamWriteValue64"),
        "graph.launch.order": step.how in ("graph", "capture"),
        "sync.destroy.pending": verb == "destroy",
        "param.copy.at_call": verb == "launch",
        "copy.dtoh.complete": verb == "copy" and outcome.blocks,
        "vis.host.before_launch": verb == "set",
        "vis.host.after_sync": verb == "print" and step.source and step.source.memory != "device",
    }
    yield from (rule for rule, applies in conditional.items() if applies)


def _rules(steps: Sequence[Step], history: History, meaning: Meaning) -> Iterator[str]:
    for step, outcome in zip(steps, history.outcomes):
        yield from _rules_of(step, outcome, meaning)
    # Two rules may each give the same order, and then only one of them is spare.
    spare: tuple[str, ...] = ()
    for rule in EDGE_RULES:
        if History(meaning, (*spare, rule)).replay(steps):
            spare += (rule,)
        else:
            yield rule
    records = [step.event for step in steps if step.event and step.verb in ("record", "destroy")]
    if len(set(records)) < len(records) and any(step.verb == "wait" for step in steps):
        yield "order.event.snapshot"


def case_of(steps: Sequence[Step], context: str) -> str:
    """The case has each spelling of the default stream under which every step is settled."""
    histories = {m: History(m).replay(steps) for m in dict.fromkeys(MEANINGS.values())}
    meaning, history = next((m, history) for m, history in histories.items() if history)
    answers = ["" if o.answer.isdigit() else o.answer for o in history.outcomes if o.answer]
    if not answers:
        return case_of([*steps, *[Step("release")] * bool(history.holds), *_LAST_RESORT], context)
    spellings = [
        spelling
        for spelling, each in MEANINGS.items()
        if (other := histories[each]) and other.outcomes == history.outcomes
    ]
    axes = [f"vary context in {context}"] * (context != "primary")
    if len(spellings) < len(MEANINGS):
        reason = "under the other spellings, the rules do not give this order"
        axes.append(f'only stream in {" ".join(spellings)} because "{reason}"')
    purpose = ", and ".join(text for answer, text in _PURPOSES.items() if answer in answers)
    if answers == ["idle"]:
        purpose = "every call succeeds, and a query after a wait reports no work"
    writer = _Writer(steps, history)
    rules = _rules(steps, history, meaning)
    return case_text(f"{purpose.capitalize()}.", rules, axes + writer.body, writer.checks)
