"""One run of the user's program."""

from __future__ import annotations

import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from cuconform.profiles.model import Profile
from cuconform.support import inherited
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

    def wait(self, process: subprocess.Popen[bytes], seconds: float) -> bool:
        """Whether it ended within that time."""
        until = self.seconds + seconds
        while self.code is None and self.seconds < until:
            time.sleep(min(0.002 + self.seconds / 100, 0.05))  # Popen.wait is too coarse at first
            self.code, self.seconds = process.poll(), time.monotonic() - self._began
        return self.code is not None

    def profile(self) -> Profile:
        """It has no argument of the command, since any might be a secret."""
        profile = self.watcher.profile(Path(self.command[0]).name)
        profile.seconds = round(self.seconds, 3)
        if self.code is not None:
            profile.ended = how_it_ended(self.code)
            if self.watcher.gone_round():
                profile.gaps.append("a process loaded a libcuda without the watcher")
        return profile

    def in_foreground(self, given: Mapping[str, str], save: Callable[[Profile], None]) -> None:
        """With our streams and terminal. It saves as it goes, since we may be killed with it."""
        environment = self.watcher.environment(given)
        process = subprocess.Popen(
            self.command, env=environment, close_fds=False, preexec_fn=inherited.ignore_again
        )
        # The terminal sends the first three to the program too.
        overlooked = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)

        def pass_on(number: int, _: object) -> None:
            if number not in overlooked:
                process.send_signal(number)

        with ExitStack() as restore:
            for number in (*overlooked, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
                restore.callback(signal.signal, number, signal.signal(number, pass_on))
            while not self.wait(process, min(0.5 + self.seconds / 4, _SECONDS_BETWEEN_SAVES)):
                save(self.profile())
