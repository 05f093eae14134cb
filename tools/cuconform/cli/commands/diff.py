"""`cuconform diff`"""

import argparse
from pathlib import Path

from cuconform.cli import Flag, terms
from cuconform.console import screen, terminal
from cuconform.upgrade import summary, survey
from cuconform.upgrade.rollout import survey_rollout

FLAGS = [
    Flag("old OLD", "a record, or a folder of them", Path),
    Flag("new NEW", "the same, for the new driver", Path),
    *terms.FLAGS,
    terms.VERBOSE,
]


def main(args: argparse.Namespace) -> int:
    held_to = terms.terms_from(args)
    if args.old.is_dir() or args.new.is_dir():
        found = survey_rollout(args.old, args.new, held_to)
        verdict = survey.screen_of(found, verbose=args.verbose)
    else:
        old, new = held_to.read(args.old), held_to.read(args.new)
        verdict = summary.of_diff(old, new, held_to.diff(old, new), held_to)
    terminal.show(screen.lines([verdict], verbose=args.verbose))
    return verdict.code
