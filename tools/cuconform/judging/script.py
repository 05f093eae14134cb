"""Hands a case's own RUN lines to lit's shell, and judges what they give to %check."""

from __future__ import annotations

import os
import re
import select
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from cuconform.cases.catalogue import Catalogue
from cuconform.cases.directives import read_directives
from cuconform.cases.loader import Case
from cuconform.cases.runlines import RunLines, split_off_compiling
from cuconform.checking.filecheck import Mismatch
from cuconform.costs import reported
from cuconform.judging import blame, results
from cuconform.judging.bench import Bench
from cuconform.judging.judge import Checker
from cuconform.judging.pipeline import CheckCall, Transcript, read_transcripts
from cuconform.judging.verdict import Judged
from cuconform.record import FAILING, CaseResult, Symptom
from cuconform.record.symptoms import symptom_of
from cuconform.runner import machine
from cuconform.runner.drivers import VISIBLE
from cuconform.runner.events import Seen, Variant
from cuconform.runner.outcome import Outcome, Reason, mistake, reason_for, spared
from cuconform.runner.process import POLL_SECONDS, STUCK_SECONDS, Died, Launch
from cuconform.runner.programs import Programs
from cuconform.support import layout, messages
from cuconform.support.children import Group, RanLine
from cuconform.support.errors import CannotJudge, Stopped
from cuconform.support.privacy import Censor
from cuconform.support.scratch import has_room, memory_file

SCRIPT_SECONDS = 120.0
_HELPER = [sys.executable, "-B", "-m", "cuconform.judging.shell"]


