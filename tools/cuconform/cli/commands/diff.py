"""`cuconform diff`"""

from __future__ import annotations

import argparse
from pathlib import Path

from cuconform.cli import Flag, terms
from cuconform.console import terminal
from cuconform.upgrade import relevance, survey, wording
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
        terminal.show(survey.lines(found, verbose=args.verbose))
        return found.code
    old, new = held_to.read(args.old), held_to.read(args.new)
    diff = held_to.diff(old, new)
    more = relevance.lines(held_to.programs, [new], [diff], verbose=args.verbose)
    terminal.show(
        wording.diff_lines(old, new, diff, more, strict=args.strict, verbose=args.verbose)
    )
    return diff.exit_code(strict=args.strict)
