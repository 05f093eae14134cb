"""Plain `lit`. A lit.cfg.py calls `configure(config, lit_config)` and nothing else.

lit's workers are processes, and only one process may own the GPU. So lit's main process opens
the session that `cuconform run` would, and each worker asks it for a verdict over a socket.
"""

from __future__ import annotations

import atexit
import functools
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from cuconform.cases import known
from cuconform.cases.discovery import find_cases, is_case, misnamed
from cuconform.cases.loader import Loader
from cuconform.console import display
from cuconform.judging.session import Session
from cuconform.options import RunOptions, timeout_scale
from cuconform.record import exits
from cuconform.support import inherited, litshim, messages
from cuconform.support.errors import CannotJudge, Stopped, printable, suggest
from cuconform.support.scratch import scratch_folder


def _switch(text: str) -> bool:
    if text not in ("", "1", "true", "0", "false"):
        raise ValueError(f"it is 0 or 1, and not '{text}'")
    return text not in ("0", "false")


# For each -D parameter, the option that it sets and how that is read.
_PARAMETERS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "driver": ("driver", str),
    "device": ("device", str),
    "peer": ("peers", lambda text: text.split(",")),
    "preload": ("preload", lambda text: [Path(text)]),
    "expect": ("expect", lambda text: [known.path_of(text)]),
    "personality": ("personality", str),
    "seed": ("seed", int),
    "timeout-scale": ("timeout_scale", timeout_scale),
    "gpu-faults": ("gpu_faults", _switch),
    "allow-inconclusive": ("tolerant", _switch),
}


class CaseFormat(litshim.FileBasedTest):  # type: ignore[misc]
    def __init__(self, address: str) -> None:
        self.address = address

    def getTestsForPath(
        self, test_suite: Any, parts: tuple[str, ...], lit_config: Any, config: Any
    ) -> Iterator[Any]:
        """Takes the files that `cuconform run` would."""
        name = parts[-1]
        if name.startswith(".") or name in config.excludes:
            return
        if warning := misnamed(Path(test_suite.getSourcePath(parts))):
            lit_config.warning(warning)
        if is_case(name):
            yield litshim.Test(test_suite, parts, config)

    def execute(self, test: Any, lit_config: Any) -> Any:
        return litshim.result(*messages.ask(self.address, test.getSourcePath()))


def _note(message: str) -> None:
    sys.stdout.flush()
    print(f"cuconform: {printable(message)}", file=sys.stderr)


def _settings(parameters: dict[str, str]) -> Iterator[tuple[str, Any]]:
    for name, text in parameters.items():
        if name not in _PARAMETERS:
            hint = suggest(name, _PARAMETERS) or f"; the parameters are {', '.join(_PARAMETERS)}"
            raise CannotJudge(f"unknown parameter -D{name}{hint}")
        option, read = _PARAMETERS[name]
        try:
            yield option, read(text)
        except ValueError as error:
            raise CannotJudge(f"bad -D{name}: {error}") from error


class _Server:
    def __init__(self, lit_config: Any) -> None:
        self._owner = os.getpid()
        self._stop = threading.Event()
        self._held = held = ExitStack()
        inherited.open_standard_streams()
        held.enter_context(inherited.plain_signals())
        self.scratch = held.enter_context(scratch_folder())
        atexit.register(self._close)  # after tempfile's own hook, and so run before it
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._interrupted)
        settings = dict(_settings(lit_config.params))
        self._tolerant = settings.pop("tolerant", False)
        self._lit_config, self._counting = lit_config, threading.Lock()
        self._any_ran: bool | None = None
        self._loader = held.enter_context(closing(Loader(self.scratch, self._stop)))
        session = Session(RunOptions(keep_transcripts=True, **settings), self.scratch, self._stop)
        self._session = held.enter_context(closing(session))
        driver, gpu = session.identify()
        session.take_gpu(_note)
        for line in display.heading(driver, gpu):
            _note(line.text)
        if driver.reference:
            held.callback(_note, display.REFERENCE_NOTICE)
        self._listener = held.enter_context(messages.listening(self.scratch))
        self.address = self._listener.getsockname()
        threading.Thread(target=self._accept, daemon=True).start()

    def _interrupted(self, number: int, _: object) -> None:
        if os.getpid() == self._owner:
            _note("interrupted")
            sys.exit(2)  # lit would count the rest as skipped, and exit with 0
        os._exit(128 + number)  # a worker that lit is ending

    def _close(self) -> None:
        if os.getpid() == self._owner:
            self._stop.set()
            self._held.close()
            if self._any_ran is False:
                _note(f"no verdict: {exits.NO_CASE_RAN}")

    def _accept(self) -> None:
        with suppress(OSError):
            while connection := self._listener.accept()[0]:
                threading.Thread(
                    target=messages.answer, args=[connection, self._reply], daemon=True
                ).start()

    def _reply(self, path: str) -> tuple[str, str]:
        try:
            status, text = self._judge(Path(path))
        except (CannotJudge, Stopped) as error:
            status, text = "refused", str(error)
        except Exception:
            status, text = "refused", traceback.format_exc()
        self._count(ran=status != "unsupported")
        return status, printable(text)

    def _count(self, *, ran: bool) -> None:
        """lit takes a run of unsupported cases for a pass, unless it has counted an error."""
        with self._counting:
            before, self._any_ran = self._any_ran, self._any_ran or ran
            self._lit_config.numErrors += (self._any_ran is False) - (before is False)

    def _judge(self, path: Path) -> tuple[str, str]:
        [(path, name)] = find_cases([path]).items()
        case = self._loader.load(path, name)
        result = self._session.judge(
            case, case.description.matching({}) if case.description else []
        )
        lines = display.case_details(result, self._loader.catalogue.visible_from(path.parent))
        if result.status == "pass":
            lines += display.transcripts(result)
        status = "expected" if result.expected_failure else result.status
        if result.mistake:
            status = "refused"
        if status == "inconclusive" and self._tolerant:
            status = "tolerated"
        return status, "\n".join(line.text for line in lines)


# Several suites in one lit process share a session, or they would wait for each other's lock.
_server = functools.cache(_Server)


def configure(config: Any, lit_config: Any) -> None:
    try:
        server = _server(lit_config)
    except CannotJudge as error:
        _note(str(error).replace("--driver ", "-Ddriver="))
        sys.exit(2)
    config.name = "cuconform"
    config.suffixes = {".test"}
    config.test_format = CaseFormat(server.address)
    config.test_exec_root = str(server.scratch)  # lit writes its timings there
