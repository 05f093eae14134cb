"""`cuconform new`"""

from __future__ import annotations

import argparse
import itertools
import os
import re
import shlex
import subprocess
from pathlib import Path

from cuconform.support import layout
from cuconform.support.errors import CannotJudge, suggest
from cuconform.support.files import holds_data, write_text

STARTERS = layout.PACKAGE / "cli" / "starters"

_SUITE_FILES = {
    "lit.cfg.py": "from cuconform.litformat import configure\n\nconfigure(config, lit_config)\n",
    "rules.toml": """\
# Rules of your own, which a case names on its RULES line. The quotes around an id are needed.
#
# ["site.launch.big_grid"]
# level = "must"  # or "should", "may" or "undoc"
# text = "Our interposer passes a grid of 65,536 blocks through whole."
# source = "our runbook"
""",
}


def _areas() -> list[str]:
    return sorted(path.stem for path in STARTERS.glob("*.test"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", type=Path, metavar="CASE", help="the .test file to write"
    )
    parser.add_argument(
        "--verbs", action="store_true", help="list every form of statement and every set instead"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--area",
        choices=_areas(),
        help="the template (default: a folder's name in CASE, or params)",
    )
    source.add_argument("--ptx", type=Path, metavar="FILE", help="call a kernel in this file")
    parser.add_argument(
        "--kernel", metavar="NAME", help="which kernel, by its PTX or C++ name, if FILE has several"
    )


def _area_folder(case: Path) -> Path | None:
    """The innermost folder named after an area: one that was typed, or the case's own."""
    folders = [*case.parents, case.resolve().parent]
    return next((folder for folder in folders if folder.name in _areas()), None)


def _suite_files(case: Path) -> dict[Path, str]:
    """What lit and the author's own rules need, if the case is the first of a new folder.

    An existing folder is left alone, since these files would rename the cases that it holds.
    """
    if any((folder / name).exists() for folder in case.resolve().parents for name in _SUITE_FILES):
        return {}
    new = [folder for folder in case.parents if not folder.exists()]
    area = _area_folder(case)
    root = area.parent if area else new[-1] if new else None
    if root is None or root not in new:
        return {}
    return {root / name: text for name, text in _SUITE_FILES.items()}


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


def _source_name(kernel: str) -> str:
    """A mangled name without its namespaces and types; any other name as it is."""
    start = re.match(r"_Z(N?)L?", kernel)
    name, rest = kernel, kernel[start.end() :] if start else ""
    while start and (length := re.match(r"L?(\d+)", rest)):
        end = length.end() + int(length[1])
        name, rest = rest[length.end() : end], rest[end:] if start[1] else ""
    return name


def _choose(ptx: Path, kernels: list[str], wanted: str | None) -> str:
    if not kernels:
        raise CannotJudge(f"{ptx} has no kernel")
    if wanted in kernels:
        return wanted
    matches = [kernel for kernel in kernels if wanted in (None, _source_name(kernel))]
    if len(matches) == 1:
        return matches[0]
    plain = [_source_name(kernel) for kernel in kernels]
    spelling = {k: name if plain.count(name) == 1 else k for k, name in zip(kernels, plain)}
    choices = ", ".join(spelling[kernel] for kernel in matches or kernels)
    if matches:
        raise CannotJudge(f"{ptx} has several kernels; give --kernel one of {choices}")
    hint = suggest(str(wanted), plain + kernels) or f"; it has {choices}"
    raise CannotJudge(f"{ptx} has no kernel '{wanted}'{hint}")


def _signature(ptx: Path, wanted: str | None) -> tuple[str, list[str]]:
    if ptx.suffix in (".cu", ".cubin", ".fatbin"):
        raise CannotJudge(f"{ptx} is not PTX; compile the kernel's source with 'nvcc -ptx'")
    command = [str(layout.runner()), "--kernels", str(ptx)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise CannotJudge(f"{ptx}: {done.stderr.strip().removeprefix('cuconform-runner: ')}")
    kernels = {name: types for name, *types in map(str.split, done.stdout.splitlines())}
    kernel = _choose(ptx, list(kernels), wanted)
    return kernel, kernels[kernel]


def _from_kernel(case: Path, ptx: Path, wanted: str | None) -> str:
    kernel, types = _signature(ptx, wanted)
    buffers, arguments = [], []
    values = itertools.cycle(range(1, 128))  # unlike each other, so that a swap shows
    for number, spelling in enumerate(types, 1):
        if spelling in ("u64", "b64"):
            buffers.append(f"arg{number}")
            arguments.append(buffers[-1])
        elif "/" in spelling:
            arguments.append("{} 0 align {}".format(*spelling.split("/")))
        elif spelling == "f16":
            arguments.append(f"f16 {0x3BFF + next(values):#x}")
        else:
            arguments.append(f"{spelling} {next(values)}")
    if buffers:
        advice = [
            "# PTX does not tell a pointer from a 64-bit number, so each has been given a buffer.",
            "# Write a number as in 'u64 4'. Give each buffer its type, and each input its values.",
        ]
    else:
        advice = ["# The kernel takes no plain pointer. Declare what it writes, and print that."]
    if any("/" in spelling for spelling in types):
        advice.append("# Write a struct's fields in place of its bytes, as in '{s8 1, f64 2.5}'.")
    module = os.path.relpath(ptx.resolve(), case.resolve().parent)
    lines = [
        f"# Say here what {_source_name(kernel)} shows.",
        "# RULES: param.array.values param.extra.values",
        "# RUN: %run %s | %check %s",
        "",
        *advice,
        "vary launch in @launches",
        f'module "{module}"',
        *(f"device {name} u32[4]" for name in buffers),
        f"launch {kernel}({', '.join(arguments)}) grid 1 block 1",
        *(f"print {name}" for name in buffers),
        "",
        # Left failing, because expected values come from the rules and not from a driver.
        *(f"# CHECK: {name} = <the values that you expect>" for name in buffers or ["out"]),
    ]
    return "\n".join(lines) + "\n"


def main(args: argparse.Namespace) -> int:
    if args.verbs == (args.path is not None):
        raise CannotJudge("give either a CASE to write, such as mine/order/first.test, or --verbs")
    if args.verbs:
        print(subprocess.check_output([layout.runner(), "--verbs"], encoding="utf-8"), end="")
        return 0
    case: Path = args.path
    if case.suffix != ".test":
        meant = case / "first" if case.is_dir() or case.name in _areas() else case
        raise CannotJudge(f"a case's name ends in .test; did you mean '{meant}.test'?")
    if case.name.startswith("."):
        raise CannotJudge(f"{case}: a name that starts with '.' would be left out of its folder")
    if args.kernel and not args.ptx:
        raise CannotJudge("--kernel needs --ptx")
    if args.ptx:
        origin = str(args.ptx)
        files = {case: _from_kernel(case, args.ptx, args.kernel)}
    else:
        folder = _area_folder(case)
        area = args.area or (folder.name if folder else "params")
        origin = f"the {area} template" + ("" if args.area or folder else "; --area picks another")
        files = _from_starter(case, area)
    files.update(_suite_files(case))
    for path in files:
        if path.is_symlink() or holds_data(path):
            raise CannotJudge(f"{path} exists already; nothing was written")
    try:
        case.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CannotJudge(f"cannot make the folder {case.parent}: {error.strerror}") from error
    for path, text in files.items():
        write_text(path, text)
        print(f"wrote {path} from {origin}" if path == case else f"wrote {path}")
    print(f"Edit it, then try: cuconform run {shlex.quote(str(case))} --driver reference")
    return 0
