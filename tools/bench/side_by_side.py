"""Times the whole suite and another release's by turns, and then --quick and the host's memory.

    PYTHONPATH=tools python3 tools/bench/side_by_side.py OLD/bin/cuconform [--driver reference]

OLD is an unpacked bundle. Times include start-up, and --out keeps this suite's records for `diff`.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import speed

from cuconform import record


def seconds(*command: str) -> float:
    began = time.monotonic()
    done = subprocess.run([*command, "--expect", "shipped"], stdout=subprocess.DEVNULL)
    if done.returncode:
        print(f"  (exit {done.returncode} from {' '.join(command)})")
    return time.monotonic() - began


def spelt(times: list[float]) -> str:
    return ", ".join(f"{each:.2f}" for each in times) + " s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="the other release's command")
    parser.add_argument("--driver", default="system")
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--out", type=Path, help="a folder")
    args = parser.parse_args()
    run = ["run", "--driver", args.driver]
    this = [sys.executable, "-m", "cuconform", *run]
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)

    theirs, ours = [], []
    for turn in range(args.turns):
        theirs.append(seconds(args.other, *run))
        ours.append(seconds(*this, *[f"--out={args.out}/turn-{turn}.json"] * bool(args.out)))
    ratio = statistics.mean(ours) / statistics.mean(theirs)
    print(f"the other release  {spelt(theirs)}")
    print(f"this one           {spelt(ours)}: {ratio:.2f} times as long")
    print(f"--quick            {spelt([seconds(*this, '--quick') for _ in range(args.turns)])}")
    sampled = speed.run(args.driver)  # apart, since sampling takes time
    print(f"host memory        {sampled.host_mb:.0f} MB, with {sampled.record.gpu.name}")
    if args.out:
        record.write(sampled.record, args.out / "sampled.json")


if __name__ == "__main__":
    main()
