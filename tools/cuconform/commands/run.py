"""`cuconform run`"""

from __future__ import annotations

import argparse
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cuconform import display, files, record, suite, terminal
from cuconform.errors import CannotJudge
from cuconform.options import (
    PERSONALITIES,
    RunOptions,
    axis_value,
    group_by_axis,
    timeout_scale,
)
from cuconform.upgrade import known


def _device(text: str) -> str:
    if not re.fullmatch(r"all|[0-9]{1,6}|(GPU|MIG)-\S+", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not an ordinal, a GPU-... UUID or all")
    return text


def add_selection_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that choose cases and variants, for any command that runs the suite."""
    add = parser.add_argument_group("selection").add_argument
    add("--quick", action="store_true", help="a few variants of each case")
    add("--area", action="append", default=[], help="only this top folder; repeatable")
    add("--rule", action="append", default=[], help="only this rule, prefix or glob; repeatable")
    add(
        "--only",
        action="append",
        default=[],
        type=axis_value,
        metavar="AXIS=VALUE",
        help="only the variants with this value; repeatable",
    )


def add_device_arguments(parser: argparse.ArgumentParser, *, seed: bool = True) -> None:
    """The flags that set up a driver, except for --driver itself."""
    add = parser.add_argument_group("driver settings").add_argument
    add("--device", default="0", type=_device, metavar="N|UUID|all", help="the GPU (default 0)")
    add(
        "--preload",
        action="append",
        default=[],
        type=Path,
        metavar="LIB",
        help="an interposer to load into the runner",
    )
    add("--personality", choices=PERSONALITIES, help="how the reference schedules work")
    if seed:
        add("--seed", type=int, metavar="N", help="the reference's random seed")
    add(
        "--timeout-scale",
        type=timeout_scale,
        default=1.0,
        metavar="X",
        help="multiply every window and deadline, as for a simulator",
    )


def add_driver_and_record_arguments(parser: argparse.ArgumentParser) -> None:
    """--driver, and the flags that `conclude` reads."""
    add = parser.add_argument
    add(
        "--driver",
        default="system",
        metavar="system|reference|FILE",
        help="the libcuda to test, or a folder that holds one (default system)",
    )
    add(
        "--out",
        type=Path,
        metavar="RECORD",
        help="write the record to this file, or in this folder",
    )
    add("--allow-inconclusive", action="store_true", help="never exit 2 for inconclusive cases")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="PATH", help="cases or folders (default: the suite)")
    add_driver_and_record_arguments(parser)
    add("--fail-fast", action="store_true", help="stop at the first failing case")
    add(
        "--expect",
        action="append",
        default=[],
        type=lambda name: known.SHIPPED if name == "shipped" else Path(name),
        metavar="FILE|shipped",
        help="known failures, which then do not fail the run; repeatable",
    )
    add("--trace", action="store_true", help="show each driver call and the packed arguments")
    add("-v", "--verbose", action="store_true", help="show every case, finding and observation")
    add_selection_arguments(parser)
    add_device_arguments(parser)


def options_from(args: argparse.Namespace) -> RunOptions:
    """Reads whichever of this command's flags `args` has."""
    given = vars(args)
    same = ("paths", "driver", "device", "preload", "personality", "seed", "timeout_scale")
    return RunOptions(
        **{name: given[name] for name in (*same, "quick", "fail_fast", "trace") if name in given},
        only=group_by_axis(given.get("only", [])),
        rules=given.get("rule", []),
        expect=given.get("expect", []),
        areas=given.get("area", []),
    )


def prepare_out(out: Path, many: bool) -> None:
    if out.suffix in (".test", ".ptx", ".toml"):
        raise CannotJudge(f"--out names the record to write, and {out} looks like part of a case")
    if many and not out.is_dir():
        if out.suffix == ".json" or out.exists():
            raise CannotJudge(
                f"--device all writes a record per GPU; give --out a folder, not {out}"
            )
        out.mkdir(parents=True, exist_ok=True)
    files.check_writable(out / "record.json" if out.is_dir() else out)


def _record_path(out: Path, result: record.Record) -> Path:
    if not out.is_dir():
        return out
    name = f"{result.host.name}-{result.gpu.uuid or 'unknown'}"
    return out / (re.sub(r"[^\w.-]", "_", name) + ".json")


def _run_one(options: RunOptions, args: argparse.Namespace) -> tuple[record.Record, int]:
    with closing(terminal.RunProgress()) as progress:
        result = suite.run_suite(options, progress)
    lines = display.report(result, verbose=args.verbose)
    if names := known.known_to_suite(result):
        advice = (
            f"Known of this driver release, and accepted by --expect shipped: {', '.join(names)}"
        )
        lines.append(display.Line(advice, "yellow"))
    return result, conclude(result, lines, args)


def conclude(result: record.Record, lines: list[display.Line], args: argparse.Namespace) -> int:
    """Writes the record, shows the lines and gives the exit code."""
    code = suite.exit_code(result, allow_inconclusive=args.allow_inconclusive)
    try:
        if args.out:
            path = _record_path(args.out, result)
            record.write(result, path)
            lines.append(display.Line(f"record  {path}"))
    finally:
        if code == 2:
            why = suite.why_unjudged(result, allow_inconclusive=args.allow_inconclusive)
            lines.append(display.Line(f"No verdict: {why}", "yellow"))
        if result.driver.reference:
            lines.append(display.Line(display.REFERENCE_NOTICE, "yellow"))
        terminal.show(lines)
    return code


def main(args: argparse.Namespace) -> int:
    options = options_from(args)
    if args.out:
        prepare_out(args.out, many=options.device == "all")
    if options.device != "all":
        return _run_one(options, args)[1]
    codes = set()
    for ordinal in range(len(suite.list_devices(replace(options, device="0"))) or 1):
        try:
            result, code = _run_one(replace(options, device=str(ordinal)), args)
        except CannotJudge as error:  # one unusable GPU must not hide the others
            terminal.RunProgress().note(f"device {ordinal}: {error}")
            codes.add(2)
            continue
        codes.add(code)
        if result.incomplete:
            break
    return 1 if 1 in codes else max(codes)
