#!/usr/bin/env python3
"""How many injected argument and order faults does fuzzing find, with no shipped case in play?

    PYTHONPATH=tools python3 tools/bench/fuzz_faults.py [--seconds 60] [--keep DIR] [FAULT...]

A fault counts if it is found and shrunk within the time, and the shrunk case has 20 lines or fewer,
fails with the fault when run afresh, and passes on the reference without it.
"""

from __future__ import annotations

import argparse
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

from cuconform.fuzz import campaign
from cuconform.fuzz.program import SHORT_CASE
from cuconform.fuzz.search import Found, Listener, Plan
from cuconform.mutation.library import PICKED, Fault, FaultLibrary, FaultSelection
from cuconform.options import RunOptions
from cuconform.record import CaseResult
from cuconform.suite import exit_code, run_suite
from cuconform.support.scratch import scratch_folder

# A fault is one of argument or order if the rule that it breaks most directly starts like this.
AREAS = ("param.", "order.", "sync.", "entry.handle.", "copy.async.", "graph.launch.")
TARGET = 20
REFERENCE = RunOptions(driver="reference")


class Watch(Listener):
    def __init__(self) -> None:
        self.programs = 0
        self.first: Found | None = None

    def finished(self, result: CaseResult) -> None:
        self.programs += 1

    def found(self, found: Found) -> None:
        self.first = found


def search(library: FaultLibrary, fault: Fault, plan: Plan) -> tuple[bool, str]:
    faulty = library.wrap(replace(REFERENCE, personality=fault.personality or None), fault.name)
    watch, began = Watch(), time.monotonic()
    if campaign.run_campaign(faulty, plan, watch).incomplete:
        sys.exit("interrupted")
    seconds = time.monotonic() - began
    effort = f"{seconds:5.1f} s {watch.programs:5} programs"
    if not watch.first:
        return False, f"{effort}  missed"
    lines, paths = len(watch.first.text.splitlines()), [watch.first.path]
    flaws = {
        "too slow": seconds > plan.seconds,
        "too long": lines > SHORT_CASE,
        "does not fail again": exit_code(run_suite(replace(faulty, paths=paths))) != 1,
        "does not pass without the fault": exit_code(run_suite(replace(REFERENCE, paths=paths))),
    }
    found = [flaw for flaw, present in flaws.items() if present]
    return not found, f"{effort} {lines:3} lines  {', '.join(found) or paths[0].name}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("faults", nargs="*", metavar="FAULT", help="names or globs")
    parser.add_argument("--seconds", type=float, default=60, help="for each fault")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the shrunk cases here")
    args = parser.parse_args()
    with scratch_folder() as scratch:
        library = FaultLibrary(scratch, threading.Event())
        faults = FaultSelection(library.faults, args.faults or [PICKED], None, 0).faults()
        if not args.faults:
            faults = [
                f for f in faults if f.effect != "legal" and "".join(f.rules).startswith(AREAS)
            ]
        plan = Plan(args.seed, args.seconds, findings=args.keep or scratch, max_findings=1)
        caught = 0
        for fault in faults:
            counts, row = search(library, fault, plan)
            caught += counts
            print(f"{fault.name:<44} {row}", flush=True)
    print(f"{caught} of {len(faults)} faults found and shrunk to {SHORT_CASE} lines or fewer")
    return int(caught < min(TARGET, len(faults)))


if __name__ == "__main__":
    sys.exit(main())
