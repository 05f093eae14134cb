"""`cuconform health`"""

import argparse
import math
import os
import re
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cuconform.cli import Flag, flags
from cuconform.console import terminal
from cuconform.console.commands import again_command
from cuconform.node import health, metrics
from cuconform.node.gpus import run_on_each
from cuconform.support import outputs
from cuconform.support.errors import CannotJudge
from cuconform.upgrade import wording

SECONDS = 30  # long enough to see a call hang, and so to call that a failure

FLAGS = [
    flags.driver(),
    Flag("--metrics FILE", "also write Prometheus's text format here", Path),
    Flag(
        "--time-limit SECONDS",
        f"give no verdict if it takes longer (default {SECONDS}, times --timeout-scale)",
        flags.whole_number(1, 86400),
    ),
    flags.EXPECT,
    flags.any_device("the GPU", default="all"),
    flags.SEED,
    *flags.BASIC_SETTINGS,
]


def _left_by_slurm() -> float:
    """Slurm gives up a batch job whose prolog outlasts BatchStartTimeout."""
    if os.environ.get("SLURM_SCRIPT_CONTEXT") != "prolog_slurmd":
        return math.inf
    stated = ["10"]
    with suppress(OSError):
        settings = Path(os.environ.get("SLURM_CONF", "/etc/slurm/slurm.conf")).read_text("latin-1")
        stated += re.findall(r"(?im)^[^#\n]*\bBatchStartTimeout\s*=\s*(\d{1,9})", settings)
    return max(int(stated[-1]) - 1, 1)


def _check(args: argparse.Namespace) -> list[health.GpuHealth]:
    options = replace(
        flags.options_from(args),
        peers=[],  # every pair of eight GPUs would take too long
        quick=True,
        for_health=True,
        gpu_faults=False,
        wait_for_gpu=False,
        trace_failures=False,
    )
    seconds = args.time_limit or min(SECONDS * max(options.timeout_scale, 1), _left_by_slurm())
    return [health.judge(each) for each in run_on_each(options, terminal.note, seconds)]


def _explain(gpu: health.GpuHealth) -> None:
    """On stderr, what the one line has no room for."""
    if gpu.record and gpu.record.driver.start_error:
        terminal.note(f"device {gpu.name}: {gpu.record.gave_up}")
        return
    terminal.note(f"device {gpu.name}: {gpu.why}")
    failed = [case for case in gpu.record.cases if case.failed] if gpu.record else []
    for case in failed[:3]:
        for finding in case.failures[:1]:
            again = again_command(finding)
            terminal.note(f"{case.name}: {wording.reason(finding)}\nagain: {again}")


def main(args: argparse.Namespace) -> int:
    began = time.monotonic()
    gpus: list[health.GpuHealth] = []
    try:
        gpus = _check(args)
        code, line = health.exit_code(gpus), health.summary(gpus, time.monotonic() - began)
    except (CannotJudge, OSError) as error:  # the last check's metrics must not stand
        terminal.note(str(error))
        code, line = 2, health.line(2, str(error))
    for gpu in gpus:
        if gpu.code:
            _explain(gpu)
    try:
        if args.metrics:
            text = metrics.render(code, gpus, time.monotonic() - began)
            outputs.METRICS.write(args.metrics, text)
    except CannotJudge as error:
        terminal.note(str(error))
        if not code:
            code, line = 2, health.line(2, str(error))
    print(line)
    return code
