"""`cuconform fleet`"""

from __future__ import annotations

import argparse
from pathlib import Path

from cuconform.cli import terms
from cuconform.console import terminal
from cuconform.upgrade import nodelist, survey
from cuconform.upgrade.fleet import survey_fleet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a folder with a record for each GPU")
    add("--nodes", metavar="LIST|FILE", help="the nodes to expect, such as 'gpu[01-64]'")
    terms.add_arguments(parser)
    terms.add_verbose_argument(parser)


def main(args: argparse.Namespace) -> int:
    nodes = None if args.nodes is None else nodelist.read(args.nodes)
    found = survey_fleet(args.folder, terms.terms_from(args), nodes)
    terminal.show(survey.lines(found, verbose=args.verbose))
    return found.code
