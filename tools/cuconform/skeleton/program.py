"""A whole skeleton: made from logs, held to a budget, and read back from its case."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from cuconform.fuzz.program import case_text, without_runs
from cuconform.record import Axes
from cuconform.skeleton import closing, costs, kernels, shortening
from cuconform.skeleton.case import Writer, nested
from cuconform.skeleton.reading import Reading
from cuconform.skeleton.rehearsal import Rehearsal, TooLong, rehearse
from cuconform.skeleton.steps import NAME, Item, Items, Loop, Step, each_step, length, parse
from cuconform.support.errors import CannotJudge

PURPOSE = "The driver keeps arguments, order and visibility along the calls of a real program."
EFFORT = 16_000  # steps, in all variants together. `export` takes 20,000
_RULES = ("launch.dims", "param.array.values", "vis.host.after_sync")
_LINGER = 12  # microseconds for each step of the effort
_STREAMS = ("null", "null-ptsz", "legacy", "per-thread-ptsz", "per-thread", "legacy-ptsz")
_FEW_KERNELS, _LONGEST_ENCORE, _EFFORT_FOR_COSTS = 8, 32, 2000
_NEVER_KEPT = (
    "its code, data and names, all but a few of its questions, and overlap between threads"
)
_LEGEND = (
    "marks[0], [1] and [2] name a launch with wrong arguments or shape, one that began too early,"
    " and one that found wrong data. marks[N] counts the runs of launch N, whose first value is -N."
)


def _holds_in(own: Rehearsal, stream: str) -> bool:
    return Rehearsal(own.items, stream, 4 * EFFORT, dict(own.carried)).promises_all_of(own)


def _vary(table: list[list[object]]) -> list[str]:
    lines = [" ".join(map(str, row)) for row in table]
    return nested(f"vary {lines[0]} in", lines[1:]) if table else []


@dataclass(frozen=True)
class Skeleton:
    items: Items
    stream: str  # the variant in which the default stream is the program's
    library: bool
    notes: tuple[str, ...] = ()
    effort: int = EFFORT
    closes: bool = True  # with the checks of closing.py
    parts: str = "calls costs"  # or one of them. costs.py writes the second
    called: tuple[str, ...] = ()  # the program's functions, whether or not a step calls them

    @cached_property
    def rehearsal(self) -> Rehearsal:
        return rehearse(self.items, self.stream, 2 * EFFORT, Counter())

    @cached_property
    def _costs(self) -> costs.Writer:
        return costs.Writer(self.rehearsal.items, self.stream, self.called, self.library)

    def _within_effort(self, calls: str) -> tuple[Writer, list[str]]:
        """The calls, and the lines that narrow their variants."""
        own = self.rehearsal
        # As long as a step, it takes to allocate 4 MiB or fill 8 KiB. Some settings cost a compile.
        pageable = sum(map(int, set(re.findall(r"\b(?:up|down)(\d+)", calls))))
        cost = own.count + (own.most_bytes >> 22) + (pageable >> 13) + 1500 * ("FuncSet" in calls)
        room = self.effort // (cost + 500)  # for variants
        writer = Writer(own, _LINGER * self.effort // min(room + 1, 24), library=self.library)
        streams, only = [self.stream], []
        if "cooperative 1" in calls or (room < 4 and writer.sizes):
            why = "cost" if room < 4 else "a cooperative launch takes no packed buffer"
            only.append(f'only args in params because "{why}"')
        room //= 4 if writer.sizes else 2
        others = [each for each in _STREAMS[: 6 if own.uses_default else 2] if each != self.stream]
        for other in others:
            if len(streams) < room and _holds_in(own, other):
                streams.append(other)
        if len(streams) <= len(others):
            why = "cost" if len(streams) >= room else "the program's order rests on it"
            only.append(f'only stream in {" ".join(streams)} because "{why}"')
        if room < 2 * len(streams):
            only.append('only lookup in getproc because "cost"')
        return writer, only

    def text(self) -> str:
        calls = "".join(step.text for step in each_step(self.rehearsal.items))
        writer, only = self._within_effort(calls)
        notes = (line for note in self.notes for line in textwrap.wrap(note, 92))
        ending = closing.checks(" ".join(self.called), library=self.library)
        last, prints, rules = ending if self.closes else ([], [], [])
        head = [*(f"# COM: {line}" for line in notes), *["vary load in library"] * self.library]
        if "clusterDim" in calls:  # a slice may have too few multiprocessors for one
            head.insert(0, "# UNSUPPORTED: mig")
        rules = [*_RULES, *self.rehearsal.order.rules, *rules]
        body, checks = [*only, *writer.body, *last], writer.transcript + prints
        sizes = zip(*((name, max(small, 0), real) for (real, small), name in writer.sizes.items()))
        table = [[size, *row] for size, row in zip(("size", "small", "real"), sizes)]
        if self.parts == "costs":
            return case_text(PURPOSE, costs.RULES, head + self._costs.body, self._costs.transcript)
        if self.parts == "calls":
            return case_text(PURPOSE, rules, [*head, *_vary(table), *body], checks)
        columns, *rows = table or [[], []]
        # Costs come first, so that no earlier variant moves a figure or uses up what leaks.
        table = [["part", *columns, "calls", "costs"], ["costs", *rows[0], 0, 1]]
        head += _vary([*table, *(["calls", *row, 1, 0] for row in rows)])
        body = [*head, "repeat $calls", *body, "end", "repeat $costs", *self._costs.body, "end"]
        text = case_text(PURPOSE, [*rules, *costs.RULES], body, checks)
        last = [f"# COSTS: {line}\n" for line in self._costs.transcript]
        return text.replace("# CHECK", "# CALLS") + "".join(last)

    def simpler(self, variant: Axes) -> Iterator[Skeleton]:
        def weight(items: Items) -> tuple[int, int]:
            return length(items), sum(len(step.text + step.thread) for step in each_step(items))

        items, runs = self.rehearsal.items, without_runs(self.called) if self.called else ()
        yield from [replace(self, closes=False)] * self.closes
        fewer = (replace(self, called=called) for called in runs)
        yield from (each for each in fewer if self.parts == "calls" or each._costs.transcript)
        for simpler in shortening.simpler(items) if self.parts == "calls" else ():
            candidate = replace(self, items=simpler)
            with suppress(TooLong):
                # Mending may have put back what was taken out.
                if weight(candidate.rehearsal.items) < weight(items):
                    yield candidate


def _alone(instantiation: Step, steps: list[Step]) -> list[Step]:
    """A new executable of that graph, with nothing but its launches and changes in these steps."""
    (old,) = re.findall(r"&(x\d+)", instantiation.text)
    new = f"{old}00000000{bool(steps):d}"
    launch = [parse(f"cuGraphLaunch({new}, default)"), parse("cuStreamSynchronize(default)")]
    made = [parse(f"cuGraphInstantiateWithFlags(&{new}, {instantiation.fields['hGraph']}, 0)")]
    for step in steps:
        if step.fields.get("hGraph") == old:
            made += map(replace, launch)
        elif step.fields.get("hGraphExec") == old and step.matches(".*Set"):
            made.append(step.changed(lambda _, term: new if term == old else term))
    changes = [at for at, step in enumerate(made[:_LONGEST_ENCORE]) if step.matches(".*Set")]
    return made[: max(changes, default=0) + 1] + launch


def _with_encore(steps: list[Step]) -> list[Step]:
    """Before the program tidies up, some work runs again, so that its latest state shows."""
    work = [at for at, step in enumerate(steps) if step.matches("cu(GraphLaunch|Launch|Memcpy)")]
    before = steps[: work[-1] + 1] if work else []
    gone = {name for step in before if "Destroy" in step.name for name in NAME.findall(step.text)}
    alive = [step for step in before if gone.isdisjoint(NAME.findall(step.text))]
    launches = (step for step in alive if step.matches("cuGraphLaunch|cuLaunchKernel"))
    latest = {step.fields.get("hGraph", step.stream): [replace(step)] for step in launches}
    again = list(latest.values())[-4:]
    if not any("AllocAsync" in step.name for step in before):  # such a graph has one executable
        for step in [each for each in alive if each.matches("cuGraphInstantiate")][-3:]:
            again += [_alone(step, []), *filter(lambda own: len(own) > 3, [_alone(step, before)])]
    encore = [step for each in again for step in (*each, parse("cuCtxSynchronize()"))]
    return [*before, parse("cuCtxSynchronize()"), *encore, *steps[len(before) :]]


def _set_as_kernels(steps: list[Step], changes: list[str]) -> list[Step]:
    """After a function's setting the runner compiles the module anew, which many kernels forbid."""
    if len({step.fields.get("kernelParams") for step in steps}) <= _FEW_KERNELS:
        return steps
    note = "settings of functions: attributes are set on kernels, and the rest left out"
    changes += [note] * any(step.matches("cuFuncSet") for step in steps)
    pattern = r"cuFuncSetAttribute\([a-z]+(\d+), (.*)\)"
    kernel = r"cuKernelSetAttribute(\2, k\1, device)"
    return [
        parse(re.sub(pattern, kernel, step.text), step.thread)
        if step.matches("cuFuncSet")
        else step
        for step in steps
        if not step.matches("cu(Func|Kernel)Set(?!Attribute)")
    ]


