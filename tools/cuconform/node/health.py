"""From the outcomes of a node's GPUs to one verdict, and one short line."""

from __future__ import annotations

from dataclasses import dataclass

from cuconform.node.gpus import OUT_OF_TIME, GpuRun
from cuconform.record import Record, exits
from cuconform.record.exits import worst_exit_code
from cuconform.support.errors import one_line, plural
from cuconform.upgrade import wording

WIDTH = 80  # node-problem-detector keeps no more of a message
_HEADLINES = ("healthy", "unhealthy", "no verdict")


@dataclass
class GpuHealth:
    name: str  # its ordinal, or what it was asked for by
    code: int
    why: str = ""
    record: Record | None = None


def judge(outcome: GpuRun) -> GpuHealth:
    if not (run := outcome.record):
        return GpuHealth(outcome.device, 2, outcome.problem)
    name = str(run.gpu.ordinal) if run.gpu.name and not run.gpu.mig else outcome.device
    code = exits.exit_code(run)
    if code != 1:
        why = exits.why_unjudged(run).partition("; ")[0]  # the advice is for those who use `run`
        late = run.incomplete == OUT_OF_TIME
        return GpuHealth(name, code, OUT_OF_TIME if late else why, run)
    if run.driver.start_error:
        return GpuHealth(name, code, run.driver.start_error, run)
    first, *others = (case for case in run.cases if case.failed)
    more = f" and {len(others)} more" if others else ""
    what = next((each.cause for each in first.findings if each.kind == "xid"), first.status)
    return GpuHealth(name, code, run.gave_up or f"{what} in {first.name}{more}", run)


def exit_code(gpus: list[GpuHealth]) -> int:
    return worst_exit_code(gpu.code for gpu in gpus)


def line(code: int, text: str) -> str:
    """ASCII, so that a limit in bytes holds too."""
    first = one_line(text.partition("\n")[0]).encode("ascii", "backslashreplace").decode()
    whole = f"{_HEADLINES[code]}: {first}"
    return whole if len(whole) <= WIDTH else f"{whole[: WIDTH - 3]}..."


def summary(gpus: list[GpuHealth], seconds: float) -> str:
    code = exit_code(gpus)
    runs = [gpu.record for gpu in gpus if gpu.record]
    simulated = any(run.driver.reference for run in runs)
    noun = "CPU reference device" if simulated else "GPU"
    if code:
        alike = [gpu for gpu in gpus if gpu.code == code]
        names = ",".join(gpu.name[:12] for gpu in alike)
        return line(code, f"{'reference' if simulated else noun} {names}: {alike[0].why}")
    passed = plural(min(run.summary.statuses.get("pass", 0) for run in runs), "case")
    driver = "" if simulated else f" on {wording.driver_name(runs[0])}"
    return line(code, f"{plural(len(gpus), noun)}{driver} passed {passed} in {seconds:.1f} s")
