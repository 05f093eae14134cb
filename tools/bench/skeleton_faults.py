#!/usr/bin/env python3
"""How many of the faults that strike a program on the reference does its skeleton catch?

    PYTHONPATH=tools python3 tools/bench/skeleton_faults.py [--sample 60] -- COMMAND...

tests/support/programs.c has some programs. A fault is caught if the skeleton then fails or crashes.
A fault that only costs is also caught if `mutate` says so, which compares with a clean run.
Faults that CUDA's rules allow are left out.
"""

import argparse
import random
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

from cuconform.mutation.campaign import Plan, run_campaign
from cuconform.mutation.library import Fault, FaultLibrary, FaultSelection
from cuconform.mutation.trials import FIRST
from cuconform.options import RunOptions
from cuconform.profiles.model import names_of
from cuconform.progress import Listener
from cuconform.runner import drivers
from cuconform.skeleton.program import from_logs
from cuconform.suite import exit_code, run_suite
from cuconform.support import layout
from cuconform.support.errors import CannotJudge
from cuconform.support.scratch import scratch_folder
from cuconform.watching.watcher import WHOLE, Watcher


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", nargs="+")
    parser.add_argument("--sample", type=int, default=60, help="of the faults that strike")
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
        called = {""}.union(*map(names_of, watcher.profile("").functions))
        faults = [f for f in library.faults if f.effect != "legal" and f.function in called]
        caught: dict[Fault, bool] = {}
        for fault in random.Random(0).sample(faults, len(faults)):
            faulty = library.wrap(replace(sound, personality=fault.personality or None), fault.name)
            given = drivers.launch_for(faulty, scratch).users_environment()
            library.reset_strikes()
            with suppress(subprocess.TimeoutExpired):
                environment = given | {"LD_LIBRARY_PATH": str(folder)}
                subprocess.run(args.command, env=environment, capture_output=True, timeout=10)
            if library.counts().strikes:
                caught[fault] = False
                with suppress(CannotJudge):
                    caught[fault] = exit_code(run_suite(faulty)) == 1
            if len(caught) == args.sample:
                break
        alone, costly = sum(caught.values()), {f.name: f for f in caught if f.effect == "costly"}
        if costly:
            wanted = FaultSelection(library.faults, list(costly), None, 0)
            scores = run_campaign(library, wanted, sound, Plan(FIRST, None), Listener(), scratch)
            caught |= {costly[each.fault]: True for each in scores.faults if each.catches}
    print("missed:", *sorted(fault.name for fault in caught if not caught[fault]))
    print(f"of {len(caught)}, {alone} fail it and {sum(caught.values())} are caught (aim: 90%)")
    return sum(caught.values()) < 0.9 * len(caught)


if __name__ == "__main__":
    sys.exit(main())
