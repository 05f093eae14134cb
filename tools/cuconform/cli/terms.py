"""The flags of the commands that give a verdict on records."""

import argparse

from cuconform.cases import known
from cuconform.cli import Flag, flags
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


FOR_ANY_DRIVER = [
    flags.EXPECT,
    flags.PROFILE,
    Flag("--strict", "count a changed observation as a failure"),
    Flag("--allow-inconclusive", "give a verdict despite such cases"),
]
FLAGS = [
    *FOR_ANY_DRIVER,
    Flag(
        "--want-driver VERSION",
        "name each GPU that is on another driver, and count it as a failure",
        _version,
    ),
]
VERBOSE = Flag("-v --verbose", "shorten no list")


def terms_from(args: argparse.Namespace) -> Terms:
    wanted = vars(args).get("want_driver") or ""
    expected, programs = accepted.Expected(args.expect), Programs.read(args.profile)
    return Terms(args.strict, args.allow_inconclusive, expected, wanted, programs)
