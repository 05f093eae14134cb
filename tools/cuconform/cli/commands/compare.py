"""`cuconform compare`"""

from __future__ import annotations

import argparse
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cuconform import suite
from cuconform.cli import flags, terms
from cuconform.cli.commands import report as report_command
from cuconform.cli.commands.run import keep
from cuconform.console import display, terminal
from cuconform.console.display import Line
from cuconform.options import RunOptions
from cuconform.record import Record
from cuconform.record.exits import worst_exit_code
from cuconform.report.overview import Overview
from cuconform.runner import drivers
from cuconform.support import files, outputs
from cuconform.support.errors import CannotJudge
from cuconform.support.scratch import scratch_folder
from cuconform.upgrade import rerun, wording
from cuconform.upgrade.listing import RECORD_NAME
from cuconform.upgrade.terms import SAME_MODULE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "drivers",
        nargs="+",
        metavar="DRIVER",
        help="system, reference, a library or a folder. The first is the baseline, "
        "and runs without --preload",
    )
    add(
        "--cases",
        dest="paths",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="a case or a folder (default: the suite); repeatable",
    )
    add("--out", type=Path, metavar="FOLDER", help="write a record for each driver here")
    add("--report", type=Path, metavar="FILE", help="also write a report: .html, .xml or .md")
    add(
        "--reruns",
        type=flags.whole_number(),
        default=2,
        metavar="N",
        help="of each difference (default 2)",
    )
    terms.add_arguments(parser, want_driver=False)
    terms.add_verbose_argument(parser)
    flags.add_selection_arguments(parser)
    flags.add_device_arguments(parser)


def _sides(args: argparse.Namespace) -> list[RunOptions]:
    options = flags.options_from(args)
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


def _run(options: RunOptions, number: int, out: Path | None) -> Record:
    with closing(terminal.RunProgress()) as progress:
        run = suite.run_suite(options, progress)
    lines = [Line(f"JIT     {path}") for path in drivers.loaded_jit(run.driver)]
    if out:
        name = re.sub(r"[^\w.+-]", "_", wording.driver_name(run).replace(" ", ""))
        lines.append(keep(run, out / f"{number}-{name[:100]}.json"))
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


def main(args: argparse.Namespace) -> int:
    held_to, sides = terms.terms_from(args), _sides(args)
    if args.out:
        if RECORD_NAME.fullmatch(args.out.name) or args.out.is_file():
            raise CannotJudge(
                f"compare writes several records; give --out a folder, not {args.out}"
            )
        args.out.mkdir(parents=True, exist_ok=True)
        files.check_writable(args.out / "record.json")
    if args.report:
        outputs.REPORT.check(args.report)
    runs = [_run(options, number, args.out) for number, options in enumerate(sides, 1)]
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
    for run, diff in zip(candidates, diffs):
        lines += wording.diff_lines(baseline, run, diff, strict=args.strict, verbose=args.verbose)
        lines.append(Line(""))
    warned = any(SAME_MODULE in warning for diff in diffs for warning in diff.warnings)
    if not warned and not all(run.driver.reference for run in runs):
        lines.append(Line(f"The kernel module {SAME_MODULE}."))
    terminal.show(lines if lines[-1].text else lines[:-1])
    if args.report:
        report_command.write(Overview(runs, diffs, held_to), args.report)
    return worst_exit_code(diff.exit_code(strict=args.strict) for diff in diffs)
