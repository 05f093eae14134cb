#!/usr/bin/env python3
"""How many injected faults do generated histories find, with no shipped case in play?

    PYTHONPATH=tools python3 tools/bench/history_faults.py [--seconds 60] [--jobs 1] [FAULT...]

A fault counts if a history fails within the time on the reference, after the fault has struck.
Nothing is shrunk. Without FAULT, it takes those of harness/faults/history.
"""

from __future__ import annotations

import argparse
import sys
import threading
import time

from cuconform.fuzz import campaign
from cuconform.fuzz.search import Listener, Plan
from cuconform.mutation.library import Fault, FaultLibrary, FaultSelection
from cuconform.options import RunOptions
from cuconform.record import CaseResult
from cuconform.support.pool import in_parallel
from cuconform.support.scratch import scratch_folder

TARGET = 0.9
KINDS = """
    code-by-*:* code-shared:* name-by-*:* stale-answer:* arguments-b*:* shape-by-*:* upload-by-*:*
    repeat-dropped:* neighbours-merged:* wraps-at-*:* value-copied-once:* *-offset-lost:*
    interior-unknown:* idle-across-*:* flags-inherited:* shallow-stack:* shared-by-threads:*
    reaches-*:* lasts-one-launch:* works-once:*
""".split()  # noqa: SIM905


class Caught(Exception):
    pass


class Watch(Listener):
    programs = 0

    def finished(self, result: CaseResult) -> None:
        self.programs += 1
        if result.failed:
            raise Caught


def search(seed: int, seconds: float, fault: Fault) -> tuple[bool, str]:
    with scratch_folder() as scratch:
        library = FaultLibrary(scratch, threading.Event())
        options = RunOptions(driver="reference", personality=fault.personality or None)
        plan = Plan(seed, seconds, kinds=("history",), findings=scratch)
        watch, began, verdict = Watch(), time.monotonic(), "missed"
        try:
            campaign.run_campaign(library.wrap(options, fault.name), plan, watch)
        except Caught:
            verdict = "found" if library.counts().strikes else "FALSE ALARM"
        took = time.monotonic() - began
    verdict = "too late" if verdict == "found" and took > seconds else verdict
    return verdict == "found", f"{fault.name:<60} {took:5.1f} s {watch.programs:4}  {verdict}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("faults", nargs="*", metavar="FAULT", help="names or globs")
    parser.add_argument("--seconds", type=float, default=60, help="for each fault")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="faults to search at once")
    args = parser.parse_args()
    with scratch_folder() as scratch:
        every = FaultLibrary(scratch, threading.Event()).faults
    faults = FaultSelection(every, args.faults or KINDS, None, 0).faults()
    caught = 0
    tasks = [(args.seed, args.seconds, fault) for fault in faults]
    for found, row in in_parallel(search, tasks, len(tasks), args.jobs):
        caught += found
        print(row, flush=True)
    print(f"{caught} of {len(faults)} faults found")
    return int(caught < TARGET * len(faults))


if __name__ == "__main__":
    sys.exit(main())
