"""`cuconform fleet`"""

import argparse
from pathlib import Path

from cuconform.cli import Flag, terms
from cuconform.console import screen, terminal
from cuconform.upgrade import nodelist, survey
from cuconform.upgrade.fleet import survey_fleet

FLAGS = [
    Flag("folder DIR", "a folder with a record for each GPU", Path),
    Flag("--nodes LIST|FILE", "the nodes to expect, such as 'gpu[01-64]'"),
    *terms.FLAGS,
    terms.VERBOSE,
]


def main(args: argparse.Namespace) -> int:
    nodes = None if args.nodes is None else nodelist.read(args.nodes)
    found = survey_fleet(args.folder, terms.terms_from(args), nodes)
    verdict = survey.screen_of(found, verbose=args.verbose)
    terminal.show(screen.lines([verdict], verbose=args.verbose))
    return found.code
