#!/usr/bin/env python3
"""How many of the faults that strike a program on the reference does its skeleton catch?

    PYTHONPATH=tools python3 tools/bench/skeleton_faults.py [--sample 60] [--seed 0] -- COMMAND...

tests/support/programs.c has some programs. A fault is caught if the skeleton then fails or crashes.
Faults that CUDA's rules allow are left out.
"""

from __future__ import annotations

import argparse
import random
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

from cuconform.mutation.library import FaultLibrary
from cuconform.options import RunOptions
from cuconform.runner import drivers
from cuconform.skeleton.program import from_logs
from cuconform.suite import exit_code, run_suite
from cuconform.support import layout
from cuconform.support.errors import CannotJudge
from cuconform.support.scratch import scratch_folder
from cuconform.watching.watcher import WHOLE, Watcher


def _fails(options: RunOptions) -> bool:
    with suppress(CannotJudge):
        return exit_code(run_suite(options)) == 1
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", nargs="+")
    parser.add_argument("--sample", type=int, default=60, help="of the faults that strike")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with scratch_folder() as scratch:
        sound = RunOptions(driver="reference", paths=[scratch / "skeleton.test"], fail_fast=True)
        library = FaultLibrary(scratch)
        watcher = Watcher(layout.built("reference/libcuda.so.1"), scratch, WHOLE)
        given = drivers.launch_for(sound, scratch).users_environment()
        subprocess.run(args.command, env=watcher.environment(given), check=True)
        sound.paths[0].write_text(from_logs(watcher.logs()).text())
        if exit_code(run_suite(sound)):
            sys.exit("the skeleton does not pass without a fault")
        (folder := scratch / "faulty").mkdir()
        (folder / "libcuda.so.1").symlink_to(layout.built("faults/libcuda-faults.so"))
        called = watcher.profile("").functions
        symbols = {name.removesuffix("_ptsz").removesuffix("_ptds") for name in called}
        faults = [f for f in library.faults if f.effect != "legal" and f.function in {"", *symbols}]
        caught: list[bool] = []
        for fault in random.Random(args.seed).sample(faults, len(faults)):
            faulty = library.wrap(replace(sound, personality=fault.personality or None), fault.name)
            given = drivers.launch_for(faulty, scratch).users_environment()
            library.reset_strikes()
            with suppress(subprocess.TimeoutExpired):
                environment = given | {"LD_LIBRARY_PATH": str(folder)}
                subprocess.run(args.command, env=environment, capture_output=True, timeout=10)
            if library.counts().strikes:
                caught.append(_fails(faulty))
                print("caught" if caught[-1] else "MISSED", fault.name, flush=True)
            if len(caught) == args.sample:
                break
    print(f"{sum(caught)} of {len(caught)} caught; the target is 90%")
    return sum(caught) < 0.9 * len(caught)


if __name__ == "__main__":
    sys.exit(main())
