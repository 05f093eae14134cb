#!/usr/bin/env python3
"""How many kernels a second does each search check, beside a driver that only compiles them?

    PYTHONPATH=tools python3 tools/bench/compiler.py [--driver D] [--seconds 60] [--seed N]

The last figure is the whole search's, with its workers' start and the shrinking of what it finds.
"""

from __future__ import annotations

import argparse
import threading
import time
from collections.abc import Callable

from cuconform.fuzz import campaign, kernels, pipelines
from cuconform.fuzz.batches import Batches, Entry
from cuconform.fuzz.search import Listener, Plan, Tally, searching
from cuconform.options import RunOptions
from cuconform.support.pool import CORES, in_parallel

WRITERS: dict[str, tuple[Callable[..., list[Entry]], int]] = {
    "kernels": (kernels.write_kernels, kernels.TASK),
    "pipelines": (pipelines.write_pipelines, pipelines.TASK),
}


def rates(options: RunOptions, plan: Plan, kind: str) -> list[float]:
    (write, size), found = WRITERS[kind], []
    with searching(options, plan, Listener(), threading.Event()) as search:
        search.start()
        device = (search.session.gpu.sm,) if kind == "kernels" else pipelines.device_of(search)
        tasks = [(range(n * size, (n + 1) * size), 0, [], *device) for n in range(CORES)]
        ready = [entry for part in in_parallel(write, tasks, CORES) for entry in part]
        Batches(search, Tally()).wrong(ready[:1])  # the driver loads its compiler
        for words in ("compile-only", ""):
            began = time.monotonic()
            Batches(search, Tally(), words).wrong(ready)
            found.append(len(ready) / (time.monotonic() - began))
    with campaign.running(options, plan, Listener()) as record:
        return [*found, record.cases[0].variants / record.summary.seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--driver", default=RunOptions.driver)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(f"a second, on {CORES} cores:  compiled  also checked  also generated")
    for kind in WRITERS:
        plan = Plan(args.seed, args.seconds, kinds=(kind,), max_findings=200)
        figures = rates(RunOptions(driver=args.driver), plan, kind)
        print(kind.ljust(20), *(f"{each:13.0f}" for each in figures))


if __name__ == "__main__":
    main()
