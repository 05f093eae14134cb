"""The flags that several commands share, and the options that they give."""

from __future__ import annotations

import argparse
import re
import shutil
from pathlib import Path
from typing import Callable

from cuconform.cases import known
from cuconform.options import (
    PERSONALITIES,
    PTXAS,
    RunOptions,
    axis_value,
    group_by_axis,
    timeout_scale,
)
from cuconform.profiles import model
from cuconform.support import layout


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


def add_paths_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="cases or folders (default: the suite)"
    )


def add_program_argument(parser: argparse.ArgumentParser, what: str) -> None:
    """All that follows `--` is its own, so that argparse never sees it."""
    parser.set_defaults(program=[])
    parser.usage = f"{parser.usage or '%(prog)s [flags]'} -- COMMAND..."
    parser.epilog = f"COMMAND is {what}, with its arguments."


def add_selection_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that choose cases and variants, for any command that runs the suite."""
    group = parser.add_argument_group("selection")
    add = group.add_mutually_exclusive_group().add_argument
    add("--quick", action="store_true", help="the variants that catch most in a few seconds")
    add("--thin", action="store_true", help="a few variants of each case")
    add = group.add_argument
    add("--area", action="append", default=[], help="only this top folder; repeatable")
    add("--rule", action="append", default=[], help="only this rule, prefix or glob; repeatable")
    add(
        "--only",
        action="append",
        default=[],
        type=axis_value,
        metavar="AXIS=VALUE",
        help="only the variants with this value; repeatable",
    )


def add_device_arguments(
    parser: argparse.ArgumentParser, *, seed: bool = True, health: bool = False
) -> None:
    """The flags that set up a driver, except for --driver itself."""
    add = parser.add_argument_group("driver settings").add_argument
    gpu = "all" if health else "0"
    add(
        "--device", default=gpu, type=_device, metavar="N|UUID|all", help=f"the GPU (default {gpu})"
    )
    add(
        "--preload",
        action="append",
        default=[],
        type=Path,
        metavar="LIB",
        help="an interposer to load into the runner and the programs of RUN lines",
    )
    if not health:
        add(
            "--peer",
            dest="peers",
            action="append",
            default=[],
            type=_device,
            metavar="N|UUID|all",
            help="a second GPU, for the cases that need two; repeatable",
        )
        add(
            "--gpu-faults",
            action=argparse.BooleanOptionalAction,
            help="allow what may make the GPU fault and log an Xid (default: on the reference)",
        )
    add("--personality", choices=PERSONALITIES, help="how the reference driver behaves")
    if seed:
        add("--seed", type=whole_number(), metavar="N", help="the reference's random seed")
    add(
        "--timeout-scale",
        type=timeout_scale,
        default=1.0,
        metavar="X",
        help="multiply every window and deadline, as for a simulator",
    )


def add_driver_argument(parser: argparse.ArgumentParser, what: str = "the libcuda to test") -> None:
    parser.add_argument(
        "--driver",
        default="system",
        metavar="system|reference|FILE",
        help=f"{what}, or a folder that holds one (default system)",
    )


def _program(text: str) -> str:
    if not (found := shutil.which(text, path=layout.tool_path())):
        raise argparse.ArgumentTypeError(f"'{text}' is not a program that can be run")
    return str(Path(found).absolute())


def add_ptxas_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ptxas",
        type=_program,
        metavar="PROGRAM",
        help="test this assembler of a toolkit's, in place of the driver's compiler",
    )


def add_expect_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        type=known.path_of,
        metavar="FILE|none|shipped|shipped-any",
        help="failures to accept besides NVIDIA's known defects, or none to accept no defect"
        " unless it is named; repeatable",
    )


def add_profile_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--profile",
        action="append",
        default=[],
        help="mark what concerns the program that 'watch' wrote this for; repeatable. Shipped: "
        + ", ".join(model.shipped()),
    )


def _file_or_folder(text: str) -> Path:
    """A path that ends in a slash is a folder, which is made if need be."""
    if text.endswith("/"):
        try:
            Path(text).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise argparse.ArgumentTypeError(f"cannot make {text}: {error.strerror}") from error
    return Path(text)


def add_record_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--out",
        type=_file_or_folder,
        metavar="RECORD",
        help="write the record to this file, or in this folder",
    )
    add("--allow-inconclusive", action="store_true", help="never exit 2 for inconclusive cases")


def options_from(args: argparse.Namespace) -> RunOptions:
    """Reads whichever of these flags `args` has."""
    given = vars(args)
    same = ("paths", "driver", "device", "preload", "personality", "seed", "timeout_scale")
    switches = ("quick", "thin", "fail_fast", "trace", "gpu_faults")
    return RunOptions(
        **{name: given[name] for name in (*same, *switches) if name in given},
        only=group_by_axis(given.get("only", [])),
        peers=given.get("peers") or ["all"] * (given.get("device") == "all"),
        rules=given.get("rule", []),
        environment={PTXAS: given["ptxas"]} if given.get("ptxas") else {},
        expect=given.get("expect", []),
        areas=given.get("area", []),
    )
