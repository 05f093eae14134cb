#!/usr/bin/env python3
"""Times `cuconform fleet`, `diff` and `report` on a made-up fleet of full-size records.

    PYTHONPATH=tools python3 tools/bench/fleet.py RECORD [--records 4000] [--parsers] [--page FILE]

RECORD's cases are repeated up to 250 cases and 40,000 variants. Each copy of the record has its
own host, UUID, timings and racy observations, and one in fifty has a failure of its own.
"""

import argparse
import itertools
import json
import os
import random
import re
import sys
import tempfile
import time
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import Any

from cuconform.upgrade import folders

CASES, VARIANTS, GPUS_IN_NODE, ODD_ONE_IN = 250, 40_000, 8, 50


def grown(cases: list[dict[str, Any]]) -> list[dict[str, Any]]:
    result, variants = [], 0
    for number, case in enumerate(itertools.cycle(cases)):
        if number >= CASES and variants >= VARIANTS:
            break
        known = {"expected_failure": "as in RECORD"} if case["status"] in ("fail", "crash") else {}
        result.append({**case, **known, "name": f"{number // len(cases)}-{case['name']}"})
        variants += case["variants"]
    return result


def varied(case: dict[str, Any], chance: random.Random) -> dict[str, Any]:
    observations = [
        {**each, "values": [{"value": str(chance.random())}]} if each.get("racy") else each
        for each in case.get("observations", [])
    ]
    return {**case, "seconds": round(chance.random(), 3), "observations": observations}


def write_fleet(seed: Path, folder: Path, count: int) -> None:
    run, chance = json.loads(seed.read_text()), random.Random(0)
    cases = grown(run["cases"])
    for number in range(count):
        node, ordinal = divmod(number, GPUS_IN_NODE)
        run["host"] = {"name": f"gpu{node:04}"}
        run["gpu"].update(uuid=f"GPU-{number}", ordinal=ordinal)
        run["cases"] = [varied(case, chance) for case in cases]
        if number % ODD_ONE_IN == ODD_ONE_IN - 1:
            odd = chance.choice([case for case in run["cases"] if case["status"] == "pass"])
            odd.update(status="fail", verdicts=odd["verdicts"].replace("p", "f", 1))
        (folder / f"{number}.json").write_text(json.dumps(run, separators=(",", ":")))
    size = (folder / "0.json").stat().st_size
    variants = sum(case["variants"] for case in cases)
    print(f"{count:,} records of {len(cases)} cases, {variants:,} variants, {size / 1e3:.0f} kB")


def measure(*words: str) -> None:
    began = time.monotonic()
    command = [sys.executable, "-m", "cuconform", *words]
    with Popen(command, stdout=PIPE, stderr=STDOUT, text=True) as process:
        assert process.stdout
        verdict = process.stdout.read().splitlines()[-1]
        usage = os.wait4(process.pid, 0)[2]
    print(
        f"{words[0]}: {time.monotonic() - began:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s "
        f"of CPU, {usage.ru_maxrss / 1024:.0f} MiB at most\n  {verdict}",
        flush=True,
    )


def compare_parsers(folder: Path) -> None:
    """What the shortcut for repeated text saves over handing each record to `json` whole."""
    for name in ("with the shortcut", "with json alone"):
        began = time.process_time()
        folders.read_folder(folder)
        print(f"reading {name}: {time.process_time() - began:.1f} s of CPU", flush=True)
        folders._CASE_START = re.compile("never")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path)
    parser.add_argument("--records", type=int, default=4000)
    parser.add_argument("--parsers", action="store_true", help="also time plain `json`")
    parser.add_argument("--page", type=Path, help="also time `report`, and keep its page here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_fleet(args.record, Path(folder), args.records)
        measure("fleet", folder)
        measure("diff", folder, folder)
        if args.page:
            measure("report", folder, "--out", str(args.page))
        if args.parsers:
            compare_parsers(Path(folder))


if __name__ == "__main__":
    main()
