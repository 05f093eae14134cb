"""`cuconform shrink`"""

import argparse
from dataclasses import replace
from pathlib import Path

from cuconform.cli import Flag, flags
from cuconform.console import display, terminal
from cuconform.console.screen import Line
from cuconform.fuzz.search import Plan
from cuconform.fuzz.shrink import Shrinker
from cuconform.skeleton.shrinking import shrink
from cuconform.support import outputs, reading
from cuconform.support.errors import CannotJudge, plural

FLAGS = [
    Flag("case SKELETON", "a case that 'watch --case' wrote", Path),
    Flag("--out FILE.test", "(default NAME-shrunk.test, beside it)", Path),
    Flag("--seconds T", "then keep the shortest so far", flags.whole_number(1), default=300),
    flags.driver("the libcuda on which it fails"),
    *flags.ON_ONE_DEVICE,
]


def main(args: argparse.Namespace) -> int:
    text = reading.read_text(args.case)
    out = args.out or args.case.with_name(f"{args.case.stem}-shrunk.test")
    if out.exists() and out.samefile(args.case):
        raise CannotJudge(f"--out {out} would replace the skeleton; name another file")
    outputs.SKELETON.check(out)
    options = flags.options_from(args)

    def keep(shrinker: Shrinker) -> None:
        outputs.SKELETON.write(out, shrinker.text)
        for finding in shrinker.result.failures:
            options.say_how_to_repeat(finding, str(out.absolute()), finding.example)
        lines = display.case_details(replace(shrinker.result, purpose=""), {}, full=False)
        sizes = f"{plural(len(shrinker.text.splitlines()), 'line')} of {len(text.splitlines()):,}"
        terminal.show(
            [*lines, Line("; ".join(filter(None, [f"{out}: {sizes}", shrinker.caveat])), "bold")]
        )

    plan = Plan(seconds=args.seconds, kinds=(), findings=out.parent)
    shrink(text, options, plan, keep)
    return 1
