"""`cuconform fuzz`"""

import argparse
import os
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cuconform import record
from cuconform.cli import Flag, flags
from cuconform.cli.commands import run
from cuconform.console import display, terminal
from cuconform.console.screen import Line
from cuconform.fuzz import campaign
from cuconform.fuzz.search import Found, Listener, Plan
from cuconform.support.errors import CannotJudge, plural

_MOST_CAUSES = 5
_PROGRESS_SECONDS = 30

FLAGS = [
    Flag("--seed N", "picks the programs (default 0)", flags.whole_number(), default=Plan.seed),
    Flag(
        "--seconds T",
        "start no program after this long (default 60, or no limit with --programs)",
        flags.seconds,
    ),
    Flag("--programs N", "run no more than this many programs", flags.whole_number(1)),
    Flag(
        "--kind KIND",
        f"only this kind of program (default {', '.join(Plan.kinds)})",
        choices=list(campaign.KINDS),
    ),
    Flag(
        "--avoid PATH...",
        "with --kind kernels, steer round the defects of these findings too",
        Path,
    ),
    Flag("--findings DIR", "write each shrunk failure here as a case", Path, default=Plan.findings),
    Flag(
        "--max-findings N",
        f"stop after this many different failures (default {Plan.max_findings}; "
        f"{campaign.MOST_FINDINGS['kernels']} for kernels)",
        flags.whole_number(1),
    ),
    Flag("--jobs N", "processes that share the GPU (default: up to 14)", flags.whole_number(1)),
    flags.EXPECT,
    flags.driver(),
    flags.OTHER_PTXAS,
    *flags.RECORDING,
    flags.ONE_DEVICE,
    *flags.SETTINGS,
]


class _Progress(terminal.RunProgress, Listener):
    def __init__(self) -> None:
        super().__init__()
        self._began = self._reported = time.monotonic()
        self._programs = self._findings = 0

    def finished(self, result: record.CaseResult) -> None:
        super().finished(result)
        self.counted(self._programs + 1)

    def counted(self, programs: int) -> None:
        """A log has no bar, so it gets a line now and then."""
        self._programs = programs
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=programs)
        now = time.monotonic()
        if now - self._reported >= _PROGRESS_SECONDS and not sys.stdout.isatty():
            self._reported = now
            counts = f"{plural(self._programs, 'program')}, {plural(self._findings, 'finding')}"
            terminal.show([Line(f"{now - self._began:.0f} s: {counts}")])

    def found(self, found: Found) -> None:
        self._findings += 1
        if reason := found.result.expected_failure:
            terminal.show([Line(f"EXPECTED {found.path}: {reason}", "yellow")])
            return
        lines = [Line(""), Line(f"{found.result.status.upper()} {found.path}", "bold red")]
        lines += [Line(f"  from {found.origin}", "dim")]
        lines += display.case_details(replace(found.result, purpose=""), {}, full=False)
        source = found.text.splitlines()
        if len(source) <= 40:
            lines += [Line(f"  {n:>2} | {line}".rstrip()) for n, line in enumerate(source, 1)]
        terminal.show(lines)


def _check_findings_folder(folder: Path) -> None:
    """It is made for the first finding, which is too late to learn that it cannot be."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise CannotJudge(f"--findings: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise CannotJudge(f"--findings: cannot write in {nearest}; name another folder")


def _summary(result: record.Record, plan: Plan) -> list[Line]:
    lines = [Line("")]
    kinds = [case for case in result.cases if not case.name.endswith(".test")]
    for case in kinds:
        title = display.case_line(case)
        extent = f"{case.purpose}, {plural(case.variants, 'variant')}"
        lines.append(title._replace(text=f"{title.text}: {extent}"))
        lines += [
            Line(f"  {each.status}: {each.cause} ({plural(each.count, 'variant')})", "dim")
            for each in case.findings[:_MOST_CAUSES]
        ]
    if result.gave_up:
        lines.append(Line(f"Gave up, as {result.gave_up}", "bold red"))
    programs = sum(int(case.observations[0].values[0].value) for case in kinds)
    count = len(result.cases) - len(kinds)
    found = f"{plural(count, 'finding')} in {plan.findings}" if count else "no finding"
    extent = f"{plural(programs, 'program')} in {result.summary.seconds:.1f} s"
    return [*lines, Line(f"{extent}: {found}", "bold")]


def main(args: argparse.Namespace) -> int:
    # The reference's own choices follow the same seed.
    options = replace(flags.options_from(args), seed=args.seed if args.personality else None)
    kind = args.kind
    if args.avoid and kind != "kernels":
        raise CannotJudge("--avoid is for --kind kernels")
    plan = Plan(
        args.seed,
        args.seconds or (float("inf") if args.programs else Plan.seconds),
        args.programs,
        (kind,) if kind else Plan.kinds,
        args.findings,
        args.max_findings or campaign.MOST_FINDINGS.get(kind, Plan.max_findings),
        args.jobs,
        tuple(args.avoid),
    )
    _check_findings_folder(plan.findings)
    if args.out:
        run.prepare_out(args.out, many=False)
    with closing(_Progress()) as progress, campaign.running(options, plan, progress) as result:
        progress.close()
        return run.conclude(result, _summary(result, plan), args)
