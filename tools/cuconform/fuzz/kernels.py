"""Searches for random kernels that the driver compiles wrongly."""

from __future__ import annotations

import itertools
import re
import time
from collections import Counter
from collections.abc import Container, Generator, Iterator
from contextlib import closing, suppress

from cuconform.compiler import batch, cures, generator
from cuconform.compiler import kernel as k
from cuconform.compiler.cures import Cure
from cuconform.compiler.forms import Results
from cuconform.compiler.liveness import pruned
from cuconform.compiler.oracle import defined_results
from cuconform.compiler.simpler import cost, simpler
from cuconform.fuzz import kernel_case
from cuconform.fuzz.batches import Batches, Entry, Unjudged, failed
from cuconform.fuzz.program import COMPUTED_ADDRESSES
from cuconform.fuzz.search import Search
from cuconform.fuzz.shrink import failures
from cuconform.record import CaseResult
from cuconform.support import layout
from cuconform.support.dice import Dice
from cuconform.support.errors import plural

TASK = 100  # kernels that a worker writes at a time
_CANDIDATES = 40  # tried together while shrinking
_SHIPPED = "compiler/found"
_REPEATS = "repeats"  # a folder among the findings, for other guises of their defects
Defects = dict[str, list[Cure]]  # by the name of a case


def all_cures(defects: Defects) -> list[Cure]:
    return list(dict.fromkeys(itertools.chain(*defects.values())))


def _draft(seed: int, number: int) -> k.Block:
    first, *rest = generator.draft(Dice(f"{seed} kernels {number}"))
    return (first, *pruned(tuple(rest)))  # the first says how many threads there are


def _entries(name: str, kernel: k.Block, results: list[Results], known: list[Cure]) -> list[Entry]:
    """The kernel with these cures, unless one leaves it out."""
    if not (treated := cures.cured(kernel, known)):
        return []
    return [Entry(name, k.target_of(kernel), batch.of_kernel(name, treated, results))]


def write_kernels(
    numbers: range, seed: int, known: list[Cure], sm: int, avoided: Container[str] = ()
) -> list[Entry]:
    entries = []
    for number in numbers:
        draft = _draft(seed, number)
        places = (each.place for each in k.walk(draft) if isinstance(each, k.Access))
        risky = COMPUTED_ADDRESSES in avoided and any(isinstance(place, str) for place in places)
        if not risky and k.target_of(draft) <= sm and (found := generator.settled(draft)):
            entries += _entries(f"k{number}", *found, known)
    return entries


class _Shrinker:
    """`kernel` is always one that came out wrong, so it can stop at any time.

    Each candidate has the known cures, or shrinking could stray to a known defect.
    """

    def __init__(
        self, batches: Batches, known: list[Cure], kernel: k.Block, complaint: str
    ) -> None:
        self._batches, self._known = batches, known
        self.kernel, self.complaint = kernel, complaint
        self._tried = {kernel}
        self.finished = False

    def _untried(self) -> Iterator[tuple[k.Block, Entry]]:
        thread = re.match(r"thread (\d+)", self.complaint)
        for candidate in simpler(self.kernel, int(thread[1]) if thread else 0):
            if candidate not in self._tried:
                self._tried.add(candidate)
                if results := defined_results(candidate):
                    for entry in _entries(f"s{len(self._tried)}", candidate, results, self._known):
                        yield candidate, entry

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

    def is_cured_by(self, cure: Cure) -> bool:
        results, known = defined_results(self.kernel) or [], [*self._known, cure]
        return not self._batches.wrong(_entries("k", self.kernel, results, known))


