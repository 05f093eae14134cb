"""`cuconform new`"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import subprocess
from pathlib import Path

from cuconform import layout
from cuconform.errors import CannotJudge, suggest

STARTERS = layout.PACKAGE / "starters"


def _areas() -> list[str]:
    return sorted(path.stem for path in STARTERS.glob("*.test"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="CASE", help="the .test file to write")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--area", choices=_areas(), help="the template (default: the folder's name, or params)"
    )
    source.add_argument("--ptx", type=Path, metavar="FILE", help="call a kernel in this file")
    parser.add_argument("--kernel", metavar="NAME", help="which kernel, if FILE has several")


def _from_starter(case: Path, area: str) -> dict[Path, str]:
    """The area's case, with each kernel file that it names renamed after the new case."""
    text = (STARTERS / f"{area}.test").read_text(encoding="utf-8")
    files = {}
    for kernel in sorted(STARTERS.iterdir()):
        if kernel.suffix != ".test" and kernel.name in text:
            name = re.sub(r"[^\w.-]", "-", case.stem) + kernel.suffix
            files[case.with_name(name)] = kernel.read_text(encoding="utf-8")
            text = text.replace(kernel.name, name)
    return {case: text, **files}


def _signature(ptx: Path, wanted: str | None) -> tuple[str, list[str]]:
    command = [str(layout.runner()), "--kernels", str(ptx)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise CannotJudge(f"{ptx}: {done.stderr.strip().removeprefix('cuconform-runner: ')}")
    kernels = {name: types for name, *types in map(str.split, done.stdout.splitlines())}
    if not kernels:
        raise CannotJudge(f"{ptx} has no kernel")
    if wanted is None and len(kernels) == 1:
        wanted = next(iter(kernels))
    if wanted is None:
        raise CannotJudge(f"{ptx} has several kernels; give --kernel one of {', '.join(kernels)}")
    if wanted not in kernels:
        raise CannotJudge(f"{ptx} has no kernel '{wanted}'{suggest(wanted, kernels)}")
    return wanted, kernels[wanted]


def _from_kernel(case: Path, ptx: Path, wanted: str | None) -> str:
    kernel, types = _signature(ptx, wanted)
    buffers, arguments = [], []
    for number, spelling in enumerate(types, 1):
        if spelling in ("u64", "b64"):
            buffers.append(f"arg{number}")
            arguments.append(buffers[-1])
        elif "/" in spelling:
            arguments.append("{} 0 align {}".format(*spelling.split("/")))
        else:
            arguments.append(f"{spelling} {'0x3c00' if spelling == 'f16' else 1}")
    module = os.path.relpath(ptx.resolve(), case.resolve().parent)
    lines = [
        f"# Say here what {kernel} shows.",
        "# RULES: param.array.values param.extra.values",
        "# RUN: %run %s | %check %s",
        "",
        "# PTX does not tell a pointer from a 64-bit number, so each has been given a buffer.",
        "vary launch in @launches",
        f'module "{module}"',
        *(f"device {name} u32[4]" for name in buffers),
        f"launch {kernel}({', '.join(arguments)})",
        *(f"print {name}" for name in buffers),
        "",
        # Left failing, because expected values come from the rules and not from a driver.
        *(f"# CHECK: {name} = <the values that you expect>" for name in buffers or ["out"]),
    ]
    return "\n".join(lines) + "\n"


def main(args: argparse.Namespace) -> int:
    case: Path = args.path
    if case.suffix != ".test":
        raise CannotJudge(f"a case's name ends in .test; did you mean '{case}.test'?")
    if args.kernel and not args.ptx:
        raise CannotJudge("--kernel needs --ptx")
    if args.ptx:
        files = {case: _from_kernel(case, args.ptx, args.kernel)}
    else:
        folder = case.resolve().parent.name
        files = _from_starter(case, args.area or (folder if folder in _areas() else "params"))
    for path in files:
        if os.path.lexists(path):
            raise CannotJudge(f"{path} exists already; nothing was written")
    case.parent.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
        print(f"wrote {path}")
    print(f"Edit it, then try: cuconform run {shlex.quote(str(case))} --driver reference")
    return 0
