"""`cuconform compare`"""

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
from cuconform.cli.commands.run import keep, prepare_out
from cuconform.console import display, screen, terminal, usage
from cuconform.console.screen import Line, Part
from cuconform.judging.session import Session
from cuconform.options import RunOptions
from cuconform.profiles.marks import Programs
from cuconform.record import Record, summarize
from cuconform.record.model import IN_TURN
from cuconform.report.overview import Overview
from cuconform.runner import drivers, gpulock
from cuconform.runner.company import Company
from cuconform.support import outputs
from cuconform.support.errors import CannotJudge
from cuconform.support.scratch import scratch_folder
from cuconform.upgrade import rerun, turns, wording
from cuconform.upgrade.terms import SAME_MODULE, Terms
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


def _run(options: RunOptions, number: int, args: argparse.Namespace, sitting: str) -> Record:
    with closing(terminal.RunProgress(heading=args.verbose)) as progress:
        run = replace(suite.run_suite(options, progress), sitting=sitting)
    kept = [_keep(run, number, args.out)] if args.out else []
    if args.verbose or run.incomplete or any(line.style for line in kept):
        terminal.show([*kept, display.totals(run), Line("")])
    if run.incomplete:
        raise KeyboardInterrupt
    return run


def _doubts(options: RunOptions, run: Record) -> list[str]:
    loaded = run.driver.reference or drivers.loaded_jit(run.driver)
    doubt = f"{wording.driver_name(run)}: its JIT library was never loaded, so it was not tested"
    return [] if loaded or not drivers.own_jit(options.driver) else [doubt]


def _try_program(
    args: argparse.Namespace, sides: list[RunOptions], runs: list[Record], programs: Programs
) -> list[Part]:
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
        figures = [trying.figures(number) for number in range(len(runs))]
        company.label([each for side in figures for each in side], IN_TURN)
        for number, (run, result) in enumerate(zip(runs, results), 1):
            run.cases.append(result)
            run.figures += figures[number - 1]
            run.summary = summarize(run.cases, run.summary.seconds)
            if args.out:
                _keep(run, number, args.out)
        if (profile := trying.trials[0][0].profile).functions:
            programs.profiles.setdefault(profile.program, profile)
        return [usage.measured(trying, n) for n in range(1, len(runs))]


def _compare(
    args: argparse.Namespace, held_to: Terms, sides: list[RunOptions], first: Record
) -> int:
    runs = [first, *(_run(side, n, args, first.sitting) for n, side in enumerate(sides[1:], 2))]
    if args.reruns and turns.take_turns(sides, runs) and args.out:
        for number, run in enumerate(runs, 1):
            _keep(run, number, args.out)
    figures = _try_program(args, sides, runs, held_to.programs) if args.program else []
    doubts = [_doubts(options, run) for options, run in zip(sides, runs)]
    baseline, *candidates = runs
    diffs = [held_to.diff(baseline, run) for run in candidates]
    for diff, own_doubts in zip(diffs, doubts[1:]):
        diff.unjudged += doubts[0] + own_doubts
        if baseline.gave_up and not diff.unjudged:
            diff.unjudged.append(f"the old run gave up, as {baseline.gave_up}")
        if not baseline.driver.reference and SAME_MODULE not in "".join(diff.warnings):
            diff.warnings.append(f"the kernel module {SAME_MODULE}")
    try:
        rerun.count_recurrences(sides[0], list(zip(sides[1:], diffs)), args.reruns)
    except CannotJudge as error:  # what the first runs found still stands
        terminal.RunProgress().note(f"the differences could not be run again: {error}")

    overview = Overview(runs, diffs, held_to, figures)
    last = [Line(f"records {args.out}")] * bool(args.out)
    rows = screen.ROWS - screen.height(last) - bool(args.report)
    terminal.show(screen.lines(overview.screens, verbose=args.verbose, rows=rows) + last)
    if args.report:
        report_command.write(overview, args.report)
    return overview.verdict().code


def main(args: argparse.Namespace) -> int:
    held_to, sides = terms.terms_from(args), _sides(args)
    if args.program:
        program.require(args.program)
    if args.out:
        prepare_out(args.out, many=True)
    if args.report:
        outputs.REPORT.check(args.report)
    first = _run(sides[0], 1, args, uuid.uuid4().hex)
    with scratch_folder() as scratch:
        session = Session(sides[0], scratch, threading.Event(), first)
        with closing(session), session.keeping_driver_open():
            return _compare(args, held_to, sides, first)
