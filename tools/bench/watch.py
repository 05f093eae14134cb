#!/usr/bin/env python3
"""What does `watch` cost a program that does nothing but launch? Needs a GPU, cc and PyTorch.

    PYTHONPATH=tools python3 tools/bench/watch.py [PROCESSES]

The best round counts. It exits with 1 if watching costs 5%, or if memory grows by 1 MiB.
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from cuconform.support.scratch import scratch_folder
from cuconform.watching.watcher import system_driver

PYTORCH = """
import os, timeit, torch
x = torch.zeros(1, device="cuda")
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
rounds = timeit.repeat(lambda: x.add_(1), torch.cuda.synchronize, number=500, repeat=150)
print(min(rounds) / 500 * 1e9)
"""


def measure(command: list[str]) -> list[float]:
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


def main(processes: int = 3) -> bool:
    with scratch_folder() as scratch:
        loop, source = scratch / "launches", Path(__file__).with_name("launches.c")
        subprocess.run(["cc", "-O2", source, system_driver(), "-ldl", "-o", loop], check=True)
        watch = [sys.executable, "-m", "cuconform", "watch", "--out", f"{loop}.json", "--"]
        *in_c, growth = measure([*watch, str(loop)])
        torch = [sys.executable, "-c", PYTORCH]
        turns = [measure(torch) + measure(watch + torch) for _ in range(processes)]
    times = {"a loop in C": in_c, "x.add_(1) in PyTorch": list(map(min, zip(*turns)))}
    for name, (plain, watched) in times.items():
        print(f"{name}: {plain:.0f} ns, and {watched:.0f} ns watched ({watched / plain - 1:+.1%})")
    print("PyTorch's processes:", [[round(each) for each in turn] for turn in turns])
    print(f"two million launches added {growth:.0f} KiB")
    return growth >= 1024 or any(watched >= 1.05 * plain for plain, watched in times.values())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
