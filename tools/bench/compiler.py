#!/usr/bin/env python3
"""How many kernels a second does each search check, beside a driver that only compiles them?

    PYTHONPATH=tools python3 tools/bench/compiler.py [--driver D] [--kernels N] [--pipelines N]

The last figure is that of the search's own loop, with its workers' start. Nothing is shrunk.
"""

from __future__ import annotations

import argparse
import threading
import time
from collections.abc import Callable
from typing import Any

from cuconform.fuzz import kernels, pipelines
from cuconform.fuzz.batches import Batches, Entry
from cuconform.fuzz.search import Listener, Plan, Search, Tally, searching
from cuconform.options import RunOptions
from cuconform.support.pool import CORES, in_parallel


def measure(search: Search, write: Callable[..., list[Entry]], size: int, *rest: Any) -> str:
    tasks = [(range(at, at + size), 0, *rest) for at in range(0, size * CORES, size)]
    ready, rates = [entry for part in in_parallel(write, tasks, CORES) for entry in part], []
    Batches(search, Tally()).wrong(ready[:1])  # the driver loads its compiler
    for options in ("compile-only", "", None):
        batches, began = Batches(search, Tally(), options or ""), time.monotonic()
        if options is None:
            list(batches.rounds(write, size, lambda: (0, *rest)))
        else:
            batches.wrong(ready)
        rates.append(batches.checked / (time.monotonic() - began))
    return "{:.0f} compiled, {:.0f} also run and checked, {:.0f} also generated".format(*rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--driver", default=RunOptions.driver)
    parser.add_argument("--kernels", type=int, default=16_000)
    parser.add_argument("--pipelines", type=int, default=3_200)
    args = parser.parse_args()
    options, plan = RunOptions(driver=args.driver), Plan(kinds=("kernels",))
    with searching(options, plan, Listener(), threading.Event()) as search:
        search.start()
        driver, gpu = search.session.driver, search.session.gpu
        print(f"{gpu.name}, driver {driver.version or driver.path}, {CORES} cores; in a second:")
        plan.programs, known = args.kernels, kernels.all_cures(kernels.accepted_cures(search))
        limits = known, gpu.sm, search.avoided
        print("kernels:", measure(search, kernels.write_kernels, kernels.TASK, *limits))
        plan.programs, device = args.pipelines, pipelines.device_of(search)
        print("pipelines:", measure(search, pipelines.write_pipelines, pipelines.TASK, [], *device))


if __name__ == "__main__":
    main()
