"""`cuconform compare`"""

from __future__ import annotations

import argparse
import os
import re
import threading
import uuid
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from cuconform import suite
from cuconform.cli import Flag, flags, terms
from cuconform.cli.commands import report as report_command
from cuconform.cli.commands.run import keep
from cuconform.console import display, terminal, usage
from cuconform.console.display import Line
from cuconform.judging import measuring
from cuconform.options import RunOptions
from cuconform.profiles.marks import Programs
from cuconform.record import Record, summarize
from cuconform.record.exits import worst_exit_code
from cuconform.record.model import BUSY, IN_TURN
from cuconform.report.overview import Overview
from cuconform.runner import drivers, gpulock
from cuconform.runner.company import Company
from cuconform.support import files, outputs
from cuconform.support.errors import CannotJudge
from cuconform.support.scratch import scratch_folder
from cuconform.upgrade import relevance, rerun, turns, wording
from cuconform.upgrade.listing import RECORD_NAME
from cuconform.upgrade.terms import SAME_MODULE
from cuconform.watching import program
from cuconform.watching.comparison import Comparison

USAGE = "%(prog)s [flags] DRIVER [DRIVER ...] -- COMMAND..."
EPILOG = "COMMAND is a program of yours to compare too, if you like, with its arguments."
FLAGS = [
    Flag(
        "drivers DRIVER",
        "system, reference, a release such as 595, a library or a folder. The first is the "
        "baseline, and runs without --preload",
        nargs="+",
    ),
    Flag("--cases PATH...", "a case or a folder (default: the suite)", Path, dest="paths"),
    Flag("--out FOLDER", "write a record for each driver here", Path),
    Flag("--report FILE", "also write a report: .html, .xml or .md", Path),
    Flag("--reruns N", "of each difference", flags.whole_number(), default=2),
    Flag(
        "--time-limit SECONDS",
        "for each run of COMMAND (default: an hour, then 30 s and ten times the first run)",
        flags.whole_number(1),
        default=0,
    ),
    *terms.FOR_ANY_DRIVER,
    terms.VERBOSE,
    *flags.SELECTION,
    flags.any_device("the GPU (default 0)"),
    flags.SEED,
    *flags.SETTINGS,
]


def _sides(args: argparse.Namespace) -> list[RunOptions]:
    options = flags.options_from(args)
    if args.program and args.device == "all":
        options.device = "0"
    if options.device == "all":
        raise CannotJudge("compare takes one GPU; for all, diff two folders from run --device all")
    first, *others = args.drivers
    if not others and not options.preload:
        raise CannotJudge("compare needs a second driver, or an interposer given with --preload")
    sides = [replace(options, driver=first, preload=[])]
    sides += [replace(options, driver=driver) for driver in others or [first]]
    with scratch_folder() as scratch:
        for side in sides:  # a misspelt last driver should not cost a whole run
            drivers.launch_for(side, scratch)
    return sides


def _keep(run: Record, number: int, out: Path) -> Line:
    name = re.sub(r"[^\w.+-]", "_", wording.driver_name(run).replace(" ", ""))
    return keep(run, out / f"{number}-{name[:100]}.json")


def _run(options: RunOptions, number: int, out: Path | None, sitting: str) -> Record:
    with closing(terminal.RunProgress()) as progress:
        run = replace(suite.run_suite(options, progress), sitting=sitting)
    lines = [Line(f"JIT     {path}") for path in drivers.loaded_jit(run.driver)]
    if out:
        lines.append(_keep(run, number, out))
    terminal.show([*lines, display.totals(run), Line("")])
    if run.incomplete:
        raise KeyboardInterrupt
    return run


def _doubts(options: RunOptions, run: Record) -> list[str]:
    if (
        run.driver.reference
        or drivers.loaded_jit(run.driver)
        or not drivers.own_jit(options.driver)
    ):
        return []
    return [
        f"{wording.driver_name(run)}: its own JIT library was never loaded, so it was not tested"
    ]


