#!/usr/bin/env python3
"""What does `watch` cost a program that does nothing but launch? Needs a GPU, cc and PyTorch.

    PYTHONPATH=tools python3 tools/bench/watch.py [PROCESSES]

The best round counts. It exits with 1 if watching costs 5%, or if memory grows by 1 MiB.
"""

from __future__ import annotations

import sys
from pathlib import Path
from subprocess import PIPE, Popen, check_call, check_output

from cuconform.support.scratch import scratch_folder
from cuconform.watching.watcher import system_driver

# Importing takes longest, so each line of input asks for a fork that measures.
PYTORCH = """
import os, sys, timeit, torch
for _ in sys.stdin:
    if not os.fork():
        x = torch.zeros(1, device="cuda")
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        rounds = timeit.repeat(lambda: x.add_(1), torch.cuda.synchronize, number=500, repeat=60)
        os._exit(not os.write(1, b"%.0f\\n" % (min(rounds) / 500 * 1e9)))
    assert os.wait()[1] == 0
"""


def measure(process: Popen[bytes]) -> float:
    assert process.stdin and process.stdout
    process.stdin.write(b"\n")
    return float(process.stdout.readline())


def main(processes: int = 6) -> bool:
    with scratch_folder() as scratch:
        loop, source = scratch / "launches", Path(__file__).with_name("launches.c")
        check_call(["cc", "-O2", source, system_driver(), "-ldl", "-o", loop])
        watch = [sys.executable, "-m", "cuconform", "watch", "--out", f"{loop}.json", "--"]
        torch = [sys.executable, "-c", PYTORCH]
        pair = [Popen(each + torch, 0, stdin=PIPE, stdout=PIPE) for each in ([], watch)]
        turns = [list(map(measure, pair)) for _ in range(processes)]
        for process in pair:
            process.communicate()
        *in_c, growth = map(float, check_output([*watch, loop]).split())
    times = {"a loop in C": in_c, "x.add_(1) in PyTorch": list(map(min, zip(*turns)))}
    for name, (plain, watched) in times.items():
        print(f"{name}: {plain:.0f} ns, and {watched:.0f} ns watched ({watched / plain - 1:+.1%})")
    print(f"two million launches added {growth:.0f} KiB; PyTorch's pairs took {turns}")
    return growth >= 1024 or any(watched >= 1.05 * plain for plain, watched in times.values())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
