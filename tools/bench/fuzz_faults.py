#!/usr/bin/env python3
"""How many injected faults does fuzzing find on the reference, with no shipped case in play?

    PYTHONPATH=tools python3 tools/bench/fuzz_faults.py [--kind history] [--shrink] [FAULT...]

A fault counts if a program fails within the time, after the fault has struck. With --shrink, the
shrunk case must also have 20 lines or fewer, fail afresh, and pass without the fault. Without
FAULT, it takes the faults that break a rule of the kind's subject most directly.
"""

import argparse
from dataclasses import replace

from cuconform.fuzz import campaign, search
from cuconform.fuzz.program import SHORT_CASE
from cuconform.mutation.library import Fault, FaultLibrary, FaultSelection
from cuconform.options import RunOptions
from cuconform.suite import exit_code, run_suite
from cuconform.support.pool import in_parallel
from cuconform.support.scratch import scratch_folder

SUBJECTS = {
    "arguments": ("param.",),
    "order": ("order.", "sync.", "entry.handle.", "copy.async.", "graph.launch."),
    "history": ("history.", "context.stack", "graph.snapshot", "graph.exec.update"),
    "graphs": ("graph.",),
}
REFERENCE = RunOptions(driver="reference")


def look_for(args: argparse.Namespace, fault: Fault) -> tuple[bool, str]:
    search.SHRINK_SECONDS *= args.shrink
    with scratch_folder() as scratch:
        library, folder = FaultLibrary(scratch), scratch / "findings"
        faulty = library.wrap(replace(REFERENCE, personality=fault.personality or None), fault.name)
        plan = search.Plan(args.seed, args.seconds, None, (args.kind,), folder, max_findings=1)
        with campaign.running(faulty, plan, search.Listener()) as record:
            found, took = list(folder.glob("*.test")), record.summary.seconds
        flaws = {"missed": not found, "FALSE ALARM": found and not library.counts().strikes}
        if found and args.shrink:
            codes = [exit_code(run_suite(replace(o, paths=found))) for o in (faulty, REFERENCE)]
            flaws["too long"] = len(found[0].read_text().splitlines()) > SHORT_CASE
            flaws["does not fail with the fault alone"] = codes != [1, 0]
    programs = record.cases[0].observations[0].values[0].value
    verdict = ", ".join(flaw for flaw, present in flaws.items() if present)
    return not verdict, f"{fault.name:<60} {took:5.1f} s {programs:>5}  {verdict or 'found'}"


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
    for found, row in in_parallel(look_for, [(args, f) for f in faults], len(faults), args.jobs):
        caught += found
        print(row, flush=True)
    print(f"{caught} of {len(faults)} faults found")


if __name__ == "__main__":
    main()
