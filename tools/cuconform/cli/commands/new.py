"""`cuconform new`"""

from __future__ import annotations

import argparse
import itertools
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from cuconform.cli import Flag
from cuconform.support import layout
from cuconform.support.errors import CannotJudge, suggest
from cuconform.support.files import holds_data, write_text
from cuconform.support.reading import read_text
from cuconform.support.scratch import scratch_folder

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


_AREAS = sorted(path.stem for path in STARTERS.glob("*.test"))
FLAGS = [
    Flag("path CASE", "the .test file to write", Path, nargs="?"),
    Flag("--verbs", "list every form of statement and every set instead"),
    (
        Flag(
            "--area AREA",
            "the template (default: a folder's name in CASE, or params)",
            choices=_AREAS,
        ),
        Flag(
            "--from --ptx FILE",
            "call a kernel in this PTX or .cu file, or run the .cu file's main",
            Path,
            dest="source",
        ),
    ),
    Flag("--kernel NAME", "which kernel, by its PTX or C++ name, if FILE has several"),
]


def _area_folder(case: Path) -> Path | None:
    """The innermost folder named after an area: one that was typed, or the case's own."""
    folders = [*case.parents, case.resolve().parent]
    return next((folder for folder in folders if folder.name in _AREAS), None)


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


class _Kernel(NamedTuple):
    symbol: str
    name: str  # without its namespaces and types
    types: list[str]


def _output(source: Path, *command: Path | str) -> str:
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise CannotJudge(f"{source}: {done.stderr.strip().removeprefix('cuconform-runner: ')}")
    return done.stdout


def _kernels(source: Path) -> list[_Kernel]:
    if source.suffix in (".cubin", ".fatbin"):
        raise CannotJudge(f"{source} is not PTX; give the kernel's source, or its 'nvcc -ptx'")
    with scratch_folder() as scratch:
        ptx = scratch / "a.ptx" if source.suffix == ".cu" else source
        if ptx != source:
            if not (nvcc := shutil.which("nvcc", path=layout.tool_path())):
                raise CannotJudge(f"{source} needs nvcc; or give its 'nvcc -ptx' from elsewhere")
            _output(source, nvcc, "-arch=sm_90", "-ptx", source.absolute(), "-o", ptx)
        rows = _output(source, layout.runner(), "--kernels", ptx).splitlines()
    return [_Kernel(symbol, name, types) for symbol, name, *types in map(str.split, rows)]


def _choose(source: Path, wanted: str | None) -> tuple[_Kernel, str]:
    """The kernel, and the shortest name that is its alone."""
    if not (kernels := _kernels(source)):
        raise CannotJudge(f"{source} has no kernel")
    names = [kernel.name for kernel in kernels]
    shortest = {k.symbol: k.name if names.count(k.name) == 1 else k.symbol for k in kernels}
    matches = [kernel for kernel in kernels if wanted == kernel.symbol]
    matches = matches or [kernel for kernel in kernels if wanted in (None, kernel.name)]
    if len(matches) == 1:
        return matches[0], shortest[matches[0].symbol]
    choices = ", ".join(shortest[kernel.symbol] for kernel in matches or kernels)
    if matches:
        raise CannotJudge(f"{source} has several kernels; give --kernel one of {choices}")
    hint = suggest(str(wanted), [*names, *shortest]) or f"; it has {choices}"
    raise CannotJudge(f"{source} has no kernel '{wanted}'{hint}")


def _from_source(case: Path, source: Path, wanted: str | None) -> str:
    path = os.path.relpath(source.resolve(), case.resolve().parent)
    if source.suffix != ".cu":
        kernel, _ = _choose(source, wanted)
        return _from_kernel(kernel, kernel.symbol, "# RUN: %run %s | %check %s", path)
    nvcc = f"# REQUIRES: nvcc\n# RUN: nvcc -arch=%arch %S/{shlex.quote(path).replace('%', '%%')}"
    code = re.sub(r"//.*|/\*[\s\S]*?\*/", "", read_text(source, "replace"))
    if wanted or not re.search(r"\bmain\s*\(", code):
        run = f"{nvcc} -ptx -o %T/compiled.ptx\n# RUN: %run %s --ptx %T | %check %s"
        # By its name, which stays when its parameters change.
        return _from_kernel(*_choose(source, wanted), run, "compiled.ptx")
    return (
        f"# Say here what the program shows.\n{nvcc} -o %t\n# RUN: %t | %check %s\n\n"
        "# CHECK: <each line that it should print>\n"
    )


def _from_kernel(kernel: _Kernel, called: str, run: str, module: str) -> str:
    types = kernel.types
    buffers, arguments = [], []
    values = itertools.cycle(range(1, 128))  # unlike each other, so that a swap shows
    for number, spelling in enumerate(types, 1):
        if spelling in ("u64", "b64"):
            buffers.append(f"arg{number}")
            arguments.append(buffers[-1])
        elif "/" in spelling:
            arguments.append("{} 0 align {}".format(*spelling.split("/")))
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
    lines = [
        f"# Say here what {kernel.name} shows.",
        "# RULES: param.array.values param.extra.values",
        run,
        "",
        *advice,
        "vary launch in @launches",
        f'module "{module}"',
        *(f"device {name} u32[4]" for name in buffers),
        f"launch {called}({', '.join(arguments)}) grid 1 block 1",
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
        meant = case / "first" if case.is_dir() or case.name in _AREAS else case
        raise CannotJudge(f"a case's name ends in .test; did you mean '{meant}.test'?")
    if case.name.startswith("."):
        raise CannotJudge(f"{case}: a name that starts with '.' would be left out of its folder")
    if args.kernel and not args.source:
        raise CannotJudge("--kernel needs --ptx or --from")
    if args.source:
        origin = str(args.source)
        files = {case: _from_source(case, args.source, args.kernel)}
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
