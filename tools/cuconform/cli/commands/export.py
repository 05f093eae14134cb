"""`cuconform export`"""

from __future__ import annotations

import argparse
from pathlib import Path

from cuconform.cli import flags
from cuconform.console import terminal
from cuconform.export.variant import export
from cuconform.options import axis_value
from cuconform.support import outputs
from cuconform.support.errors import CannotJudge, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs=1, type=Path, metavar="CASE", help="the case")
    add("--out", type=Path, required=True, metavar="FILE.cpp", help="the program to write")
    add(
        "--only",
        action="append",
        default=[],
        type=axis_value,
        metavar="AXIS=VALUE",
        help="narrows the variants, of which the first that fails is written, or else the first",
    )
    flags.add_driver_argument(parser, "the libcuda to record the calls on")
    flags.add_device_arguments(parser)


def main(args: argparse.Namespace) -> int:
    if args.device == "all":
        raise CannotJudge("export records on one GPU; give --device its ordinal or UUID")
    outputs.PROGRAM.check(args.out)
    options = flags.options_from(args)
    options.peers = options.peers or options.only.get("peer", [])
    text, chosen = export(options, terminal.note)
    outputs.PROGRAM.write(args.out, text)
    variant = " ".join(f"{axis}={value}" for axis, value in chosen.axes.items())
    outcome = "fails" if chosen.failure else "passes"
    print(
        printable(
            f"wrote {args.out}, {len(text.splitlines())} lines: {variant}, which {outcome} here"
        )
    )
    return 0
