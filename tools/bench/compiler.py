#!/usr/bin/env python3
"""How many random kernels a second does the search check, beside a driver that only compiles them?

    PYTHONPATH=tools python3 tools/bench/compiler.py [--driver D] [--kernels 10000]

Each line takes the same kernels through more of the work. None shrinks what it finds.
"""

from __future__ import annotations

import argparse
import itertools
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing

from cuconform.fuzz import kernels
from cuconform.fuzz.batches import Batches, Entry
from cuconform.fuzz.search import Listener, Plan, Search, Tally, searching
from cuconform.options import RunOptions
from cuconform.support.pool import CORES, in_parallel


def written(search: Search, count: int) -> Iterator[list[Entry]]:
    limits = kernels.accepted_cures(search), search.session.gpu.sm, search.avoided
    tasks = ((range(at, at + kernels.TASK), 0, *limits) for at in range(0, count, kernels.TASK))
    with closing(in_parallel(kernels.write_kernels, tasks, 2 * CORES)) as parts:
        while some := list(itertools.islice(parts, CORES)):
            yield [entry for part in some for entry in part]


def rate(search: Search, options: str, source: Iterable[list[Entry]]) -> float:
    batches, began = Batches(search, Tally(), options), time.monotonic()
    for entries in source:
        batches.wrong(entries)
    return batches.checked / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--driver", default=RunOptions.driver)
    parser.add_argument("--kernels", type=int, default=10_000)
    args = parser.parse_args()
    options, plan = RunOptions(driver=args.driver), Plan(kinds=("kernels",))
    with searching(options, plan, Listener(), threading.Event()) as search:
        search.start()
        driver, gpu = search.session.driver, search.session.gpu
        print(f"{gpu.name}, driver {driver.version or driver.path}, {CORES} cores")
        ready = list(written(search, args.kernels))
        rate(search, "", ready[:1])  # the driver loads its compiler
        rates = {
            "compiled": rate(search, "compile-only", ready),
            "also run and checked": rate(search, "", ready),
            "also generated, with their results": rate(search, "", written(search, args.kernels)),
        }
    for name, value in rates.items():
        print(f"{name:36} {value:6.0f} a second  {value / rates['compiled']:4.0%}")


if __name__ == "__main__":
    main()
