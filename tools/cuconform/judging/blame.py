"""Whether a RUN line that failed is the driver's doing, and how it failed."""

from __future__ import annotations

import re
import signal
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cuconform.cases.runlines import COMPILER
from cuconform.record import Symptom
from cuconform.record.symptoms import steady
from cuconform.runner.outcome import Reason, mistake
from cuconform.support.children import Command, RanLine, how_it_ended

_STARTS_ITS_OUTPUT = ("-run", "--run")
# What Python, a shell, or a wrapper such as `timeout` says of a program that is not there.
_NOT_THERE = re.compile(r"can't open file|: (command )?not found|failed to run command")
_PROBE_SECONDS = 60
_DATE_TIME_OR_PROCESS = re.compile(
    r"\b\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(?:[.,]\d+)?|\b\d[\d.]* ?(?:[mun]?s|seconds)\b"
    r"|(?<=pid[ =])\d+|(?<=\[)\d{3,}(?=\])|(?<===)\d+(?===)"
)


def _last_words(command: Command) -> str:
    lines = command.errors.strip().splitlines()
    telling = [line for line in lines if re.search("error|fatal", line, re.IGNORECASE)]
    if any(line.startswith("Traceback") for line in lines):  # Python says it last
        telling = [line for line in telling if not line.startswith(" ")][-1:]
    return " ".join("".join(telling[:1] or lines[-1:]).split())[:300]


def _account(command: Command) -> str:
    return f"{command.program} {how_it_ended(command.code)}: {_last_words(command)}".rstrip(": ")


def _cannot_compile_at_all(nvcc: Command, work: Path, environment: Mapping[str, str]) -> bool:
    """As when it is too old or too new for the GPU, or has no host compiler."""
    (source := work / ".empty.cu").touch()
    wanted = [f"-arch={name}" for name in re.findall(r"\bsm_\w+", " ".join(nvcc.words))[:1]]
    try:
        probe = subprocess.run(
            [nvcc.words[0], *wanted, "-c", source, "-o", source.with_suffix(".o")],
            env=environment,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return True
    return probe.returncode != 0


def not_the_drivers(ran: RanLine, work: Path, environment: Mapping[str, str]) -> Reason | None:
    if ran.refused:
        return mistake(ran.refused, ran.line)
    for command in ran.failed:
        compiles = COMPILER.fullmatch(command.program)
        if compiles and set(command.words).isdisjoint(_STARTS_ITS_OUTPUT):
            if command.program == "nvcc" and _cannot_compile_at_all(command, work, environment):
                return Reason("unsupported", f"nvcc cannot compile here: {_last_words(command)}")
            return mistake(_account(command), ran.line)
        if command.code in (2, 127) and _NOT_THERE.search(command.errors):
            return mistake(_account(command), ran.line)
        if command.program in ("%run", "%check") and command.code == 2:
            return mistake(f"{command.program}: {_last_words(command)}", ran.line)
    return None


def has_crash(ran: RanLine) -> bool:
    """A shell script or a launcher gives its child's signal as 128 more."""
    codes = {command.code for command in ran.failed} - {-signal.SIGPIPE}
    return any(code < 0 or signal.SIGILL <= code - 128 <= signal.SIGSEGV for code in codes)


def with_ending(symptom: Symptom, ran: RanLine) -> Symptom:
    """Adds how each program of the line failed, and its last words."""
    endings = []
    for command in ran.failed:
        if command.code not in (0, -signal.SIGPIPE) and not command.program.startswith("%"):
            said = _DATE_TIME_OR_PROCESS.sub("<n>", steady(_last_words(command)))
            endings.append(f"{command.program} {how_it_ended(command.code)}. {said}".rstrip())
    error = ": ".join(filter(None, [symptom.error, " ".join(endings)]))
    return replace(symptom, error=error, signal=has_crash(ran))


def failure(ran: RanLine) -> Reason:
    first = next((each for each in ran.failed if each.code != -signal.SIGPIPE), ran.failed[0])
    message = f"the RUN line at line {ran.line} failed: {_account(first)}"
    return Reason("fail", "a RUN line failed", message, kind="program")


def without_the_driver(ran: RanLine) -> Reason:
    """For lines in which no program asked for the driver, whatever came of them."""
    own = [each for each in ran.failed if each.program != "%check"]
    return mistake(
        f"{_account(own[0])}; it never loaded libcuda"
        if own
        else "no program of its RUN lines loaded libcuda, so no driver was tested"
    )
