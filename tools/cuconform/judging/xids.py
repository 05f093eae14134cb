"""The errors that NVIDIA's kernel module logs for the GPU while cases run, as NVML reports them."""

from __future__ import annotations

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cuconform.cases.loader import Case
from cuconform.judging import results
from cuconform.judging.devices import Devices
from cuconform.judging.verdict import Judged
from cuconform.record import FAILING, CaseResult
from cuconform.runner import machine
from cuconform.runner.outcome import Outcome, Reason
from cuconform.runner.supervisor import Supervisor

# A faulty program causes these, and NVML does not say whose it was.
_OF_PROGRAMS = frozenset({13, 31, 43, 45, 68, 109})
_START_SECONDS = 5.0
_AFTERMATH_SECONDS = 1.0  # of a fault that a case asked for


class Xids:
    """A process of its own watches, so that an NVML that hangs or crashes stops no run."""

    def __init__(self, devices: Devices, hurried: bool) -> None:
        self._devices, self._hurried = devices, hurried
        self._lock, self._ready = threading.Lock(), threading.Event()
        self._process: subprocess.Popen[str] | None = None
        self._others = True  # may be using the GPU
        self._asked_until = 0.0
        self._supervisors = [devices.supervisor]
        self._heard: list[tuple[set[Path | None], int]] = []  # with the cases that were running
        self._failed: dict[Path | None, bool] = {None: False}  # each that has been judged

    @contextmanager
    def including(self, supervisor: Supervisor) -> Iterator[None]:
        self._supervisors.append(supervisor)
        yield
        self._supervisors.remove(supervisor)

    def watch(self) -> None:
        """Call it before each case. Unless hurried, the first call waits until NVML is ready."""
        devices = self._devices
        command = machine.client_command(devices.driver)
        with self._lock:
            if self._process or not (
                devices.gpu.uuid and command[1:] and Path(command[0]).exists()
            ):
                return
            self._process = subprocess.Popen(
                [*command, f"gpu={devices.gpu.uuid}", "xids"],
                env=devices.supervisor.launch.full_environment(),
                stdin=subprocess.PIPE,  # it ends when this closes, even if we are killed
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                errors="replace",
                start_new_session=True,
            )
            threading.Thread(target=self._listen, args=[self._process], daemon=True).start()
            self._ready.wait(0 if self._hurried else _START_SECONDS)

    def _listen(self, process: subprocess.Popen[str]) -> None:
        with process:
            for kind, *words in filter(None, map(str.split, process.stdout or [])):
                if kind == "exports":
                    self._devices.driver.nvml_exports = words
                elif kind == "watching":
                    self._others = self._hurried or self._devices.gpu.mps or int(words[0]) > 1
                    self._ready.set()
                elif kind == "xid" and not (self._others and int(words[0]) in _OF_PROGRAMS):
                    self._heard.append(
                        ({each.running for each in self._supervisors}, int(words[0]))
                    )
        self._ready.set()

    def blame(self, case: Case, result: CaseResult, cells: dict[int, Judged]) -> None:
        """Fails the case for an Xid that came while it ran, or that no earlier case could take."""
        failing = {cell for cell, judged in cells.items() if judged.status in FAILING}
        with self._lock:
            self._failed[case.path] = bool(failing)
            heard = [each for each in list(self._heard) if each[0] <= self._failed.keys()]
            for each in heard:
                self._heard.remove(each)
        if case.faults_gpu:
            self._asked_until = time.monotonic() + _AFTERMATH_SECONDS
        beside = (self._failed[path] for paths, _ in heard if case.path in paths for path in paths)
        explained = failing or any(beside) or time.monotonic() < self._asked_until
        numbers = {xid for _, xid in heard} - (_OF_PROGRAMS if explained else set())
        if not numbers:
            return
        cause = f"Xid {', '.join(map(str, sorted(numbers)))}"
        reason = Reason("fail", cause, f"the GPU logged {cause} while this case ran", kind="xid")
        for cell in set(cells) - failing or failing:  # NVML does not tell the variant
            cells[cell] = Judged("fail", Outcome(replace(cells[cell].event, lines=[]), reason))
        results.fill_in(result, cells)

    def close(self) -> None:
        if self._process:
            self._process.kill()