def from_logs(logs: Sequence[Path], effort: int = EFFORT) -> Skeleton:
    """Of the process that did most."""
    readings = sorted((r for r in map(Reading, logs) if r.steps), key=lambda r: len(r.steps))
    if not readings:
        raise CannotJudge("the program made no call that a skeleton could keep")
    reading = readings.pop()
    stream, changes = "null-ptsz" if reading.per_thread else "null", [_NEVER_KEPT, *reading.changes]
    changes += ["the calls of its other processes"] * bool(readings)
    steps = _set_as_kernels(reading.steps, changes) if reading.has_libraries else reading.steps
    for items, most, note in shortening.ever_shorter(_with_encore(steps), effort):
        with suppress(TooLong):
            if length(items) <= most:
                items = rehearse(items, stream, most, lost := reading.lost.copy()).items
                changes += [note] * bool(note)
                break
    calls = ", ".join(f"{name} ({count})" for name, count in sorted(lost.items()))
    if calls:
        changes.append(f"calls that failed, could fault a GPU, or need what only it has: {calls}")
    parts = "calls costs" if effort >= _EFFORT_FOR_COSTS else "calls"
    changes += ["its costs, for want of steps"] * (parts == "calls")
    notes = ("Not kept of the program:", *(f"- {each}" for each in changes), _LEGEND)
    called = tuple(sorted(reading.called))
    return Skeleton(items, stream, reading.has_libraries, notes, effort, True, parts, called)


