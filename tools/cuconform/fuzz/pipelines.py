"""Searches for a matrix pipeline that the driver compiles wrongly, and ends at the first."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing, suppress

from cuconform.compiler import batch, pipeline
from cuconform.compiler.pipeline import Shape
from cuconform.fuzz.batches import Batches, Entry, Unjudged, compute_case, failed
from cuconform.fuzz.search import Search
from cuconform.support.errors import CannotJudge

_TASK = 20  # kernels that a worker writes at a time


def _entry(name: str, shape: Shape) -> Entry:
    return Entry(name, shape.target, pipeline.entry(name, shape))


def write_pipelines(numbers: range, seed: int, sm: int, specific: bool) -> list[Entry]:
    return [_entry(f"k{n}", pipeline.draw(f"{seed} k{n}", sm, specific)) for n in numbers]


def _follow_up(search: Search, batches: Batches, shape: Shape, complaint: str) -> None:
    try:
        while plainer := next(
            (s for s in shape.simpler() if batches.wrong([_entry("k", s)])), None
        ):
            shape = plainer
    finally:  # an interrupted run keeps what it has
        module = batch.module(shape.target, [pipeline.entry("pipeline", shape)])
        name = search.save("pipeline", module, ".ptx").name
        text = compute_case(name, "also-level-0")
        search.keep("pipelines", text, failed(complaint), str(shape))


def run(search: Search, kind: str) -> Generator[None, None, None]:
    seed, tally, sm = search.plan.seed, search.tallies[kind], search.session.gpu.sm
    if sm < 80:
        raise CannotJudge(f"--kind pipelines needs sm_80, and the device is sm_{sm}")
    device = sm, sm == 90 and not search.session.driver.reference
    tally.rules |= {"compiler.program", "compiler.matrix"}
    batches = Batches(search, tally)
    rounds = batches.rounds(write_pipelines, _TASK, lambda: (seed, *device))
    with closing(rounds), suppress(Unjudged):
        for wrong in rounds:
            for label, complaint in wrong.items():
                tally.causes["fail", "a pipeline is wrong"] += len(wrong)
                _follow_up(search, batches, pipeline.draw(f"{seed} {label}", *device), complaint)
                return
            yield
