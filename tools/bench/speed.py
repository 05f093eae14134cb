"""Times the suite, and prints ratios from one run.

    PYTHONPATH=tools python3 tools/bench/speed.py [--driver reference] [--beside OLD/bin/cuconform]

With --beside, it and another release run the whole suite by turns, and that is all.
With a bundle, put its `lib` folder on PYTHONPATH. Times include start-up.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cuconform import record
from cuconform.support import layout

ONE_CASE = "params/struct-padding.test"
SCALED_AREA = "graph"


class Timed(NamedTuple):
    seconds: float
    record: record.Record
    host_mb: float  # of the command and everything it started, at their peak together


def resident_mb(pid: int) -> float:
    """The memory of a process and its descendants. Pages that they share count for each."""
    pages, children = {}, defaultdict(list)
    for path in Path("/proc").glob("[0-9]*/stat"):  # not every kernel lists a process's children
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            pages[int(path.parent.name)] = int(fields[21])
            children[int(fields[1])].append(int(path.parent.name))
    family = [pid]
    for member in family:
        family += children[member]
    return sum(pages.get(member, 0) for member in family) * os.sysconf("SC_PAGESIZE") / 2**20


def run(driver: str, *arguments: str) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "record.json"
        command = [sys.executable, "-m", "cuconform", "run", "--driver", driver, "--out", str(out)]
        began, peak = time.monotonic(), 0.0
        with subprocess.Popen([*command, *arguments], stdout=subprocess.DEVNULL) as process:
            waiter = threading.Thread(target=process.wait)
            waiter.start()
            while waiter.is_alive():
                peak = max(peak, resident_mb(process.pid))
                waiter.join(0.1)
        if process.returncode:
            print(f"  (exit {process.returncode} from run {' '.join(arguments)})")
        return Timed(time.monotonic() - began, record.read(out), peak)


def copies_of_area(driver: str, copies: int) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        for copy in range(copies):
            shutil.copytree(layout.CASES / SCALED_AREA, Path(folder) / str(copy))
        return run(driver, folder)


def many_buffers(driver: str, count: int) -> Timed:
    lines = ["# Many buffers.", "# RUN: %run %s | %check %s", f"repeat {count} as i"]
    lines += ["device word$i u32 = 1", "end", "print word0", "# CHECK: word0 = 1"]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "buffers.test").write_text("\n".join(lines))
        return run(
            driver, folder, "--only=args=params", "--only=stream=null", "--only=lookup=dlsym"
        )


def by_turns(driver: str, other: str, turns: int) -> None:
    """With nothing else of ours running, since sampling the memory takes time."""
    commands = {"the other release": [other], "this one": [sys.executable, "-m", "cuconform"]}
    for name, command in [*commands.items()] * turns:
        began, words = time.monotonic(), ["run", "--driver", driver, "--expect", "shipped"]
        code = subprocess.run(command + words, stdout=subprocess.DEVNULL).returncode
        print(f"{name:<22} {time.monotonic() - began:7.2f} s  exit {code}")


def describe(timed: Timed) -> str:
    summary = timed.record.summary
    return f"{timed.seconds:7.2f} s  {summary.cases} cases, {summary.variants:,} variants"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--driver", default="system")
    parser.add_argument("--beside", metavar="COMMAND", help="another release's")
    parser.add_argument("--turns", type=int, default=2)
    args = parser.parse_args()
    if args.beside:
        by_turns(args.driver, args.beside, args.turns)
        return
    suite = run(args.driver)
    print(f"{suite.record.gpu.name}, {len(os.sched_getaffinity(0))} cores")
    print(f"the suite              {describe(suite)}; host memory {suite.host_mb:.0f} MB")
    print(f"--quick                {describe(run(args.driver, '--quick'))}")
    print(f"--thin                 {describe(run(args.driver, '--thin'))}")
    print(f"one case               {describe(run(args.driver, ONE_CASE))}")
    for count in (10_000, 100_000):
        print(f"{count:7,} buffers        {describe(many_buffers(args.driver, count))}")
    once, tenfold = copies_of_area(args.driver, 1), copies_of_area(args.driver, 10)
    print(f"{SCALED_AREA} once             {describe(once)}")
    print(
        f"{SCALED_AREA} ten times        {describe(tenfold)}: {tenfold.seconds / once.seconds:.1f}x"
    )


if __name__ == "__main__":
    main()
