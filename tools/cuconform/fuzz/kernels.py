"""Searches for random kernels that the driver compiles wrongly."""

from __future__ import annotations

import itertools
import re
import time
from collections import Counter
from collections.abc import Container, Generator, Iterator, Sequence
from contextlib import closing, suppress

from cuconform.compiler import batch, generator
from cuconform.compiler import kernel as k
from cuconform.compiler.oracle import defined_results
from cuconform.compiler.simpler import cost, simpler
from cuconform.fuzz import kernel_case
from cuconform.fuzz.batches import Batches, Entry, Unjudged, failed
from cuconform.fuzz.kernel_case import Cause
from cuconform.fuzz.program import COMPUTED_ADDRESSES
from cuconform.fuzz.search import Search
from cuconform.fuzz.shrink import failures
from cuconform.record import CaseResult
from cuconform.support.dice import Dice
from cuconform.support.pool import CORES, in_parallel

TASK = 100  # kernels that a worker writes at a time
_AHEAD = 4 * CORES  # tasks; shrinking leaves most cores free to write them
_CANDIDATES = 40  # tried together while shrinking
# Nearly every kernel has these, so they tell nothing of a defect.
_EVERYWHERE = re.compile(r"(mov|add|setp|selp|cvt)(\.i\d+)+|branch|loop|call")
_FLOOD = 4  # findings that may share an instruction before it is tried less often


def _draft(seed: int, number: int) -> tuple[k.Block, Dice]:
    dice = Dice(f"{seed} kernels {number}")
    return generator.draft(dice), dice


def _computes_addresses(kernel: k.Block) -> bool:
    return any(
        isinstance(each, k.Access) and isinstance(each.place, str) for each in k.walk(kernel)
    )


def write_kernels(
    seed: int, numbers: range, known: Sequence[Cause], sm: int, avoided: Container[str] = ()
) -> list[Entry]:
    """Leaves out those that hold a known cause, and some that hold a part of many."""
    floods = Counter(name for cause in known for name in cause if not _EVERYWHERE.fullmatch(name))
    entries = []
    for number in numbers:
        draft, dice = _draft(seed, number)
        held, target = k.ingredients(draft), k.target_of(draft)
        wanted = dice.chance(_FLOOD / max([_FLOOD, *(floods[name] for name in held)]))
        if not wanted or target > sm or any(cause <= held for cause in known):
            continue
        if COMPUTED_ADDRESSES in avoided and _computes_addresses(draft):
            continue
        if found := generator.settled(draft):
            entries.append(Entry(f"k{number}", target, batch.of_kernel(f"k{number}", *found)))
    return entries


def _thread_in(complaint: str) -> int:
    found = re.match(r"thread (\d+)", complaint)
    return int(found[1]) if found else 0


class _Shrinker:
    """`kernel` is always one that came out wrong, so it can stop at any time."""

    def __init__(self, batches: Batches, kernel: k.Block, complaint: str) -> None:
        self._batches, self.kernel, self.complaint = batches, kernel, complaint
        self._tried = {kernel}
        self.finished = False

    def _untried(self) -> Iterator[tuple[k.Block, Entry]]:
        for candidate in simpler(self.kernel, _thread_in(self.complaint)):
            if candidate not in self._tried:
                self._tried.add(candidate)
                if results := defined_results(candidate):
                    name = f"s{len(self._tried)}"
                    text = batch.of_kernel(name, candidate, results)
                    yield candidate, Entry(name, k.target_of(candidate), text)

    def run(self, seconds: float) -> None:
        deadline, untried = time.monotonic() + seconds, self._untried()
        while some := list(itertools.islice(untried, _CANDIDATES)):
            wrong = self._batches.wrong([entry for _, entry in some])
            if failing := [(each, wrong[e.label]) for each, e in some if e.label in wrong]:
                self.kernel, self.complaint = min(failing, key=lambda pair: cost(pair[0]))
                self._tried -= {each for each, _ in failing}
                untried = self._untried()
            if time.monotonic() > deadline:
                return
        self.finished = True


def _as_case(search: Search, kernel: k.Block) -> tuple[str, CaseResult, str] | None:
    """The case that fails, its result, and what level 0 does."""
    for load in ("ptx", "cubin"):  # a batch goes through the linker, which may compile differently
        text = kernel_case.text_of(kernel, (load, "jit-0"))
        if (result := search.trial(text, {})) and failures(result):
            at_0 = next(s for axes, s in result.each_variant() if axes["load"] == "jit-0")
            verdicts = {"pass": "is right", "fail": "is wrong too"}
            return text, result, f"level 0 {verdicts.get(at_0, f'ends in: {at_0}')}"
    return None


def _follow_up(
    search: Search, batches: Batches, number: int, kernel: k.Block, complaint: str
) -> Cause:
    shrinker, case = _Shrinker(batches, kernel, complaint), None
    try:
        shrinker.run(search.shrink_seconds)
        case = _as_case(search, shrinker.kernel)
    finally:  # an interrupted run keeps what it has
        text, result, note = case or (
            kernel_case.text_of(shrinker.kernel),
            failed(shrinker.complaint),
            "it was wrong in a batch, and has not been seen to fail by itself",
        )
        notes = [f"kernel {number} of seed {search.plan.seed}", note]
        notes += ["shrinking was cut short"] * (not shrinker.finished)
        search.keep("kernels", text, result, "; ".join(notes))
    return k.ingredients(shrinker.kernel)


def run(search: Search, kind: str) -> Generator[None, None, None]:
    plan, tally = search.plan, search.tallies[kind]
    tally.rules.add("compiler.program")
    known, batches = kernel_case.causes_in(plan.avoid), Batches(search, tally)
    last = plan.programs or 1 << 62
    sm = search.session.gpu.sm
    tasks = (
        (plan.seed, range(first, min(first + TASK, last)), tuple(known), sm, search.avoided)
        for first in range(0, last, TASK)
    )
    with closing(in_parallel(write_kernels, tasks, _AHEAD)) as written, suppress(Unjudged):
        while frozenset() not in known and (parts := list(itertools.islice(written, CORES))):
            before, began = batches.checked, time.monotonic()
            wrong = batches.wrong([entry for part in parts for entry in part])
            tally.seconds += time.monotonic() - began
            tally.programs += batches.checked - before
            tally.variants += Counter(
                {"pass": batches.checked - before - len(wrong), "fail": len(wrong)}
            )
            for label, complaint in wrong.items():
                found = generator.settled(_draft(plan.seed, int(label[1:]))[0])
                assert found
                cause = next((each for each in known if each <= k.ingredients(found[0])), None)
                # Once time is up, only the first finding is still worth the wait.
                if cause is None and not (search.is_over() and search.found):
                    known.append(
                        cause := _follow_up(search, batches, int(label[1:]), found[0], complaint)
                    )
                why = "was not shrunk" if cause is None else f"has {kernel_case.named(cause)}"
                tally.causes["fail", f"a wrong kernel {why}"] += 1
            search.listener.counted(tally.programs)
            yield
