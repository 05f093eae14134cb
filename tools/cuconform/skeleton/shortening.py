"""Makes a long run of steps short: by loops, and by leaving out what brings nothing new."""

from __future__ import annotations

import heapq
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import ascii_lowercase, digits

from cuconform.fuzz.program import replaced, smaller, without_runs
from cuconform.skeleton.steps import (
    NAME,
    Arguments,
    Item,
    Items,
    Loop,
    Step,
    Term,
    each_step,
    edited,
)
from cuconform.support.errors import plural

_OFFSET = re.compile(r"\b[mh]\d+( \+ \d+)?")
_LONGEST_TURN, _MOST_TRIES = 4096, 48
_ROUTINE = re.compile("cu(Launch|Mem(cpy|set)|Graph(Launch|Exec.*SetParams)|.*Synchronize)|drain")
_UPKEEP = re.compile("cu(Event|Stream(Create|Destroy)|Mem(Alloc|HostAlloc|Free))")


def with_few_names(steps: list[Step]) -> list[Step]:
    """A name is given out again after its last use, so that the turns of a loop read alike."""
    last = {name: step for step in steps for name in NAME.findall(step.text)}
    free: dict[str, list[int]] = defaultdict(list)
    unused: dict[str, Iterator[int]] = defaultdict(itertools.count)
    new = {name: name for name in last if name[0] in "kf"}

    def rename(_: str, term: Term) -> Term:
        return NAME.sub(lambda found: new[found[0]], term) if isinstance(term, str) else term

    def renamed(step: Step) -> Step:
        names = [name for name in dict.fromkeys(NAME.findall(step.text)) if name[0] not in "kf"]
        for name in (name for name in names if name not in new):
            number = heapq.heappop(free[name[0]]) if free[name[0]] else next(unused[name[0]])
            new[name] = f"{name.rstrip(digits)}{number}"
        for name in names:
            # A graph may use memory long after the last call that names it.
            is_held = name[0] in "mh" and step.matches(".*(Memcpy|Memset|Node|Register)")
            is_held = is_held or (name[0] == "x" and "Launch" in step.name)  # each has its checks
            if last[name] is step and not is_held:
                heapq.heappush(free[name[0]], int(new[name].lstrip(ascii_lowercase)))
        return step.changed(rename)

    return [renamed(step) for step in steps]


def fold(steps: Sequence[Step]) -> Items:
    """Short turns first. Copies that differ only in their addresses count as the same."""
    numbers: dict[object, int] = {}

    def key(step: Step) -> int:
        is_copy = step.name.startswith(("cuMemcpy", "cuMemset"))
        text = _OFFSET.sub("", step.text) if is_copy else step.text
        return numbers.setdefault((step.thread, text), len(numbers))

    items: list[Item] = list(steps)
    keys = [key(step) for step in steps]
    for longest in (2**power for power in range(_LONGEST_TURN.bit_length())):
        again = [len(keys)] * len(keys)  # where each one's like is next
        latest: dict[int, int] = {}
        for at in reversed(range(len(keys))):
            again[at], latest[keys[at]] = latest.get(keys[at], len(keys)), at
        folded: list[tuple[Item, int]] = []
        at = 0
        while at < len(keys):
            size, turns = _repetition(keys, again, at, longest)
            if turns == 1:
                folded.append((items[at], keys[at]))
            else:
                number = numbers.setdefault((turns, *keys[at : at + size]), len(numbers))
                folded.append((Loop(turns, tuple(items[at : at + size])), number))
            at += size * turns
        items, keys = [item for item, _ in folded], [number for _, number in folded]
    return tuple(items)


def _repetition(keys: list[int], again: list[int], at: int, longest: int) -> tuple[int, int]:
    """The size of a turn that starts here, and how many there are."""
    second = at
    for _ in range(_MOST_TRIES):
        second = again[second]
        size, turns = second - at, 1
        if size > longest or second + size > len(keys):
            break
        if keys[second - 1] == keys[second + size - 1]:
            while keys[at:second] == keys[at + turns * size : second + turns * size]:
                turns += 1
            if turns > 1:
                return size, turns
    return 1, 1


def thinned(steps: Sequence[Step], times: int) -> list[Step]:
    """Keeps each kind of work so many times, and then each kind of thing that nothing uses."""
    seen: Counter[object] = Counter()

    def is_new(*kind: object) -> bool:
        seen[kind] += 1
        return seen[kind] <= times

    def kind_of(step: Step) -> tuple[object, ...]:
        attributes = re.findall(r"\bid \w+", step.text)
        names = (name for name in NAME.findall(step.text) if name[0] in "skx")
        return step.name, *names, *attributes

    kept = [step for step in steps if not _ROUTINE.match(step.name) or is_new(*kind_of(step))]
    users = defaultdict(list)
    for step in kept:
        for name in NAME.findall(step.text):
            users[name].append(step)
    idle: set[Step] = set()
    for name, own in users.items():
        is_idle = all(_UPKEEP.match(s.name) and (name[0] != "s" or "Stream" in s.name) for s in own)
        if name[0] in "semh" and is_idle and not is_new(*(step.name for step in own[:4])):
            idle.update(own)
    return [step for step in kept if step not in idle]


def ever_shorter(steps: list[Step], most: int) -> Iterator[tuple[Items, int, str]]:
    """Each with the most steps that it may have, and what it gives up."""
    items = fold(with_few_names(steps))
    yield items, most // 3, ""  # which leaves room for more variants
    for turns in (4100, 1030, 260, 110, 30, 10, 4, 2):
        note = f"the turns of each loop after the first {turns}"
        yield edited(items, lambda step: [step], turns), most // 3, note
    yield items, most, ""
    yield edited(items, lambda step: [step], turns), most, note
    for times in (64, 16, 4, 2, 1):
        note = f"work of a kind that it had done {plural(times, 'time')} already"
        yield fold(with_few_names(thinner := thinned(steps, times))), most, note
    while thinner:
        thinner = thinner[: len(thinner) * 3 // 4]
        yield fold(with_few_names(thinner)), most, f"{note}, and its end"


def simpler(items: Items) -> Iterator[Items]:
    """For shrinking, boldest first."""
    for name, count in Counter(step.name for step in each_step(items)).most_common():
        if count > 8:
            yield edited(items, lambda step: [step] * (step.name != name))  # noqa: B023
    yield from _with_less(items)
    yield edited(items, lambda step: [replace(step, thread="")])

    def plainest(_: str, term: Term) -> Term:
        if isinstance(term, Arguments):
            return Arguments("k0", ((8, 8),))
        return re.sub(r"^(k|fn)\d+$", r"\g<1>0", term)

    yield edited(items, lambda step: [step.changed(plainest)])


def _with_less(items: Items) -> Iterator[Items]:
    yield from without_runs(items)
    for index, item in enumerate(items):
        if isinstance(item, Loop):
            for turns in smaller(item.turns):
                loop = (Loop(turns, item.body),) if turns > 1 else item.body
                yield replaced(items, index, *loop)
            for body in filter(None, _with_less(item.body)):
                yield replaced(items, index, Loop(item.turns, body))
