#!/usr/bin/env python3
"""Does the list of failures by cause lead to the fault?

    PYTHONPATH=tools python3 tools/bench/causes.py [--singles 150] [--threes 40] [--jobs 1]

It draws seeded faults from the library and runs the suite on the reference with one, or with three
at once, and with at most 32 variants of a case. A case that calls none of a fault's functions keeps
its result from a run without faults. Faults that fail no case are left out. An item names a fault
if it names one of the functions that the fault is in, or axis values that every variant has which
fails under that fault alone.
"""

from __future__ import annotations

import argparse
import random
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from cuconform import suite
from cuconform.cases import ranking, selection
from cuconform.cases.loader import Chosen, Loader, require_cases
from cuconform.diagnosis import leads
from cuconform.judging.session import Session
from cuconform.mutation.library import PICKED, Fault, FaultLibrary
from cuconform.options import RunOptions
from cuconform.record import FAILING, CaseResult, Record, function_of
from cuconform.support import layout
from cuconform.support.errors import Stopped
from cuconform.support.pool import in_parallel
from cuconform.support.scratch import scratch_folder

TARGET = 0.9
MOST_VARIANTS = 32  # of each case
SETTING = "CUCONFORM_FAULT"
Results = dict[str, CaseResult]
Runs = dict[tuple[Fault, ...], Results]  # by the faults that were in them


def stacked(faults: Sequence[Fault], scratch: Path) -> RunOptions:
    """The library holds one fault, so copies that read other variables wrap each other."""
    library = layout.built("faults/libcuda-faults.so").read_bytes()
    driver, environment = str(layout.reference()), {}
    for number, fault in enumerate(faults):
        setting = f"{SETTING[:-1]}{number}"
        environment.update({setting: fault.name, f"{setting}_DRIVER": driver})
        (copy := scratch / f"faults{number}.so").write_bytes(
            library.replace(SETTING.encode(), setting.encode())
        )
        driver = str(copy)
    return RunOptions(driver=driver, environment=environment)


class Bench:
    def __init__(self, scratch: Path, limit: float) -> None:
        self.limit, self.clean = limit, Results()
        self.faults = FaultLibrary(scratch).faults
        self._loader = Loader(scratch)
        cases = self._loader.load_all(require_cases([]))
        plain = selection.choose([case for case in cases if case.directives.stock], RunOptions())
        self.chosen = [
            Chosen(case, sorted(ranking.spread(variants, 0)[:MOST_VARIANTS]))
            for case, variants in plain
        ]

    def affected(self, fault: Fault) -> set[str]:
        calls = fault.calls if all(name.startswith("cu") for name in fault.calls) else None
        calls = {fault.function} if fault.function and not calls else calls
        clean = self.clean.values()
        return {c.name for c in clean if not calls or not calls.isdisjoint(c.passing_calls)}

    def run(self, faults: Sequence[Fault], names: set[str]) -> Results | None:
        """None if it takes too long."""
        timer = threading.Timer(self.limit if faults else 3600, (stop := threading.Event()).set)
        with scratch_folder() as scratch, ExitStack() as stack, suppress(Stopped):
            session = stack.enter_context(closing(Session(stacked(faults, scratch), scratch, stop)))
            timer.start()
            stack.callback(timer.cancel)
            session.identify()
            chosen = [each for each in self.chosen if each.case.name in names]
            return {each.case.name: session.judge(*each) for each in chosen}
        return None

    def each(self, draws: list[tuple[Fault, ...]], deadline: float, jobs: int) -> Runs:
        """Those that started before the deadline, and ended in time."""

        def one(*faults: Fault) -> Results | None:
            names = set().union(*map(self.affected, faults))
            return self.run(faults, names) if time.monotonic() < deadline else None

        results = in_parallel(one, draws, len(draws), jobs, threading.Event())
        return {faults: found for faults, found in zip(draws, results) if found is not None}

    def record(self, changed: Results) -> Record:
        options = RunOptions(driver="reference")
        results = list({**self.clean, **changed}.values())
        with (
            scratch_folder() as scratch,
            closing(Session(options, scratch, threading.Event())) as idle,
        ):
            return suite.record_of(idle, self._loader, options, results, 0)


