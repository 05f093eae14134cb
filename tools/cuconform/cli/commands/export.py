"""`cuconform export`"""

import argparse
from pathlib import Path

from cuconform.cli import Flag, flags
from cuconform.console import terminal
from cuconform.export.variant import export
from cuconform.options import axis_value
from cuconform.record.axes import format_axes
from cuconform.support import outputs
from cuconform.support.errors import printable

FLAGS = [
    Flag("paths CASE", "the case", Path, nargs=1),
    Flag("--out FILE.cpp", "the program to write", Path, required=True),
    Flag(
        "--only AXIS=VALUE...",
        "narrows the variants, of which the first that fails is written, or else the first",
        axis_value,
    ),
    flags.driver("the libcuda to record the calls on"),
    *flags.ON_ONE_DEVICE,
]


def main(args: argparse.Namespace) -> int:
    outputs.PROGRAM.check(args.out)
    options = flags.options_from(args)
    options.peers = options.peers or options.only.get("peer", [])
    text, chosen = export(options, terminal.note)
    outputs.PROGRAM.write(args.out, text)
    outcome = f"{format_axes(chosen.axes)}, which {'fails' if chosen.failure else 'passes'} here"
    print(printable(f"wrote {args.out}, {len(text.splitlines())} lines: {outcome}"))
    return 0