def from_case(text: str, variant: Axes) -> Skeleton:
    """Reads back the steps of a case that `text()` wrote, as they are in this variant."""
    lines = [line.strip() for line in text.splitlines()]
    if f"# {PURPOSE}" not in lines:
        raise CannotJudge("it is not a skeleton that 'watch --case' wrote")
    heads = rf"vary (part )?size |(calls )?{variant.get('size')} "
    table = [line.removeprefix("vary").split() for line in lines if re.match(heads, line)]
    sizes = dict(zip(table[0], table[-1])) if table else {}
    blocks: list[tuple[int, str, list[Item]]] = [(1, "", [])]  # turns, thread and body
    for number, line in enumerate(takewhile("synchronize context".__ne__, lines), 1):
        (verb, _, rest), (_, thread, body) = line.partition(" "), blocks[-1]
        try:
            if re.match("cu|drain ", line) and not re.search(r"&(fn\d+|has|free),", line):
                call = re.sub(r"\$(\w+)", lambda name: sizes[name[1]], line)
                call = re.sub(r"\b(calls|down\d+)_\d+", r"\1", call)
                body.append(parse(call, thread, kernels.layout_of))
            elif verb in ("loop", "thread"):
                blocks.append((int(rest), thread, []) if verb == "loop" else (1, rest, []))
            elif verb == "end" and len(blocks) > 1:
                turns = blocks.pop()[0]
                blocks[-1][2].extend([Loop(turns, tuple(body))] if turns > 1 else body)
        except (ValueError, LookupError) as error:
            raise CannotJudge(f"line {number} is not as 'watch --case' wrote it") from error
    library, closes = "vary load in library" in lines, "stream apart non-blocking" in lines
    called = tuple(sorted(set(re.findall(r"\bcu[A-Z][a-zA-Z\d]+", text))))
    stream, part = variant.get("stream", "null"), variant.get("part", "calls")
    return Skeleton(tuple(blocks[0][2]), stream, library, (), EFFORT, closes, part, called)