def names(item: leads.Item, fault: Fault, alone: Results) -> bool:
    functions = {fault.function} if fault.function else fault.calls
    words = item.title.replace(",", " ").split()
    if not functions.isdisjoint(map(function_of, [*item.functions, *words])):
        return True
    when = item.when or "".join(item.title.partition("when ")[1:])
    clause = [part.partition("=") for part in when.removeprefix("when ").split(" and ") if part]
    failing = [a for case in alone.values() for a, seen in case.each_variant() if seen in FAILING]
    return any(all(a.get(axis) in v.split("|") for a in failing) for axis, _, v in clause)


def report(bench: Bench, runs: Runs, verbose: bool) -> bool:
    marks: dict[str, list[bool]] = defaultdict(list)
    for faults, results in runs.items():
        items = leads.items(bench.record(results))
        kind = "in threes" if faults[1:] else f"singly, {faults[0].group}"
        first = bool(items) and any(names(items[0], f, runs[f,]) for f in faults)
        marks[f"{kind}: the first item names a fault"].append(first)
        marks[f"{kind}: as many items as faults"].append(len(items) == len(faults))
        for fault in faults if faults[1:] else []:
            found = any(names(item, fault, runs[fault,]) for item in items)
            marks[f"{kind}: a fault is named by some item"].append(found)
        if verbose and not (first and len(items) == len(faults)):
            print("split " if first else "missed", *(fault.name for fault in faults))
            for item in items[:4]:
                print(f"  {len(item.cases):4}", item.title, *item.functions, item.when, item.rule)
    for what, hits in sorted(marks.items()):
        print(f"{what:<55} {sum(hits):4} of {len(hits):4} {sum(hits) / len(hits):5.0%}")
    firsts = [hit for what, hits in marks.items() if "first" in what for hit in hits]
    return bool(firsts) and sum(firsts) >= TARGET * len(firsts)


def measure(bench: Bench, args: argparse.Namespace) -> Runs:
    dice, began = random.Random(args.seed), time.monotonic()
    every = [each.case.name for each in bench.chosen]
    shares = [((), set(every[n::32])) for n in range(32)]
    for part in filter(None, in_parallel(bench.run, shares, 32, args.jobs, threading.Event())):
        passed = (each for each in part.values() if each.status == "pass")
        bench.clean.update((r.name, r) for r in passed if r.seconds <= args.slowest)
    # A legal fault fails nothing, and weak memory needs another personality.
    usable = [f for f in bench.faults if f.effect != "legal" and not f.personality]
    usable = [fault for fault in usable if bench.affected(fault)]
    drawn = dice.sample(usable, min(args.singles, len(usable)))
    ran = bench.each([(fault,) for fault in drawn], began + args.seconds * 0.6, args.jobs)
    singles = [fault for (fault,), r in ran.items() if any(case.failed for case in r.values())]
    trios = [tuple(dice.sample(singles, 3)) for _ in range(args.threes * (len(singles) > 2))]
    threes = bench.each(trios, began + args.seconds, args.jobs)
    picked = sum(fault.group == PICKED for fault in singles)
    print(f"{len(drawn)} faults drawn, {len(ran)} ran in time, {len(singles)} failed a case")
    print(f"{picked} of those are picked; {len(threes)} of {len(trios)} threes ran in time")
    return {(fault,): ran[fault,] for fault in singles} | threes


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("--singles", type=int, default=150)
    parser.add_argument("--threes", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--limit", type=float, default=120, help="seconds for one run")
    parser.add_argument("--slowest", type=float, default=0.5, help="seconds for a case that stays")
    parser.add_argument("--seconds", type=float, default=1e6, help="start no run after these")
    parser.add_argument("-v", "--verbose", action="store_true", help="show what went wrong")
    args = parser.parse_args()
    with scratch_folder() as folder:
        bench = Bench(folder, args.limit)
        return 0 if report(bench, measure(bench, args), args.verbose) else 1


if __name__ == "__main__":
    raise SystemExit(main())
