"""Hands a case's own RUN lines to lit's shell, in a process that can be stopped."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cuconform import layout
from cuconform.cases import Case
from cuconform.checks import Check
from cuconform.errors import CannotJudge, Stopped
from cuconform.filecheck import Mismatch
from cuconform.options import RunOptions
from cuconform.record import FAILING, CaseResult, Driver
from cuconform.runner import POLL_SECONDS, Died, Launch, end_process_group
from cuconform.supervisor import death_event
from cuconform.verdict import Judged

SCRIPT_SECONDS = 120.0
CONFIG_VARIABLE = "CUCONFORM_SHELL"
_HELPER = [sys.executable, "-B", "-m", "cuconform.shell"]


def _commands(case: Case, driver: Driver, work: Path) -> list[str]:
    words: dict[str, list[str | Path]] = {
        "run": [*_HELPER, "run"],
        "check": [*_HELPER, "check"],
        "python": [sys.executable],
        "driver": [driver.path],
        "ptx": [layout.PTX],
        "s": [case.path],
        "S": [case.path.parent],
        "t": [work / f"{case.path.stem}.tmp"],
        "T": [work],
    }
    pattern = re.compile(rf"%(%|(?:{'|'.join(words)})\b)")

    def expand(name: re.Match[str]) -> str:
        return "%" if name[1] == "%" else shlex.join(map(str, words[name[1]]))

    return [
        f"%dbg(RUN: at line {line}) {pattern.sub(expand, command)}"
        for line, command in case.directives.run
    ]


def _execute(
    config: dict[str, Any], work: Path, limit: float, stop: threading.Event
) -> tuple[int | None, str]:
    """The shell's exit code, None if it ran out of time, and what it printed."""
    python_path = [str(layout.PACKAGE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {
        **Launch(environment=config["launch"].pop("environment")).full_environment(),
        "PATH": layout.tool_path(),
        "PYTHONPATH": os.pathsep.join(python_path),
        "CUCONFORM_FILECHECK": str(layout.filecheck()),
        CONFIG_VARIABLE: json.dumps(config),
    }
    if "CUCONFORM_BUILD" in environment:
        environment["CUCONFORM_BUILD"] = str(layout.binaries().parent)
    with tempfile.TemporaryFile(dir=work) as output:
        process = subprocess.Popen(
            [*_HELPER, "script"],
            cwd=work,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            while process.poll() is None and limit > 0:
                limit -= POLL_SECONDS
                if stop.wait(POLL_SECONDS):
                    raise Stopped
            code = process.poll()
        finally:
            end_process_group(process, 0.8)
        output.seek(0)
        return code, output.read().decode(errors="replace")


def run_script(
    case: Case,
    result: CaseResult,
    launch: Launch,
    driver: Driver,
    options: RunOptions,
    gave_up: Died | None,
    scratch: Path,
    stop: threading.Event,
) -> dict[int, Judged]:
    """Sets the result's programs and matrix, and returns what each %check made of its input."""
    result.programs, result.matrix = [{}], [{}]
    if gave_up:
        return {0: Judged(gave_up.status, death_event(0, gave_up, ran=False))}
    if stop.is_set():
        raise Stopped
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        work = Path(folder)
        log = work / ".verdicts"
        log.touch()
        config = {
            "commands": _commands(case, driver, work),
            "launch": asdict(launch),
            "only": options.only,
            "quick": options.quick,
            "trace": options.trace,
            "log": str(log),
        }
        code, output = _execute(config, work, SCRIPT_SECONDS * max(launch.timeout_scale, 1), stop)
        calls = (
            [json.loads(line) for line in log.read_text().splitlines()] if code is not None else []
        )
    if errors := [call["error"] for call in calls if "error" in call]:
        raise CannotJudge(errors[0])
    cells = _cells(result, calls) if calls else {}
    if code == 0 and cells:  # any failure in them was wanted, as under `not`
        return {
            cell: judged._replace(status="pass") if judged.status in FAILING else judged
            for cell, judged in cells.items()
        }
    if any(judged.status in FAILING and judged.event["lines"] for judged in cells.values()) or any(
        "died" in judged.event or "error" in judged.event for judged in cells.values()
    ):
        return cells
    result.programs, result.matrix = [{}], [{}]
    lines = output.splitlines()
    if code is None:
        death = Died("timeout", "", "hung in a RUN line")
        return {0: Judged("timeout", {**death_event(0, death, ran=True), "lines": lines})}
    message = "a RUN line failed" if code else "the RUN lines never reached %check"
    return {0: Judged("fail", {"lines": lines, "error": {"message": message}})}


def _cells(result: CaseResult, calls: list[dict[str, Any]]) -> dict[int, Judged]:
    result.programs, result.matrix = [], []
    placed = []
    for number, call in enumerate(calls, 1):
        for entry in call["variants"]:
            program = {**entry["program"], **({"check": str(number)} if calls[1:] else {})}
            for axes, table in ((program, result.programs), (entry["row"], result.matrix)):
                if axes not in table:
                    table.append(axes)
            status, event, mismatch, checks = entry["judged"]
            judged = Judged(
                status, event, mismatch and Mismatch(*mismatch), tuple(Check(*c) for c in checks)
            )
            placed.append(
                (result.programs.index(program), result.matrix.index(entry["row"]), judged)
            )
    cells: dict[int, Judged] = {}
    for program_number, row, judged in placed:
        cell = program_number * len(result.matrix) + row
        if cell not in cells or cells[cell].status == "pass":  # two %run may feed one %check
            cells[cell] = judged
    return cells
