"""Holds transcripts to check lines with LLVM's FileCheck.

Starting FileCheck costs far more than a variant does. So equal jobs are checked once, and the
distinct jobs of a case go into one call, each fenced by labels that confine its checks to its own
transcript. A job passes only as part of a call that exited with 0.
"""

from __future__ import annotations

import bisect
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cuconform.checking.checks import Check
from cuconform.support import layout
from cuconform.support.errors import CannotJudge, CaseError
from cuconform.support.scratch import memory_file, path_of

_FLAGS = ("--match-full-lines", "--implicit-check-not={{.}}", "--dump-input=never")
_ERROR = re.compile(r"^(?:/proc/\d+/fd/\d+:(\d+)|command line:\d+):\d+: error: (.*)$", re.MULTILINE)
_INPUT_NOTE = re.compile(r"^<stdin>:(\d+):(\d+): note: (scanning from|found|'next' match)", re.M)


class Job(NamedTuple):
    checks: tuple[Check, ...]
    lines: tuple[str, ...]

    def unrolled(self) -> list[Check]:
        """FileCheck does not apply --implicit-check-not among the matches of a -COUNT line."""
        plain = [c._replace(suffix=re.sub(r"-COUNT-\d+", "", c.suffix)) for c in self.checks]
        return [a for a, c in zip(plain, self.checks) for _ in range(c.lines_matched or 1)]


class Mismatch(NamedTuple):
    line: int  # in the case; 0 when no check line is to blame
    expected: str  # empty when the transcript has a line too many
    actual: str  # empty when the transcript ended early


class FileCheck:
    def __init__(self, scratch: Path) -> None:
        self._program = layout.filecheck()
        self._loader: list[Path] = []
        self._scratch = scratch
        self._fence = f"variant-{os.urandom(8).hex()}"
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith("FILECHECK_")}
        if self._program.parent == layout.ROOT:
            self._environment["LD_LIBRARY_PATH"] = layout.FILECHECK_LIBRARIES.name
            self._loader = [layout.FILECHECK_LOADER] if layout.FILECHECK_LOADER.exists() else []
        self._test_itself()

    def _test_itself(self) -> None:
        """A pass means nothing from a checker that has not been seen to fail."""
        checks = (Check("CHECK", "", "out = 5", 1, 1),)
        wrong = [("out = 6",), ("out = 57",), ("OUT = 5",), ("out = 5", "error"), ()]
        jobs = [Job(checks, lines) for lines in [("out = 5",), *wrong]]
        if set(self._call(Path("its self-test"), jobs)) != set(jobs[1:]):
            raise CannotJudge(
                f"{self._program} cannot tell a wrong transcript from a right one; "
                "set CUCONFORM_FILECHECK to LLVM's own FileCheck"
            )

    def check(self, case: Path, jobs: Iterable[Job]) -> dict[Job, Mismatch | None]:
        left = list(dict.fromkeys(jobs))
        results: dict[Job, Mismatch | None] = {}
        # A case's own labels could match beyond the fence.
        labelled = any(check.suffix == "-LABEL" for job in left for check in job.checks)
        for batch in [[job] for job in left] if labelled else [left]:
            while batch and (failures := self._call(case, batch)):
                results.update(failures)
                batch = [job for job in batch if job not in failures]
            results.update((job, _line_between_dags(job)) for job in batch)
        return results

    def validate(self, case: Path, checks: Iterable[tuple[Check, ...]]) -> None:
        """Raises CaseError for a pattern that FileCheck cannot read."""
        self._call(case, [Job(each, ()) for each in checks])

    def _call(self, case: Path, jobs: list[Job]) -> dict[Job, Mismatch]:
        script: list[str] = []
        text: list[str] = []
        script_starts, text_starts = [], []
        for number, job in enumerate([*jobs, Job((), ())]):
            script.append(f"CHECK-LABEL: {self._fence} {number}")
            text.append(f"{self._fence} {number}")
            script_starts.append(len(script))
            text_starts.append(len(text))
            script += [f"CHECK{check.suffix}: {check.pattern}" for check in job.unrolled()]
            text += [line.replace("\n", "\\n").replace("\r", "\\r") for line in job.lines]
        code, output = self._execute(script, text)
        if code == 0 and not _ERROR.search(output):
            return {}
        failures: dict[Job, Mismatch] = {}
        errors = list(_ERROR.finditer(output))
        for error, end in zip(errors, [*(e.start() for e in errors[1:]), len(output)]):
            note = _INPUT_NOTE.search(output, error.end(), end)
            if error[1]:
                number = min(bisect.bisect(script_starts, int(error[1])), len(jobs)) - 1
                position = int(error[1]) - script_starts[number] - 1
                blamed = jobs[number].unrolled()[position:][:1] if position >= 0 else []
            elif note:
                number, blamed = bisect.bisect(text_starts, int(note[1])) - 1, []
            else:
                continue
            if code == 2 and blamed:
                raise CaseError(case, blamed[0].line, blamed[0].column, error[2])
            job = jobs[number]
            at = int(note[1]) - text_starts[number] - 1 if note else len(job.lines)
            if note and note[3] == "scanning from" and (note[2] != "1" or at < 0):
                at += 1  # the scan began at the end of the last line that matched
            failures.setdefault(job, _mismatch(job, blamed[0] if blamed else None, at))
        if code != 1 or not failures:
            raise CannotJudge(f"{self._program} failed on {case} with code {code}: {output}")
        return failures

    def _execute(self, script: list[str], text: list[str]) -> tuple[int, str]:
        checks = "\n".join([*script, ""]).encode(errors="replace")
        with memory_file(checks, self._scratch) as file:
            done = subprocess.run(
                [*self._loader, str(self._program), path_of(file), *_FLAGS],
                input="\n".join([*text, ""]).encode(errors="replace"),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=self._environment,
                cwd=layout.ROOT,  # keeps a colon in the bundle's path out of LD_LIBRARY_PATH
                start_new_session=True,  # Ctrl-C must not look like a failed check
                check=False,
            )
        return done.returncode, done.stderr.decode(errors="replace")


def _mismatch(job: Job, check: Check | None, at: int) -> Mismatch:
    actual = job.lines[at] if 0 <= at < len(job.lines) else ""
    if check and check.suffix == "-NOT":
        return Mismatch(check.line, f"anything but {check.pattern}", actual)
    wanted = [each for each in job.checks for _ in range(each.lines_matched)]
    if check is None and len(wanted) == len(job.lines) and 0 <= at < len(wanted):
        check = wanted[at]  # FileCheck skipped a wrong line and matched a later one
    return Mismatch(check.line, check.pattern, actual) if check else Mismatch(0, "", actual)


def _line_between_dags(job: Job) -> Mismatch | None:
    """FileCheck does not apply --implicit-check-not among the matches of -DAG lines."""
    wanted = [check.pattern for check in job.unrolled() if check.lines_matched]
    if any(check.suffix == "-DAG" for check in job.checks) and len(job.lines) > len(wanted):
        return Mismatch(0, "", next(iter(Counter(job.lines) - Counter(wanted))))
    return None
