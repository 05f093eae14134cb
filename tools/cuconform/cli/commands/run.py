"""`cuconform run`"""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from cuconform import record, suite
from cuconform.cli import Flag, flags
from cuconform.console import display, screen, terminal
from cuconform.console.screen import Line
from cuconform.options import RunOptions
from cuconform.profiles.marks import Programs
from cuconform.record import exits
from cuconform.runner.drivers import VISIBLE, this_host
from cuconform.support import files, outputs
from cuconform.support.errors import CannotJudge
from cuconform.upgrade import summary
from cuconform.upgrade.listing import RECORD_NAME, UNTESTED
from cuconform.upgrade.terms import Terms

FLAGS = [
    flags.PATHS,
    flags.driver(),
    *flags.RECORDING,
    Flag("--fail-fast", "stop at the first failing case"),
    Flag(
        "--seconds N",
        "spend at most this long, on the variants that catch most, across all areas",
        flags.seconds,
    ),
    flags.EXPECT,
    flags.PROFILE,
    Flag("--trace", "show each driver call and the packed arguments"),
    Flag("-v --verbose", "show every case, finding and observation"),
    *flags.SELECTION,
    flags.any_device("the GPU", default="0"),
    flags.SEED,
    *flags.SETTINGS,
    flags.OTHER_PTXAS,
]


def prepare_out(out: Path, many: bool) -> None:
    if many and not out.is_dir():
        if RECORD_NAME.fullmatch(out.name) or out.exists():
            raise CannotJudge(f"there are several records; give --out a folder, not {out}")
        out.mkdir(parents=True, exist_ok=True)
    if out.is_dir():
        files.check_writable(out / "record.json")
    else:
        outputs.RECORD.check(out)


def _file_name(host: str, gpu: str, suffix: str) -> str:
    return re.sub(r"[^\w.-]", "_", f"{host}-{gpu}") + suffix


def _record_path(out: Path, result: record.Record) -> Path:
    if not out.is_dir():
        return out
    return out / _file_name(result.host.name, result.gpu.uuid or "unknown", ".json")


def keep(result: record.Record, path: Path) -> Line:
    """Writes the record, and says where it is."""
    written = outputs.keep_result(outputs.RECORD, path, record.dumps(result))
    if written != path:
        return Line(f"record  {written}, so as not to replace {path}", "yellow")
    return Line(f"record  {path}")


def _save(result: record.Record, out: Path | None) -> list[Line]:
    if not out:
        return []
    said = keep(result, path := _record_path(out, result))
    earlier = outputs.incomplete_beside(path)  # `fleet` would go on counting it
    if not (result.incomplete or result.gave_up) and out.is_dir() and outputs.RECORD.is_in(earlier):
        earlier.unlink()
    return [said]


def conclude(result: record.Record, lines: list[Line], args: argparse.Namespace) -> int:
    """Writes the record, shows the lines and gives the exit code."""
    code = exits.exit_code(result, allow_inconclusive=args.allow_inconclusive)
    try:
        lines += _save(result, args.out)
    finally:
        why = exits.why_unjudged(result, allow_inconclusive=args.allow_inconclusive)
        lines += [Line(f"No verdict: {why}".partition("\n")[0], "yellow")] * (code == 2)
        terminal.show(lines + summary.notice(result))
    return code


def _show(runs: list[record.Record], kept: list[Line], args: argparse.Namespace) -> None:
    """The heading counts towards the screen. That of one device was shown as its run began."""
    held_to = Terms(allow_inconclusive=args.allow_inconclusive, programs=args.programs)
    verdicts = [summary.of_run(run, held_to) for run in runs]
    for number, (run, each) in enumerate(zip(runs, verdicts) if runs[1:] else []):
        text = f"device {run.gpu.ordinal} ({run.gpu.uuid}): {each.answer.text}"
        verdicts[number] = each._replace(answer=each.answer._replace(text=text))
    if kept[1:]:  # those in colour are not where they were meant to be
        kept = [Line(f"records {args.out}"), *(line for line in kept if line.style)]
    heading = display.heading(runs[0].driver, record.Gpu() if runs[1:] else runs[0].gpu)
    last = kept + summary.notice(*runs)
    rows = screen.ROWS - screen.height(heading + last)
    listed = [line for run in runs for line in display.listed(run, verbose=args.verbose)]
    verdict = screen.lines(verdicts, verbose=args.verbose, rows=rows)
    terminal.show(heading * (args.device == "all") + listed + verdict + last)


def _run_on_every_gpu(options: RunOptions, args: argparse.Namespace) -> Iterator[int]:
    from cuconform.node.gpus import run_on_each  # slow to import

    named, runs, kept = [], [], []
    for outcome in run_on_each(options, terminal.note):
        named.append(bool(outcome.record and outcome.record.gpu.uuid))
        try:
            if args.out:  # or else `fleet` would pass the node on its other GPUs
                mark = args.out / _file_name(this_host().name, outcome.device, UNTESTED)
                mark.unlink(missing_ok=True)
                if not outcome.record:
                    with suppress(CannotJudge):
                        files.write_text(mark, f"{outcome.problem}\n")
            if not (result := outcome.record):
                raise CannotJudge(outcome.problem)
            runs.append(result)
            kept += _save(result, args.out)
            yield exits.exit_code(result, allow_inconclusive=args.allow_inconclusive)
        except CannotJudge as error:  # one unusable GPU must not hide the others
            terminal.note(f"device {outcome.device}: {error}")
            yield 2
    if runs:
        _show(runs, kept, args)
    # The record of a driver that named no GPU is replaced by those of the GPUs that it now has.
    if args.out and named and all(named) and VISIBLE not in os.environ:
        earlier = args.out / _file_name(this_host().name, "unknown", ".json")
        if outputs.RECORD.is_in(earlier):
            earlier.unlink()


def main(args: argparse.Namespace) -> int:
    options = flags.options_from(args)
    options.seconds, args.programs = args.seconds or 0.0, Programs.read(args.profile)
    if args.ptxas and not (options.paths or options.areas or options.rules):
        options.areas = ["compiler"]
    if args.seconds and options.device == "all":
        options.peers = []  # pairs must wait until every GPU's own run has ended
    if args.out:
        prepare_out(args.out, many=options.device == "all")
    if options.device == "all":
        return exits.worst_exit_code(_run_on_every_gpu(options, args))
    with closing(terminal.RunProgress()) as progress:
        result = suite.run_suite(options, progress)
    kept = []
    try:
        kept = _save(result, args.out)
    finally:
        _show([result], kept, args)
    return exits.exit_code(result, allow_inconclusive=args.allow_inconclusive)
