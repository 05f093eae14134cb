"""Holds the table of functions, and the suite, against the per-thread twins in NVIDIA's headers."""

import json
import re
import shlex
import threading
from pathlib import Path

import pytest

from cuconform.runner.description import describe
from cuconform.runner.events import Variant
from cuconform.runner.process import Launch, Runner
from cuconform.support import layout

# Twins that no case calls, by the typedef's name, less "PFN_" and the twin's suffix.
EXCLUDED = {
    "cuGraphicsMapResources_v7000": "needs a graphics API",
    "cuGraphicsUnmapResources_v7000": "needs a graphics API",
    "cuSignalExternalSemaphoresAsync_v10000": "needs a semaphore from another API",
    "cuWaitExternalSemaphoresAsync_v10000": "needs a semaphore from another API",
    "cuMemMapArrayAsync_v11010": "needs sparse arrays and virtual memory management",
    "cuMemBatchDecompressAsync_v12060": "needs the decompression engine of sm_100",
    "cuMemPrefetchBatchAsync_v13000": "a hint, of which the single form is tested",
    "cuMemDiscardBatchAsync_v13000": "a hint that leaves the contents undefined",
    "cuMemDiscardAndPrefetchBatchAsync_v13000": "a hint that leaves the contents undefined",
}
RETIRED = "cuStreamBeginCapture_v10000"  # replaced in CUDA 10.1; no later header can call it

ROW = re.compile(r"^CU_(PLAIN|TWIN)\((.*)\)$", re.MULTILINE)


class Row:
    def __init__(self, kind, fields):
        name, revision, version, _, *twin = (field.strip() for field in fields.split(","))
        self.base, self.symbol, self.version = f"cu{name}", f"cu{name}{revision}", int(version)
        self.is_twin = kind == "TWIN"
        self.suffix = twin[0] if twin else ""
        self.twin_typedef = f"{self.base}_v{twin[1]}" if twin else ""


@pytest.fixture(scope="module")
def rows():
    text = (layout.binaries() / "api/functions.def").read_text()
    return [Row(*found) for found in ROW.findall(text)]


@pytest.fixture(scope="module")
def headers():
    """The folder that the runner was compiled against."""
    commands = json.loads((layout.binaries().parent / "compile_commands.json").read_text())
    words = [word for command in commands for word in shlex.split(command["command"])]
    folders = (Path(re.sub(r"^-(isystem|I)", "", word)) for word in [*words, "/usr/include"])
    return next(folder for folder in folders if (folder / "cudaTypedefs.h").is_file())


@pytest.fixture(scope="module")
def typedefs(headers):
    """The names of the function types, less "PFN_"."""
    text = (headers / "cudaTypedefs.h").read_text()
    return set(re.findall(r"\*\s*PFN_(\w+)\s*\)", text))


def twins_in(typedefs):
    return {name[:-5]: name[-5:] for name in typedefs if name.endswith(("_ptsz", "_ptds"))}


def test_every_twin_in_the_header_is_a_row(rows, typedefs):
    listed = {row.twin_typedef: row.suffix for row in rows if row.is_twin}
    twins = twins_in(typedefs)
    assert len(twins) > 80
    assert listed == {name: suffix for name, suffix in twins.items() if name != RETIRED}
    assert EXCLUDED.keys() <= twins.keys()


def test_cuda_h_renames_no_function_that_lacks_a_twin_type(headers, typedefs):
    text = (headers / "cuda.h").read_text()
    renamed = set(re.findall(r"__CUDA_API_PT(?:DS|SZ)\((cu\w+?)(?:_v\d)?\)", text))
    assert len(renamed) > 70
    assert renamed <= {name.rpartition("_v")[0] for name in twins_in(typedefs)}


def test_each_row_pairs_its_revision_with_that_revisions_twin(rows, typedefs):
    with_twin = {name.rpartition("_v")[0] for name in twins_in(typedefs)}
    for row in rows:
        assert row.is_twin == (row.base in with_twin), row.symbol
        versions = [
            int(found[1])
            for name in typedefs
            if (found := re.fullmatch(rf"{row.base}_v(\d+)", name))
        ]
        assert row.version in versions, row.symbol
        if row.is_twin:
            twin_version = int(row.twin_typedef.rpartition("_v")[2])
            assert max(v for v in versions if v <= twin_version) == row.version, row.symbol


def telling_variants(description):
    """For each family of entry points, enough variants to meet every `vary` value once."""
    seen, picked = set(), []
    for index in range(len(description.variants)):
        program, row = description.variants[index]
        family = "PTSZ" in description.prefixes[row]
        legacy = "LEGACY" in description.prefixes[row]
        values = {(family, legacy, pair) for pair in [(), *description.programs[program].items()]}
        if not values <= seen:
            seen |= values
            picked.append(index)
    return picked


def symbols_called(runner, case):
    description = describe(runner, case)
    if description.isolated:
        return
    variants = telling_variants(description)
    runner.send({"op": "run", "case": str(case), "variants": variants, "trace": True})
    while isinstance(event := runner.receive(120), Variant):
        for line in event.trace:
            if found := re.fullmatch(r"(cu\w+)\(.*\) = (SUCCESS|NOT_READY)", line):
                yield found[1]


def test_the_suite_calls_every_twin_under_both_families(rows, tmp_path):
    # The reference has no function that is newer than CUDA 13.0.
    known = [row for row in rows if row.version <= 13000]
    twins = [row for row in known if row.is_twin and row.twin_typedef not in EXCLUDED]
    missing = {row.symbol + suffix for row in twins for suffix in ("", row.suffix)}
    # Only cases about entry points count: a call made in passing shows nothing about its stream.
    cases = [
        case
        for case in sorted(layout.CASES.rglob("*.test"))
        if re.search(r"^# RULES:.* entry\.(null|handle)\.", case.read_text(), re.MULTILINE)
    ]
    launch = Launch(["--driver", str(layout.reference())])
    with Runner(launch, tmp_path, threading.Event()) as runner:
        for case in cases:
            missing.difference_update(symbols_called(runner, case))
    assert not missing, f"no case calls {', '.join(sorted(missing))}"