def _try_program(
    args: argparse.Namespace, sides: list[RunOptions], runs: list[Record], programs: Programs
) -> list[list[Line]]:
    """Adds its result to each record, and its profile to `programs`. Gives each side's figures."""
    with scratch_folder() as scratch, ExitStack() as held:
        if uuids := [run.gpu.uuid for run in runs if not run.driver.reference]:
            held.enter_context(gpulock.holding(uuids[0], threading.Event(), terminal.note))
        given = [drivers.launch_for(side, scratch).users_environment() for side in sides]
        if (args.device or args.peers) and "all" not in (
            gpus := [sides[0].device, *sides[0].peers]
        ):
            seen = os.environ.get(drivers.VISIBLE, "").split(",")
            names = {str(ordinal): name for ordinal, name in enumerate(seen) if name}
            chosen = ",".join(dict.fromkeys(names.get(gpu, gpu) for gpu in gpus))
            given = [{**each, drivers.VISIBLE: chosen} for each in given]
        trying = Comparison(args.program, [(r.driver, g) for r, g in zip(runs, given)], scratch)
        company = Company(runs[0].driver, runs[0].gpu)
        results = trying.run(args.reruns, args.time_limit, args.timeout_scale)
        company.look()
        for number, (run, result) in enumerate(zip(runs, results), 1):
            run.cases.append(result)
            for each in trying.figures(number - 1):
                how = BUSY if measuring.is_disturbed(each, company) else IN_TURN
                run.figures.append(replace(each, taken=how * len(each.samples)))
            run.summary = summarize(run.cases, run.summary.seconds)
            if args.out:
                _keep(run, number, args.out)
        if (profile := trying.trials[0][0].profile).functions:
            programs.profiles.setdefault(profile.program, profile)
        return [usage.comparison_lines(trying, n, args.verbose) for n in range(1, len(runs))]


def main(args: argparse.Namespace) -> int:
    held_to, sides = terms.terms_from(args), _sides(args)
    if args.program:
        program.require(args.program)
    if args.out:
        if RECORD_NAME.fullmatch(args.out.name) or args.out.is_file():
            raise CannotJudge(
                f"compare writes several records; give --out a folder, not {args.out}"
            )
        args.out.mkdir(parents=True, exist_ok=True)
        files.check_writable(args.out / "record.json")
    if args.report:
        outputs.REPORT.check(args.report)
    sitting = uuid.uuid4().hex
    runs = [_run(options, number, args.out, sitting) for number, options in enumerate(sides, 1)]
    if args.reruns and turns.take_turns(sides, runs) and args.out:
        for number, run in enumerate(runs, 1):
            _keep(run, number, args.out)
    figures = (
        _try_program(args, sides, runs, held_to.programs) if args.program else [[]] * len(runs)
    )
    doubts = [_doubts(options, run) for options, run in zip(sides, runs)]
    baseline, *candidates = runs
    diffs = [held_to.diff(baseline, run) for run in candidates]
    for diff, own_doubts in zip(diffs, doubts[1:]):
        diff.unjudged += doubts[0] + own_doubts
        if baseline.gave_up and not diff.unjudged:
            diff.unjudged.append(f"the old run gave up, as {baseline.gave_up}")
    try:
        rerun.count_recurrences(sides[0], list(zip(sides[1:], diffs)), args.reruns)
    except CannotJudge as error:  # what the first runs found still stands
        terminal.RunProgress().note(f"the differences could not be run again: {error}")

    lines = []
    for run, diff, own in zip(candidates, diffs, figures):
        more = relevance.lines(held_to.programs, [run], [diff], verbose=args.verbose) + own
        lines += wording.diff_lines(
            baseline, run, diff, more, strict=args.strict, verbose=args.verbose
        )
        lines.append(Line(""))
    warned = any(SAME_MODULE in warning for diff in diffs for warning in diff.warnings)
    if not warned and not all(run.driver.reference for run in runs):
        lines.append(Line(f"The kernel module {SAME_MODULE}."))
    terminal.show(lines if lines[-1].text else lines[:-1])
    if args.report:
        report_command.write(
            Overview(runs, diffs, held_to, [x for own in figures for x in own]), args.report
        )
    return worst_exit_code(diff.exit_code(strict=args.strict) for diff in diffs)
