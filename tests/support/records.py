"""Made-up records, for testing what reads them."""

import itertools

from cuconform import record
from cuconform.console import display, screen
from cuconform.judging import results
from cuconform.judging.verdict import Judged
from cuconform.record import CaseResult, Driver, Gpu, Host, Record
from cuconform.runner.events import Problem, Seen, Variant
from cuconform.runner.outcome import outcome_of
from cuconform.upgrade import summary
from cuconform.upgrade.terms import Terms

MATRIX = [
    {"args": args, "lookup": lookup, "stream": stream}
    for args, lookup, stream in itertools.product(
        ("params", "extra"),
        ("dlsym", "getproc"),
        ("null", "legacy", "per-thread", "null-ptsz", "legacy-ptsz", "per-thread-ptsz"),
    )
]


def a_case(
    name="x/a.test", status="pass", observe=None, sizes="12", racy=False, why="it broke", **fields
):
    """`status`, `observe` and `why` may be functions of the axes. None leaves a variant out."""
    case = CaseResult(name, "pass", ["x.rule"], 0, **{"hash": "h", **fields})
    case.programs, case.matrix = [{"size": size} for size in sizes], MATRIX
    cells = {}
    for cell in range(len(sizes) * len(MATRIX)):
        axes, event = case.axes(cell), Variant(lines=["out = 1"])
        verdict = status(axes) if callable(status) else status
        if observe is not None:
            value = observe(axes) if callable(observe) else observe
            event.observations = [Seen("seen", value, racy)]
        if verdict in record.FAILING:
            event.error = Problem(why(axes) if callable(why) else why)
        if verdict:
            cells[cell] = Judged(verdict, outcome_of(event))
    results.fill_in(case, cells)
    return case


def a_record(*cases, node="n1", gpu=0, model="Made-up GPU", version="1000.1", **fields):
    return Record(
        Driver(f"/lib/libcuda.so.{version}", version=version, api_version=12040),
        record.summarize(list(cases), 1.0),
        list(cases),
        gpu=Gpu(model, f"GPU-{node}-{gpu}", gpu, 90),
        host=Host(node),
        **fields,
    )


def save(workspace, name, run):
    return workspace.write(name, record.dumps(run))


def verdict_of(run, rows=400):
    """What `run` says of it, given more room than one screen."""
    return display.plain(screen.lines([summary.of_run(run, Terms())], verbose=False, rows=rows))
