#!/usr/bin/env python3
"""How many injected faults does fuzzing find on the reference, with no shipped case in play?

    PYTHONPATH=tools python3 tools/bench/fuzz_faults.py [--kind history] [--shrink] [FAULT...]

A fault counts if a program fails within the time, after the fault has struck. With --shrink, the
shrunk case must also have 20 lines or fewer, fail afresh, and pass without the fault. Without
FAULT, it takes the faults that break a rule of the kind's subject most directly.
"""

from __future__ import annotations

import argparse
import time
from contextlib import suppress
from dataclasses import replace

from cuconform.fuzz import campaign
from cuconform.fuzz.program import SHORT_CASE
from cuconform.fuzz.search import Found, Listener, Plan
from cuconform.mutation.library import Fault, FaultLibrary, FaultSelection
from cuconform.options import RunOptions
from cuconform.record import CaseResult
from cuconform.suite import exit_code, run_suite
from cuconform.support.pool import in_parallel
from cuconform.support.scratch import scratch_folder

SUBJECTS = {
    "arguments": ("param.",),
    "order": ("order.", "sync.", "entry.handle.", "copy.async.", "graph.launch."),
    "history": ("history.", "context.stack", "graph.snapshot", "graph.exec.update"),
}
REFERENCE = RunOptions(driver="reference")


class Caught(Exception):
    pass


class Watch(Listener):
    def __init__(self, shrink: bool) -> None:
        self.shrink, self.programs, self.failed = shrink, 0, False
        self.shrunk: Found | None = None

    def finished(self, result: CaseResult) -> None:
        self.programs += 1
        self.failed |= result.failed
        if self.failed and not self.shrink:
            raise Caught

    def found(self, found: Found) -> None:
        self.shrunk = found


def search(args: argparse.Namespace, fault: Fault) -> tuple[bool, str]:
    with scratch_folder() as scratch:
        library = FaultLibrary(scratch)
        faulty = library.wrap(replace(REFERENCE, personality=fault.personality or None), fault.name)
        plan = Plan(args.seed, args.seconds, kinds=(args.kind,), findings=scratch, max_findings=1)
        watch, began = Watch(args.shrink), time.monotonic()
        with suppress(Caught):
            campaign.run_campaign(faulty, plan, watch)
        took = time.monotonic() - began
        flaws = {
            "missed": not (watch.shrunk if args.shrink else watch.failed),
            "FALSE ALARM": watch.failed and not library.counts().strikes,
            "too late": watch.failed and took > args.seconds,
        }
        if shrunk := watch.shrunk:
            codes = [
                exit_code(run_suite(replace(o, paths=[shrunk.path]))) for o in (faulty, REFERENCE)
            ]
            flaws["too long"] = len(shrunk.text.splitlines()) > SHORT_CASE
            flaws["does not fail with the fault alone"] = codes != [1, 0]
    verdict = ", ".join(flaw for flaw, present in flaws.items() if present)
    return not verdict, f"{fault.name:<60} {took:5.1f} s {watch.programs:5}  {verdict or 'found'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", metavar="FAULT", help="names or globs")
    parser.add_argument("--kind", choices=campaign.KINDS, default="history")
    parser.add_argument("--shrink", action="store_true")
    parser.add_argument("--seconds", type=float, default=60, help="for each fault")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="faults to search at once")
    args = parser.parse_args()
    with scratch_folder() as scratch:
        every = FaultLibrary(scratch).faults
    faults = FaultSelection(every, args.faults, None, 0).faults()
    if not args.faults:
        subject = SUBJECTS.get(args.kind, ())
        faults = [f for f in faults if f.effect != "legal" and "".join(f.rules).startswith(subject)]
    caught = 0
    for found, row in in_parallel(search, [(args, f) for f in faults], len(faults), args.jobs):
        caught += found
        print(row, flush=True)
    print(f"{caught} of {len(faults)} faults found")


if __name__ == "__main__":
    main()
