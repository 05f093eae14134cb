#!/usr/bin/env python3
"""What does `watch` cost a program that does nothing but launch? Needs a GPU, cc and PyTorch.

    PYTHONPATH=tools python3 tools/bench/watch.py [PROCESSES]

Plain and watched processes take turns, and the best of each counts. It exits with 1 if watching
costs 5%, or if memory grows by 1 MiB more over two million launches.
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from cuconform.support.scratch import scratch_folder
from cuconform.watching.watcher import system_driver

PYTORCH = """
import timeit, torch
x = torch.zeros(1, device="cuda")
rounds = timeit.repeat(lambda: x.add_(1), torch.cuda.synchronize, number=500, repeat=300)
print(min(rounds) / 500 * 1e9, 0)
"""


def measure(command: list[str]) -> list[float]:
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


def main(processes: int = 3) -> bool:
    missed = False
    with scratch_folder() as scratch:
        loop, source = scratch / "launches", Path(__file__).with_name("launches.c")
        subprocess.run(["cc", "-O2", source, system_driver(), "-o", loop], check=True)
        watch = [sys.executable, "-m", "cuconform", "watch", "--out", f"{loop}.json", "--"]
        for name, command in {
            "C, 2,000,000 launches": [str(loop), "4000", "500"],
            "PyTorch, x.add_(1)": [sys.executable, "-c", PYTORCH],
        }.items():
            pairs = [(measure(command), measure(watch + command)) for _ in range(processes)]
            plain, watched = map(min, zip(*pairs))
            cost, growth = watched[0] / plain[0] - 1, watched[1] - plain[1]
            print(f"{name}: {plain[0]:.0f} ns, watched {watched[0]:.0f} ns", end="")
            print(f" ({cost:+.1%}); {growth:+.0f} KiB; all runs: {pairs}")
            missed |= cost >= 0.05 or growth >= 1024
    return missed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
