"""`cuconform bundle`"""

import argparse
import platform
import tarfile
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from cuconform.cli import Flag
from cuconform.console import terminal
from cuconform.packing import parts, portable
from cuconform.packing.contents import assemble
from cuconform.support import files, outputs, releases
from cuconform.support.errors import CannotJudge
from cuconform.support.scratch import scratch_folder

FLAGS = [
    Flag("--out FILE", "the archive to write", Path, default=Path("cuconform.tar.gz")),
    Flag(
        "--portable", f"fetch a compiler, and build for any node with glibc {portable.OLDEST_GLIBC}"
    ),
    Flag(
        "--arch CPU",
        "the nodes' CPU, with --portable (default: this machine's)",
        choices=portable.PLATFORMS,
    ),
    Flag("--release NUMBER...", "take this release along, such as 595"),
]


def _for_anyone(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return member


def _pack(top: Path, file: BinaryIO) -> None:
    with tarfile.open(fileobj=file, mode="w:gz", compresslevel=4) as archive:
        archive.add(top, top.name, filter=_for_anyone)


def main(args: argparse.Namespace) -> int:
    outputs.BUNDLE.check(args.out)
    machine = args.arch or platform.machine()
    if machine != platform.machine() and not args.portable:
        raise CannotJudge(f"a bundle for {machine} has to be built for it; add --portable")
    taken = [releases.folder(number, machine) for number in args.release]
    source = (
        portable.built_for(machine, terminal.note)
        if args.portable
        else nullcontext(parts.of_this_machine())
    )
    with source as made, scratch_folder() as scratch:
        for runtime in made.binaries.glob("client/libcudart-*.so"):
            if not runtime.stat().st_size:
                terminal.note(f"{runtime} could not be fetched; delete it and build again")
        needs = assemble(made, scratch / "cuconform", taken)
        outputs.BUNDLE.check(args.out)
        with files.replacing(args.out) as file:
            _pack(scratch / "cuconform", file)
    size = f" ({args.out.stat().st_size / 1e6:.1f} MB)" if args.out.is_file() else ""
    print(f"wrote {args.out}{size}")
    print(f"It needs {needs}.")
    print("Unpack it anywhere and start cuconform/bin/cuconform run.")
    return 0
