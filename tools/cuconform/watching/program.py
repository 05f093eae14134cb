"""One run of the user's program."""

from __future__ import annotations

import math
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from cuconform.profiles.model import Profile
from cuconform.record import Driver
from cuconform.support.children import how_it_ended
from cuconform.support.errors import CannotJudge
from cuconform.watching.watcher import Watcher

_SECONDS_BETWEEN_SAVES = 10


def require(command: Sequence[str]) -> None:
    if not any(command):
        raise CannotJudge("give the program's command last, after --")
    if not shutil.which(command[0]):
        raise CannotJudge(f"cannot run {command[0]}: there is no such program, or it may not run")


class Run:
    def __init__(self, command: Sequence[str], watcher: Watcher) -> None:
        self.command, self.watcher = command, watcher
        self.code: int | None = None  # as `subprocess` gives it
        self.seconds = 0.0
        self._began = time.monotonic()
        self._host_bytes = 0

    def wait(self, process: subprocess.Popen[bytes], until: float = math.inf) -> bool:
        """Whether it had ended when it was `until` seconds old."""
        while self.code is None and self.seconds < until:
            time.sleep(0.005)
            ended, status, usage = os.wait4(process.pid, os.WNOHANG)
            self.seconds = time.monotonic() - self._began
            if ended:
                self.code = process.returncode = os.waitstatus_to_exitcode(status)
                self._host_bytes = usage.ru_maxrss * 1024
        return self.code is not None

    def profile(self) -> Profile:
        """It has no argument of the command, since any might be a secret."""
        profile = self.watcher.profile(Path(self.command[0]).name)
        profile.release = Driver("", libraries=[str(self.watcher.driver)]).release
        profile.seconds = round(self.seconds, 3)
        if self.code is not None:
            profile.ended = how_it_ended(self.code)
            profile.peak_bytes["host"] = self._host_bytes
            if self.watcher.gone_round():
                profile.gaps.append("a process loaded a libcuda without the watcher")
        if self.code == 0:  # a thread may wait in the driver while its program exits
            profile.unfinished = []
        return profile

    def in_foreground(self, given: Mapping[str, str], save: Callable[[Profile], None]) -> None:
        """With our streams and terminal. It saves as it goes, since we may be killed with it."""
        environment = self.watcher.environment(given)
        process = subprocess.Popen(self.command, env=environment, close_fds=False)

        def pass_on(number: int, _: object) -> None:
            if self.code is None:
                os.kill(process.pid, number)

        with ExitStack() as restore:
            # The terminal sends the first three to the program too.
            handlers = dict.fromkeys(
                (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP), lambda *_: None
            )
            passed = dict.fromkeys((signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2), pass_on)
            for number, handler in (*handlers.items(), *passed.items()):
                restore.callback(signal.signal, number, signal.signal(number, handler))
            while not self.wait(
                process, self.seconds + min(0.5 + self.seconds / 4, _SECONDS_BETWEEN_SAVES)
            ):
                save(self.profile())
