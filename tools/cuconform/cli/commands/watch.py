"""`cuconform watch`"""

from __future__ import annotations

import argparse
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

from cuconform.cli import flags
from cuconform.console import terminal, usage
from cuconform.profiles import model
from cuconform.runner import drivers
from cuconform.support import files, outputs
from cuconform.support.errors import CannotJudge
from cuconform.support.scratch import scratch_folder
from cuconform.watching import program
from cuconform.watching.watcher import WHOLE, Watcher, system_driver


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_program_argument(parser, "the program to watch")
    flags.add_driver_argument(parser, "the libcuda to run it on")
    add = parser.add_argument
    add(
        "--out",
        type=Path,
        default=Path("profile.json"),
        metavar="PROFILE",
        help="(default profile.json)",
    )
    add("-v", "--verbose", action="store_true", help="shorten no list of the summary")
    add("--logs", type=Path, metavar="FOLDER", help=argparse.SUPPRESS)


def main(args: argparse.Namespace) -> int:
    program.require(args.program)
    outputs.PROFILE.check(args.out)

    def save(profile: model.Profile) -> None:
        with suppress(CannotJudge):  # the program goes on, and the last try says why
            if profile.functions and not files.is_stream(args.out):
                outputs.PROFILE.write(args.out, model.dumps(profile))

    with scratch_folder() as scratch:
        given = drivers.launch_for(flags.options_from(args), scratch).users_environment()
        driver = drivers.library_of(args.driver) or system_driver()
        run = program.Run(args.program, Watcher(driver, scratch, WHOLE if args.logs else ""))
        run.in_foreground(given, save)
        profile = run.profile()
        for library in run.watcher.gone_round():
            terminal.note(
                f"a process loaded {library} without the watcher, so its calls are missing"
            )
        if args.logs:
            args.logs.mkdir(parents=True, exist_ok=True)
            for log in run.watcher.logs():
                (args.logs / log.name).write_bytes(log.read_bytes())
    code = run.code or 0
    if not profile.functions:
        terminal.note(
            f"the program {profile.ended} and never called the driver; there is no profile"
        )
        code = code or 2
    else:
        outputs.PROFILE.write(args.out, model.dumps(profile))
        with redirect_stdout(sys.stderr):  # the program's output stays its own
            terminal.show(usage.summary(profile, args.out, verbose=args.verbose))
    return code if code >= 0 else 128 - code
