"""Searches for matrix pipelines that the driver compiles wrongly."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

from cuconform.compiler import batch, pipeline
from cuconform.compiler.pipeline import Shape
from cuconform.fuzz.batches import Batches, Entry, Unjudged, compute_case, failed
from cuconform.fuzz.search import Search
from cuconform.support.errors import CannotJudge

TASK = 20  # kernels that a worker writes at a time
Causes = list[frozenset[str]]  # the features of each finding


def _entry(name: str, shape: Shape) -> Entry:
    return Entry(name, shape.target, pipeline.entry(name, shape))


def _is_new(shape: Shape, known: Causes) -> bool:
    return not any(cause <= shape.features for cause in known)


def write_pipelines(numbers: range, seed: int, known: Causes, *device: Any) -> list[Entry]:
    shapes = {f"k{n}": pipeline.draw(f"{seed} k{n}", *device) for n in numbers}
    return [_entry(name, shape) for name, shape in shapes.items() if _is_new(shape, known)]


def _shrunk(search: Search, batches: Batches, shape: Shape, complaint: str) -> Shape:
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
    return shape


def device_of(search: Search) -> tuple[int, bool]:
    """Its architecture, and whether it has what only sm_90 has."""
    if (sm := search.session.gpu.sm) < 80:
        raise CannotJudge(f"--kind pipelines needs sm_80, and the device is sm_{sm}")
    return sm, sm == 90 and not search.session.driver.reference


def run(search: Search, kind: str) -> Generator[None, None, None]:
    seed, tally, device = search.plan.seed, search.tallies[kind], device_of(search)
    tally.rules |= {"compiler.program", "compiler.matrix"}
    batches, known = Batches(search, tally), Causes()
    rounds = batches.rounds(write_pipelines, TASK, lambda: (seed, [*known], *device))
    with closing(rounds), suppress(Unjudged):
        for wrong in rounds:
            for label, complaint in wrong.items():
                tally.causes["fail", "a pipeline is wrong"] += 1
                shape = pipeline.draw(f"{seed} {label}", *device)
                if _is_new(shape, known) and not (known and search.is_over()):
                    known.append(_shrunk(search, batches, shape, complaint).features)
            yield
            if frozenset() in known:
                return
