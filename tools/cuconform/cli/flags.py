"""The flags that several commands share, and the options that they give."""

from __future__ import annotations

import argparse
import re
import shutil
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Callable

from cuconform.cases import known
from cuconform.cli import Flag
from cuconform.options import (
    PERSONALITIES,
    PTXAS,
    RunOptions,
    axis_value,
    group_by_axis,
    timeout_scale,
)
from cuconform.profiles import model
from cuconform.support import layout, releases


def whole_number(least: int = 0, most: int = 2**63 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch("[0-9]{1,19}", text) or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(
                f"'{text}' is not a whole number from {least} to {most:,}"
            )
        return int(text)

    return parse


def seconds(text: str) -> float:
    try:
        return timeout_scale(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number of seconds") from None


def _device(text: str) -> str:
    if not re.fullmatch(r"all|[0-9]{1,6}|(GPU|MIG)-\S+", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not an ordinal, a GPU or MIG UUID, or all")
    return text


def _one_device(text: str) -> str:
    if text == "all":
        raise argparse.ArgumentTypeError(
            "this takes one device at a time; give an ordinal or a UUID"
        )
    return _device(text)


def _program(text: str) -> str:
    if not (found := shutil.which(text, path=layout.tool_path())):
        raise argparse.ArgumentTypeError(f"'{text}' is not a program that can be run")
    return str(Path(found).absolute())


def _file_or_folder(text: str) -> Path:
    """A path that ends in a slash is a folder, which is made if need be."""
    if text.endswith("/"):
        try:
            Path(text).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise argparse.ArgumentTypeError(f"cannot make {text}: {error.strerror}") from error
    return Path(text)


def driver(what: str = "the libcuda to test") -> Flag:
    purpose = f"{what}, a folder that holds one, or a release such as 595"
    return Flag("--driver system|reference|RELEASE|FILE", purpose, default="system")


_selecting, _setting = partial(Flag, group="selection"), partial(Flag, group="driver settings")

PATHS = Flag("paths PATH", "cases or folders (default: the suite)", Path, nargs="*")
SELECTION = [
    (
        _selecting("--quick", "the variants that catch most in a few seconds"),
        _selecting("--thin", "a few variants of each case"),
    ),
    _selecting("--area AREA...", "only this top folder", dest="areas"),
    _selecting("--rule RULE...", "only this rule, prefix or glob", dest="rules"),
    _selecting("--only AXIS=VALUE...", "only the variants with this value", axis_value),
]
ONE_DEVICE = _setting("--device N|UUID", "the GPU", _one_device, default="0")
any_device = partial(_setting, "--device N|UUID|all", type=_device)
SEED = _setting("--seed N", "the reference's random seed", whole_number())
# Those that even a node's check takes.
BASIC_SETTINGS = [
    _setting("--preload LIB...", "an interposer, for the runner and RUN lines' programs", Path),
    _setting("--personality NAME", "how the reference driver behaves", choices=PERSONALITIES),
    _setting("--timeout-scale X", "multiply every window and deadline", timeout_scale, default=1.0),
]
SETTINGS = [
    _setting(
        "--peer N|UUID|all...", "a second GPU, for cases that need two", _device, dest="peers"
    ),
    _setting(
        "--gpu-faults",
        "allow what may make the GPU fault and log an Xid (default: on the reference)",
        action=argparse.BooleanOptionalAction,
    ),
    *BASIC_SETTINGS,
]
ON_ONE_DEVICE = [ONE_DEVICE, SEED, *SETTINGS]
OTHER_PTXAS = Flag("--ptxas PROGRAM", "test this assembler in place of the driver's", _program)
EXPECT = Flag(
    "--expect FILE|none|shipped|shipped-any...",
    "failures to accept besides NVIDIA's known defects, or none to accept no defect unless it is"
    " named",
    known.path_of,
)
PROFILE = Flag(
    "--profile PROFILE...",
    "mark what concerns the program that 'watch' wrote this for"
    f" (shipped: {', '.join(model.shipped())})",
)
RECORDING = [
    Flag("--out RECORD", "write the record to this file, or in this folder", _file_or_folder),
    Flag("--allow-inconclusive", "never exit 2 for inconclusive cases"),
]


def options_from(args: argparse.Namespace) -> RunOptions:
    """Reads whichever of these flags `args` has."""
    given = {name: value for name, value in vars(args).items() if value is not None}
    # --seconds means something else to each command that has it.
    same = {field.name for field in fields(RunOptions)} - {"seconds"}
    options = RunOptions(**{name: given[name] for name in same if name in given})
    options.only = group_by_axis(given.get("only", []))
    options.peers = options.peers or ["all"] * (options.device == "all")
    options.environment = {PTXAS: args.ptxas} if "ptxas" in given else {}
    if releases.is_named_by(options.driver):  # now, while no run holds Ctrl-C back
        releases.folder(options.driver)
    return options
