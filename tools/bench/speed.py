"""Times the suite, and prints ratios from one run.

    PYTHONPATH=tools python3 tools/bench/speed.py [--driver reference]

With a bundle, put its `lib` folder on PYTHONPATH. Times include start-up.
"""

from __future__ import annotations

import argparse
import os
import random
import shutil
import statistics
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
from cuconform.runner.process import DEFAULT_ENVIRONMENT
from cuconform.support import layout

ONE_CASE = "params/struct-padding.test"
SCALED_AREA = "graph"
TWO_CONTEXTS = """\
# Both contexts, and next to nothing in them.
# RUN: %run %s | %check %s
vary context in @contexts
module sync/nap.ptx
mapped woke u32[1]
launch nap(woke, u64 10000000)
synchronize context
print woke
# CHECK: woke = 1
"""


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
        command += ["--expect", "shipped"]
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


def peak_device_mb(driver: str, uuid: str, *arguments: str) -> int:
    """The most memory in use during a run, sampled every 20 ms."""
    command = ["nvidia-smi", f"--id={uuid}", "--query-gpu=memory.used", "--loop-ms=20"]
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen([*command, "--format=csv,noheader,nounits"], stdout=log) as process:
            try:
                run(driver, *arguments)
            finally:
                process.terminate()
        log.seek(0)
        return max(map(int, log.read().split()))


def device_memory(driver: str, uuid: str, arguments: list[str]) -> str:
    """From a run of its own, since sampling takes the driver's locks."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "contexts.test").write_text(TWO_CONTEXTS)
        contexts = peak_device_mb(driver, uuid, folder)
    suite = peak_device_mb(driver, uuid, *arguments)
    return f"{suite - contexts:7} MB beyond the {contexts} MB of two contexts"


def seconds_per_process(suite: record.Record, samples: int) -> float:
    """A runner for one variant, without lit or FileCheck, which flatters that way of working."""
    cases = [case for case in suite.cases if case.status == "pass" and case.programs]
    times = []
    for case in random.Random(0).choices(cases, [case.variants for case in cases], k=samples):
        program, row = divmod(case.verdicts.index("p"), len(case.matrix))
        axes = {**case.matrix[row], **case.programs[program]}
        command = [str(layout.runner()), str(layout.CASES / case.name)]
        command += ["--driver", suite.driver.path, "--ptx", str(layout.PTX)]
        command += [f"--only={axis}={value}" for axis, value in axes.items()]
        began = time.monotonic()
        environment = {
            "CUDA_CACHE_DISABLE": DEFAULT_ENVIRONMENT["CUDA_CACHE_DISABLE"],
            **os.environ,
        }
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        times.append(time.monotonic() - began)
    return statistics.mean(times)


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


def describe(timed: Timed) -> str:
    summary = timed.record.summary
    return f"{timed.seconds:7.2f} s  {summary.cases} cases, {summary.variants:,} variants"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--driver", default="system")
    parser.add_argument("--samples", type=int, default=8, help="variants to run a process each for")
    args = parser.parse_args()

    areas = sorted(path.name for path in layout.CASES.iterdir() if path.is_dir())
    without_toolkit = [f"--area={area}" for area in areas if area != "toolkit"]
    suite = run(args.driver, *without_toolkit)
    print(f"{suite.record.gpu.name}, {len(os.sched_getaffinity(0))} cores")
    print(f"suite without toolkit  {describe(suite)}; host memory {suite.host_mb:.0f} MB")
    if not suite.record.driver.reference and shutil.which("nvidia-smi"):
        used = device_memory(args.driver, suite.record.gpu.uuid, without_toolkit)
        print(f"device memory          {used}")
    each = seconds_per_process(suite.record, args.samples)
    apart = each * suite.record.summary.variants
    print(
        f"a process a variant    {apart:7.0f} s  at {each:.3f} s each: {apart / suite.seconds:.0f}x"
    )
    if shutil.which("nvcc", path=layout.tool_path()):
        print(f"toolkit                {describe(run(args.driver, '--area=toolkit'))}")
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
