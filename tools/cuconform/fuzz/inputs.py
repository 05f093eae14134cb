"""Tries all 2³² inputs of each instruction that has one operand of 32 bits."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Generator
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from functools import cache
from types import ModuleType

from cuconform.compiler import batch
from cuconform.compiler.forms import Form
from cuconform.fuzz.batches import Batches, Entry, Unjudged, compute_case, failed
from cuconform.fuzz.search import Search
from cuconform.fuzz.shrink import failures
from cuconform.support import files, outputs
from cuconform.support.errors import CannotJudge, suggest
from cuconform.support.pool import CORES, in_parallel

INPUTS = range(1 << 32)
# Inputs to a kernel. Bounds are spelt out in the batch, where exact results only leave digests.
_EXACT, _APPROXIMATE = 1 << 22, 1 << 16


def _sweep() -> ModuleType:
    try:
        from cuconform.compiler import sweep
    except ImportError as error:
        raise CannotJudge("--all-inputs needs NumPy; pip install numpy") from error
    return sweep


@cache
def _forms() -> dict[str, Form]:
    return {form.name: form for form in _sweep().forms_of(32)}


def write_run(name: str, first: int, count: int, in_full: bool = False) -> Entry:
    form, label = _forms()[name], f"from_{first:x}"
    text = _sweep().entry(label, [form], first, count, label=label, in_full=in_full)
    return Entry(label, form.target, text)


def _input_in(label: str, complaint: str) -> int:
    thread = re.match(r"thread (\d+)", complaint)
    return int(label.removeprefix("from_"), 16) + (int(thread[1]) if thread else 0)


def _keep(search: Search, batches: Batches, form: Form, label: str, complaint: str) -> None:
    """A digest only tells which run of inputs holds a wrong result."""
    run = _sweep().RUN
    start = _input_in(label, complaint)
    start -= (start - INPUTS.start) % run
    label, complaint = next(
        iter(batches.wrong([write_run(form.name, start, run, True)]).items()), (label, complaint)
    )
    value = _input_in(label, complaint)
    name, entry = f"{form.name}-{value:08x}.ptx", write_run(form.name, value, 1, True)
    module = batch.module(form.target, [entry.text])
    search.plan.findings.mkdir(parents=True, exist_ok=True)
    name = outputs.keep_new(search.plan.findings / name, module).name
    files.write_text(search.scratch / name, module)
    text = compute_case(name, "also-level-0")
    if not ((result := search.trial(text, {})) and failures(result)):
        result = failed(complaint)
    search.keep("inputs", text, result, f"{form.name} of {value:#x}")


def _runs_of(form: Form) -> list[tuple[str, int, int]]:
    step = _APPROXIMATE if form.group == "approximate" else _EXACT
    return [(form.name, first, min(step, INPUTS.stop - first)) for first in INPUTS[::step]]


def run(search: Search, kind: str) -> Generator[None, None, None]:
    tally, pattern = search.tallies[kind], search.plan.forms
    tally.rules.add("compiler.program")
    forms = [form for name, form in _forms().items() if fnmatchcase(name, pattern)]
    if not forms:
        hint = suggest(pattern, _forms())
        raise CannotJudge(
            f"--all-inputs: no instruction with one 32-bit operand is '{pattern}'{hint}"
        )
    batches = Batches(search, tally)
    for form in forms:
        began = time.monotonic()
        with closing(in_parallel(write_run, _runs_of(form), 2 * CORES)) as runs, suppress(Unjudged):
            wrong: dict[str, str] = {}
            while not wrong and (entries := list(itertools.islice(runs, CORES))):
                wrong = batches.wrong(entries)
            tally.programs += 1
            tally.variants["fail" if wrong else "pass"] += 1
            if wrong:
                tally.causes["fail", f"{form.name} is wrong for some input"] += 1
                _keep(search, batches, form, *next(iter(wrong.items())))
        tally.seconds += time.monotonic() - began
        search.listener.counted(tally.programs)
        yield
