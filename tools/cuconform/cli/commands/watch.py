"""`cuconform watch`"""

import argparse
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

from cuconform.cli import Flag, flags
from cuconform.console import terminal, usage
from cuconform.profiles import model
from cuconform.runner import drivers
from cuconform.skeleton import program as skeleton
from cuconform.support import files, outputs
from cuconform.support.errors import CannotJudge
from cuconform.support.scratch import scratch_folder
from cuconform.watching import program
from cuconform.watching.watcher import WHOLE, Watcher, system_driver

USAGE = "%(prog)s [flags] -- COMMAND..."
EPILOG = "COMMAND is the program to watch, with its arguments."
FLAGS = [
    flags.driver("the libcuda to run it on"),
    Flag("--out PROFILE", "the file to write", Path, default=Path("profile.json")),
    Flag("-v --verbose", "shorten no list of the summary"),
    Flag("--case FILE.test", "also write the program's skeleton", Path),
    Flag(
        "--steps N",
        "about how many calls its variants make together",
        flags.whole_number(500, skeleton.EFFORT),
        default=skeleton.EFFORT,
    ),
]


def main(args: argparse.Namespace) -> int:
    program.require(args.program)
    outputs.PROFILE.check(args.out)
    if args.case:
        if args.case.suffix != ".test" or args.case.resolve() == args.out.resolve():
            raise CannotJudge(f"--case {args.case}: name a file of its own that ends in .test")
        outputs.SKELETON.check(args.case)

    def save(profile: model.Profile) -> None:
        with suppress(CannotJudge):  # the program goes on, and the last try says why
            if profile.functions and not files.is_stream(args.out):
                outputs.PROFILE.write(args.out, model.dumps(profile))

    with scratch_folder() as scratch:
        given = drivers.launch_for(flags.options_from(args), scratch).users_environment()
        driver = drivers.library_of(args.driver) or system_driver()
        run = program.Run(args.program, Watcher(driver, scratch, WHOLE if args.case else ""))
        run.in_foreground(given, save)
        profile = run.profile()
        for library in run.watcher.gone_round():
            terminal.note(
                f"a process loaded {library} without the watcher, so its calls are missing"
            )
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
            if args.case:
                text = skeleton.from_logs(run.watcher.logs(), args.steps).text()
                outputs.SKELETON.write(args.case, text)
                terminal.note(f"wrote the skeleton {args.case}; its top says what is not kept")
    return code if code >= 0 else 128 - code