def _follow_up(search: Search, shrinker: _Shrinker, defects: Defects, label: str) -> str:
    """Adds the kernel's cures to the defects, and says what became of it."""

    def text(load: str) -> str:
        treated = cures.cured(shrinker.kernel, all_cures(defects)) or ()
        return kernel_case.text_of(treated, k.ingredients(shrinker.kernel), working, load)

    working: list[Cure] = []
    case, earlier = None, ""
    try:
        shrinker.run(search.shrink_seconds)
        working = cures.all_that_work(shrinker.kernel, shrinker.is_cured_by)
        earlier = cures.repeated(working, defects)
        # A batch goes through the linker, which may compile differently.
        case = _failing(search, text("ptx")) or _failing(search, text("cubin"))
    finally:  # an interrupted run keeps what it has
        written, result, note = case or (
            text("ptx"),
            failed(shrinker.complaint),
            "it was wrong in a batch, and has not been seen to fail by itself",
        )
        notes = [f"kernel {label[1:]} of seed {search.plan.seed}", note]
        notes += ["shrinking was cut short"] * (not shrinker.finished)
        if earlier:
            (search.plan.findings / _REPEATS).mkdir(parents=True, exist_ok=True)
            path = search.save(f"{_REPEATS}/kernels", written)
        else:
            search.keep("kernels", written, result, "; ".join(notes))
            path = search.found[written].path
    defects[path.name] = working
    return f"has the cures of {earlier}: {path}" if earlier else f"is right with {working[0]}"


def _failing(search: Search, text: str) -> tuple[str, CaseResult, str] | None:
    """The case, its result, and what level 0 does."""
    if not ((result := search.trial(text, {})) and failures(result)):
        return None
    at_0 = next(status for axes, status in result.each_variant() if axes["load"] == "jit-0")
    verdicts = {"pass": "is right", "fail": "is wrong too"}
    return text, result, f"level 0 {verdicts.get(at_0, f'ends in: {at_0}')}"


def accepted_cures(search: Search) -> Defects:
    """Those of the shipped miscompiles that a run would accept of this compiler."""
    every = sorted((layout.CASES / _SHIPPED).glob("*.test"))
    if shipped := [path for path in every if search.is_known(f"{_SHIPPED}/{path.name}")]:
        count = plural(len(shipped), "known miscompile")
        search.listener.note(f"kernels steer round {count}; --expect none looks for those too")
    return {f"{_SHIPPED}/{name}": each for name, each in kernel_case.cures_in(shipped).items()}


def _explain(search: Search, batches: Batches, defects: Defects, wrong: dict[str, str]) -> None:
    """A wrong kernel that the known cures put right passes, as if it had been written with them."""

    def still_wrong(known: list[Cure]) -> dict[str, str]:
        return batches.wrong([e for n, each in found.items() for e in _entries(n, *each, known)])

    drafts = {label: _draft(search.plan.seed, int(label[1:])) for label in wrong}
    found = {label: each for label in wrong if (each := generator.settled(drafts[label]))}
    tally = search.tallies["kernels"]
    while True:
        left = still_wrong(known := all_cures(defects))
        if not (left or tally.causes):  # one that is now right as it was written is wrong by chance
            again = still_wrong(steering(defects)) if known else {}
            left = {label: said for label, said in wrong.items() if label not in again}
        if not left or (tally.causes and search.is_over()):
            break
        label = next(iter(left))
        shrinker = _Shrinker(batches, known, found.pop(label)[0], left[label])
        tally.causes["fail", f"a wrong kernel {_follow_up(search, shrinker, defects, label)}"] += 1
    tally.causes += Counter({("fail", "a wrong kernel was not shrunk"): len(left)})
    tally.variants += Counter({"pass": len(found) - len(left), "fail": len(left) - len(found)})


def steering(defects: Defects) -> list[Cure]:
    """The shipped defects seldom show, and kernels with their cures take a third longer."""
    own = all_cures({name: each for name, each in defects.items() if _SHIPPED not in name})
    return [cure for cure in all_cures(defects) if cure in own or cure.how == cures.WITHOUT]


def run(search: Search, kind: str) -> Generator[None, None, None]:
    plan, tally, sm = search.plan, search.tallies[kind], search.session.gpu.sm
    tally.rules.add("compiler.program")
    defects = {**kernel_case.cures_in(plan.avoid), **accepted_cures(search)}
    batches = Batches(search, tally)
    rounds = batches.rounds(
        write_kernels, TASK, lambda: (plan.seed, steering(defects), sm, search.avoided)
    )
    with closing(rounds), suppress(Unjudged):
        for wrong in rounds:
            _explain(search, batches, defects, wrong)
            yield
            if [cures.leaving_out(())] in defects.values():
                return
