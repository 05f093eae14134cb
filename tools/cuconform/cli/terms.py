"""The flags of the commands that give a verdict on records."""

from __future__ import annotations

import argparse

from cuconform.cases import known
from cuconform.cli import flags
from cuconform.judging import accepted
from cuconform.profiles.marks import Programs
from cuconform.record.schema import Misshapen
from cuconform.upgrade.terms import Terms


def _version(text: str) -> str:
    try:
        known.in_range("", text)
    except Misshapen:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a version such as 595.45.04 or 595, nor a range such as '>=590'"
        ) from None
    return text.strip()


def add_arguments(parser: argparse.ArgumentParser, *, want_driver: bool = True) -> None:
    add = parser.add_argument
    flags.add_expect_argument(parser)
    flags.add_profile_argument(parser)
    if want_driver:
        add(
            "--want-driver",
            type=_version,
            metavar="VERSION",
            help="name each GPU that is on another driver, and count it as a failure",
        )
    add("--strict", action="store_true", help="count a changed observation as a failure")
    add("--allow-inconclusive", action="store_true", help="give a verdict despite such cases")


def add_verbose_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help="shorten no list")


def terms_from(args: argparse.Namespace) -> Terms:
    wanted = vars(args).get("want_driver") or ""
    expected, programs = accepted.Expected(args.expect), Programs.read(args.profile)
    return Terms(args.strict, args.allow_inconclusive, expected, wanted, programs)