def _helper_variables() -> dict[str, str]:
    python_path = [str(layout.PACKAGE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = {"PYTHONPATH": os.pathsep.join(python_path)}
    if "CUCONFORM_BUILD" in os.environ:  # it may be relative
        variables["CUCONFORM_BUILD"] = str(layout.binaries().parent)
    return variables


def _keeping_in_front(command: str, prepend: dict[str, str]) -> str:
    """A line that sets one of the loader's variables must not lose the driver by it."""
    for name, value in prepend.items():
        ours = shlex.quote(f"{value}:").replace("\\", "\\\\")
        command = re.sub(rf"\b(env|export)(\s+\w+=\S*)*?\s+{name}=", rf"\g<0>{ours}", command)
    return command


class Script:
    """A case's RUN lines, which run in the folder `work`."""

    def __init__(self, case: Case, variants: list[int], bench: Bench, work: Path) -> None:
        self._variants = variants
        self._case, self._bench, self._work = case, bench, work
        self._devices, self._launch = bench.devices, bench.devices.supervisor.launch
        self._calls: list[list[tuple[Transcript, Judged]]] = []  # of %check
        self._ran: list[RanLine] = []
        self._reason: Reason | None = None  # which stands in place of all that was checked
        self._skipped = False
        self._ran_statements = False  # with %run
        commands = (command for _, command in case.directives.run)
        self._censor = Censor(self._launch.users_environment(), commands)

    @property
    def _can_go_on(self) -> bool:
        return not self._reason and not any(ran.failed for ran in self._ran)

    def judge(
        self, result: CaseResult, before_own_process: Callable[[], object]
    ) -> dict[int, Judged]:
        compiling, rest = split_off_compiling(self._case.directives.run)
        supervisor = self._devices.supervisor
        if compiling:
            with self._bench.compilers, supervisor.charging(self._case.path):
                self._run(compiling, only_compile=True)
        if rest and self._can_go_on:
            before_own_process()
            with supervisor.alone(), supervisor.charging(self._case.path):
                supervisor.running = self._case.path
                self._run(rest, only_compile=False)
        cells = self._judged(result)
        supervisor.called.update(name for each in cells.values() for name in each.event.first_calls)
        results.fill_in(result, cells)
        return cells

    def _run(self, lines: RunLines, *, only_compile: bool) -> None:
        if death := self._devices.supervisor.gave_up:
            self._reason, self._skipped = spared(reason_for(death)), True
            return
        if self._devices.stop.is_set():
            raise Stopped
        programs = None if only_compile else self._bench.programs
        environment = self._environment(programs)
        with messages.listening(self._bench.settings.scratch) as server:
            commands = self._commands(lines, server.getsockname(), programs)
            began = time.monotonic()
            try:
                finished = self._serve(server, (commands, environment, only_compile))
            except Stopped:  # a program's calls cannot be seen
                long = time.monotonic() - began > STUCK_SECONDS * self._launch.timeout_scale
                raise Stopped(long and not only_compile) from None
        if not finished and programs:
            self._reason = reason_for(Died("timeout", "", "hung in a RUN line"))
        elif not finished:
            self._reason = mistake("the compiler ran out of time; raise --timeout-scale")
        elif reason := blame.not_the_drivers(self._ran[-1], self._work, environment):
            self._reason = reason
        elif programs:
            self._reason = programs.why_untested(self._work, passed=self._can_go_on)
        if programs and not self._ran_statements and not programs.asked_for_driver(self._work):
            if not finished:
                self._reason = mistake("a RUN line ran out of time before it loaded libcuda")
            self._reason = self._reason or blame.without_the_driver(self._ran[-1])

    def _environment(self, programs: Programs | None) -> dict[str, str]:
        plain = Launch(environment=self._launch.environment)
        environment = programs.environment(self._work) if programs else plain.users_environment()
        environment["PATH"] = layout.tool_path()
        if device := self._bench.settings.only_device:
            environment[VISIBLE] = device
        if not has_room(environment.get("TMPDIR", "/tmp")):
            environment["TMPDIR"] = str(self._work)
        return environment

    def _commands(self, lines: RunLines, address: str, programs: Programs | None) -> RunLines:
        path, work, variables = self._case.path, self._work, _helper_variables()
        # The runner gets an interposer from %run, whose own Python has no use for one.
        if not any("LD_PRELOAD=" in command for _, command in lines):
            variables["LD_PRELOAD"] = self._environment(None).get("LD_PRELOAD", "")
        helper = ["env", *(f"{name}={value}" for name, value in variables.items()), *_HELPER]
        words: dict[str, list[str | Path]] = {
            "run": [*helper, address, "run"],
            "check": [*helper, address, "check"],
            "python": [sys.executable],
            "driver": [self._devices.driver.path],
            "arch": [f"sm_{self._devices.gpu.sm}"],
            "ptx": [layout.PTX],
            "s": [path],
            "S": [path.parent],
            "t": [work / f"{path.stem}.tmp"],
            "T": [work],
        }
        if self._case.uses_client:
            words["client"] = [*self._client()]
        pattern = re.compile(rf"%(%|(?:{'|'.join(words)})\b)")

        def expand(name: re.Match[str]) -> str:
            return "%" if name[1] == "%" else shlex.join(map(str, words[name[1]]))

        prepend = programs.launch.prepend if programs else {}
        escaped = {name: value.replace("%", "%%") for name, value in prepend.items()}
        return [(n, pattern.sub(expand, _keeping_in_front(text, escaped))) for n, text in lines]

    def _client(self) -> list[str]:
        """It is given the `vary` values of each chosen variant, and all devices if it has peers."""
        devices, described = self._devices, self._case.description
        assert described
        layout.built(layout.CLIENT)  # says so if it is missing
        command = machine.client_command(devices.driver)
        command += ["--timeout-scale", str(max(self._launch.timeout_scale, 1))]
        for program in dict.fromkeys(described.variants[index][0] for index in self._variants):
            command.append(",".join(map("=".join, described.programs[program].items())))
        if not self._case.needs_two_devices:
            return command
        ordinals = sorted([devices.gpu.ordinal, *devices.take_peers()])
        names = [str(n) if devices.pair_variables else devices.uuids[n] for n in ordinals]
        variables = {**devices.pair_variables, VISIBLE: ",".join(names)}
        return ["env", *map("=".join, variables.items()), *command]

    def _serve(self, server: socket.socket, script: object) -> bool:
        """Answers the shell and its programs until it ends. False if it ran out of time."""

        def reply(question: object) -> object:
            if isinstance(question, CheckCall):
                return self._check(question)
            if isinstance(question, RanLine):
                self._ran.append(_censored_line(question, self._censor))
                return None
            if question == "peers":
                return self._devices.take_peers()
            self._ran_statements |= question == "run"
            return script if question == "script" else self._bench.settings

        limit = SCRIPT_SECONDS * max(self._launch.timeout_scale, 1)
        with memory_file(b"", self._work) as output:
            shell = Group(
                [*_HELPER, server.getsockname(), "script"],
                cwd=self._work,
                env={**self._environment(None), **_helper_variables()},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            try:
                while (code := shell.leader.poll()) is None and limit > 0:
                    began = time.monotonic()
                    asked = select.select([server], [], [], POLL_SECONDS)[0]
                    limit -= min(time.monotonic() - began, POLL_SECONDS)
                    if self._devices.stop.is_set():
                        raise Stopped
                    if asked:
                        messages.answer(server.accept()[0], reply)
            finally:
                shell.end(0.8)
            if code:
                output.seek(0)
                said = self._censor(output.read().decode(errors="replace"))
                raise CannotJudge(f"{self._case.path}: the shell for its RUN lines broke: {said}")
        return code is not None

    def _check(self, call: CheckCall) -> bool:
        """Whether anything failed."""
        checks = read_directives(call.case, Catalogue().visible_from(call.case.parent)).checks
        if call.prefixes and "CHECK" not in call.prefixes:  # as in FileCheck, they replace it
            checks = [check for check in checks if check.prefix != "CHECK"]
        transcripts = read_transcripts(call.text)
        for transcript in transcripts:
            event = transcript.outcome.event
            transcript.prefixes += call.prefixes
            if any(re.fullmatch(r"measured [^:]+", check.pattern) for check in checks):
                event.lines, numbers = reported.take_from(event.lines)
                event.figures += numbers
            if call.observe:
                _observe(event, call.observe)
        judged = Checker(self._bench.filecheck, call.case, checks).judge(transcripts)
        censored = (_censored(each, self._censor) for each in judged)
        self._calls.append(list(zip(transcripts, censored)))
        return any(each.status in FAILING for each in judged)

    def _judged(self, result: CaseResult) -> dict[int, Judged]:
        """Sets the result's programs and matrix, and returns what each %check made of its input."""
        cells, reason = _cells(result, self._calls), self._reason
        if not reason and self._can_go_on:
            if cells:  # any failure in them was wanted, as under `not`
                return {
                    cell: judged._replace(status="pass") if judged.status in FAILING else judged
                    for cell, judged in cells.items()
                }
            reason = Reason("fail", "the RUN lines never reached %check")
        elif not reason:
            if any(map(_explains_failure, cells.values())) and not blame.has_crash(self._ran[-1]):
                return {
                    cell: judged._replace(shown=blame.with_ending(judged.symptom, self._ran[-1]))
                    for cell, judged in cells.items()
                }
            reason = blame.failure(self._ran[-1])
        printed = [line for ran in self._ran for line in ran.output.splitlines()]
        result.programs, result.matrix = [{}], [{}]
        outcome = Outcome(Variant(lines=printed), reason, self._skipped)
        return {0: Judged(reason.status, outcome, shown=self._symptom(reason))}

    def _symptom(self, reason: Reason) -> Symptom:
        checked = [judged for call in self._calls for _, judged in call]
        lines = [line for judged in checked for line in judged.event.lines]
        checks = [line for judged in checked for line in judged.check_lines]
        symptom = symptom_of(lines, checks, reason.cause)
        return blame.with_ending(symptom, self._ran[-1]) if self._ran else symptom


def _censored_line(ran: RanLine, censor: Censor) -> RanLine:
    failed = [each._replace(errors=censor(each.errors)) for each in ran.failed]
    return RanLine(ran.line, censor(ran.output), failed, censor(ran.refused))


def _censored(judged: Judged, censor: Censor) -> Judged:
    """Once it has been checked, since a check line may hold the same words."""
    event, wrong = judged.event, judged.mismatch
    event.lines = list(map(censor, event.lines))
    for seen in event.observations:
        seen.value = censor(seen.value)
    return judged._replace(
        mismatch=wrong and Mismatch(wrong.line, censor(wrong.expected), censor(wrong.actual)),
        checks=tuple(check._replace(pattern=censor(check.pattern)) for check in judged.checks),
    )


def _observe(event: Variant, name: str) -> None:
    """Makes the lines an observation, as `observe` does in a case. No line gives none."""
    if event.lines:
        event.observations.append(Seen(name, "; ".join(event.lines)))
        event.lines = [f"observed {name}"]


def _explains_failure(judged: Judged) -> bool:
    return judged.status in FAILING and bool(judged.event.lines or judged.outcome.reason)


def _cells(result: CaseResult, calls: list[list[tuple[Transcript, Judged]]]) -> dict[int, Judged]:
    result.programs, result.matrix = [], []
    placed = []
    for number, call in enumerate(calls, 1):
        for transcript, judged in call:
            program = {**transcript.program, **({"check": str(number)} if calls[1:] else {})}
            for axes, table in ((program, result.programs), (transcript.row, result.matrix)):
                if axes not in table:
                    table.append(axes)
            place = result.programs.index(program), result.matrix.index(transcript.row)
            placed.append((*place, judged))
    cells: dict[int, Judged] = {}
    for program_number, row, judged in placed:
        cell = program_number * len(result.matrix) + row
        if cell not in cells or cells[cell].status == "pass":  # two %run may feed one %check
            cells[cell] = judged
    return cells
