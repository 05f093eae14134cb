"""Loads cases and refuses bad ones. `lint`, `run` and plain lit all come through here."""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cuconform.cases.catalogue import Catalogue
from cuconform.cases.directives import Directives, read_directives
from cuconform.cases.discovery import find_cases
from cuconform.cases.features import GPU_FAULTS
from cuconform.record import Rule
from cuconform.record.model import REQUIRED_LEVELS
from cuconform.runner.description import Description, describe
from cuconform.runner.process import Launch, Runner
from cuconform.support import layout
from cuconform.support.errors import CannotJudge, CaseError, Stopped, refuse, suggest

_RUNNERS = 8


@dataclass
class Case:
    name: str
    path: Path
    directives: Directives
    # None when the RUN lines run no statements, or first make the PTX that those load.
    description: Description | None
    named: bool = False  # the user asked for this very case, so no shorter run leaves it out

    @property
    def shipped(self) -> bool:
        return self.path == layout.CASES / self.name

    @property
    def needs_two_devices(self) -> bool:
        return bool(self.description and self.description.devices > 1)

    @property
    def faults_gpu(self) -> bool:
        return GPU_FAULTS in " ".join(self.directives.conditions["REQUIRES"])

    @property
    def uses_client(self) -> bool:
        return any("%client" in command for _, command in self.directives.run)

    @property
    def starts_process(self) -> bool:
        """Even on a machine with one device."""
        described = self.description
        return not (self.directives.stock and described and not described.isolated)

    @property
    def has_second_process(self) -> bool:
        return bool(re.search(r"^\s*process\b", self.directives.text, re.MULTILINE))

    @property
    def measures(self) -> bool:
        return self.gives_figures or self.seeks_leaks

    @property
    def seeks_leaks(self) -> bool:
        return any("leaks: " in check.pattern for check in self.directives.checks)

    @property
    def gives_figures(self) -> bool:
        return any(check.pattern.startswith("measured ") for check in self.directives.checks)

    @property
    def needs_own_process(self) -> bool:
        return self.starts_process or self.needs_two_devices

    def digest(self) -> str:
        """Changes when the case or a file that it loads does."""
        digest = hashlib.sha256(self.directives.text.encode())
        for file in self.description.files if self.description else []:
            digest.update(b"\0" + file.read_bytes().replace(b"\r\n", b"\n"))
        return digest.hexdigest()[:16]


class Chosen(NamedTuple):
    case: Case
    variants: list[int]


class Loader:
    """Safe to call from several threads. Its runners never open a driver."""

    def __init__(
        self,
        scratch: Path,
        stop: threading.Event | None = None,
        warn: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._warn = warn
        self.catalogue = Catalogue()
        self._scratch, self._stop = scratch, stop or threading.Event()
        self._reading = threading.Lock()
        self._idle: list[Runner] = []

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def load(self, path: Path, name: str) -> Case:
        return self._described(self._read(path, name))

    def _read(self, path: Path, name: str) -> Case:
        with self._reading:
            rules = self.catalogue.note_case(name, path.parent)
            directives = read_directives(path, rules)
            for warning in directives.warnings:
                self._warn(warning)
        _check_required_rules(path, directives, rules)
        if not directives.rules and layout.CASES in path.parents:
            raise CaseError(path, 1, 1, "a shipped case needs a RULES line")
        return Case(name, path, directives, None)

    def _described(self, case: Case) -> Case:
        commands = " ".join(command for _, command in case.directives.run)
        runs_itself = "%run %s" in " ".join(commands.split()) and "--ptx" not in commands
        if runs_itself or case.uses_client:
            case.description = self._describe(case.path)
            _check_against_variants(case.directives, case.description)
        return case

    def _describe(self, path: Path) -> Description:
        if self._stop.is_set():
            raise Stopped
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = Runner(Launch(), self._scratch, self._stop)
        try:
            return describe(runner, path)
        except BaseException as error:
            if not isinstance(error, CaseError):
                runner.close()  # it may be in the middle of an answer
            raise
        finally:
            self._idle += [runner] * runner.is_open

    def load_all(self, names: dict[Path, str]) -> list[Case]:
        with closing(self):
            cases, problems = self.load_each(names)
        refuse(problems, "cases")
        return cases

    def load_each(self, names: dict[Path, str]) -> tuple[list[Case], list[str]]:
        """The good cases, and a message for each bad one."""
        layout.runner()  # if it is missing, say so once
        cases, problems = [], []
        with ThreadPoolExecutor(_RUNNERS) as pool:  # they describe cases while we read the next
            loading: list[Future[Case]] = []
            for path, name in names.items():
                try:
                    loading.append(pool.submit(self._described, self._read(path, name)))
                except CannotJudge as error:
                    loading.append(Future())
                    loading[-1].set_exception(error)
            for each in loading:
                try:
                    cases.append(each.result())
                except CannotJudge as error:
                    problems.append(str(error))
        return cases, list(dict.fromkeys(problems))


def require_cases(
    paths: Sequence[Path], warn: Callable[[str], None] = lambda _: None
) -> dict[Path, str]:
    if names := find_cases(paths, warn):
        return names
    where = ", ".join(map(str, paths or [layout.CASES]))
    raise CannotJudge(f"no case was selected: there is no .test file in {where}; name another path")


def _check_required_rules(path: Path, directives: Directives, rules: Mapping[str, Rule]) -> None:
    required = [name for name in directives.rules if rules[name].level in REQUIRED_LEVELS]
    if required and all(check.pattern.startswith("observed ") for check in directives.checks):
        name = required[0]
        message = f"{name} is a '{rules[name].level}' rule, but the case only observes"
        raise CaseError(path, directives.checks[0].line, 1, f"{message}; check a result too")


def _check_against_variants(directives: Directives, description: Description) -> None:
    path, checks = description.path, directives.checks
    if not description.variants:
        raise CaseError(path, 1, 1, "the case has no variant, so it could never fail")
    known = {name for check in checks for name in check.names_captured()}
    known |= set.intersection(*map(set, description.defines))
    for check in checks:
        for name, column in check.names_used():
            if name not in known:
                hint = suggest(name, known) or "; no 'vary' defines it"
                raise CaseError(path, check.line, column, f"unknown variable '{name}'{hint}")
    if not directives.stock:
        return
    positive = {check.prefix for check in checks if check.lines_matched}
    lists = dict.fromkeys(tuple(description.prefixes_of(*each)) for each in description.variants)
    for prefixes in lists:
        if positive.isdisjoint(["CHECK", *prefixes]):
            message = f"no check line applies to the variants with prefixes {', '.join(prefixes)}"
            raise CaseError(path, checks[0].line, 1, f"{message}, so they could never fail")
    applied = {"CHECK"}.union(*lists)
    for check in checks:
        if check.prefix not in applied:
            message = f"no variant has the prefix {check.prefix}, so this line is never checked"
            raise CaseError(path, check.line, 1, message)
