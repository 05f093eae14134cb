"""Finds the records below a folder, and accounts for everything else that is there."""

from __future__ import annotations

import os
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path

from cuconform.support import reading
from cuconform.support.errors import CannotJudge
from cuconform.upgrade.nodelist import NodeList

RECORD_NAME = re.compile(r".*\.json(\.(gz|bz2|xz|zst|zip))?", re.I | re.S)
UNTESTED = ".untested"  # holds the reason why `run --device all` has no record of a GPU
_RECORD_TEXT = re.compile(r'\s*\{\s*"(format|cases|driver|summary)"')
# An editor's or a copy's leavings, which would count a GPU twice.
_LEFTOVER = re.compile(r"\._.*|.*(~|\.(bak|old|orig|tmp|swp))", re.I | re.S)
NODES_FILE = "nodes.txt"  # the scripts for Slurm and Kubernetes leave it beside the records


@dataclass
class Listing:
    records: list[Path] = field(default_factory=list)
    listed: NodeList = field(default_factory=NodeList)  # by the folder's own lists
    unreadable: list[str] = field(default_factory=list)  # each names the file and the cause
    skipped: list[str] = field(default_factory=list)  # plainly no record of this folder's

    def add_file(self, path: Path) -> None:
        named = RECORD_NAME.fullmatch(path.name)
        if not stat.S_ISREG(path.stat().st_mode):
            if named:
                raise CannotJudge(f"{path}: it is a pipe, a socket or a device, and no file")
            self.skipped.append(str(path))
        elif _LEFTOVER.fullmatch(path.name):
            self.skipped.append(str(path))
        elif path.suffix == UNTESTED:
            why = reading.opening(path).partition("\n")[0]
            raise CannotJudge(f"{path}: this GPU could not be tested: {why}")
        elif path.name.lower() == NODES_FILE:
            self.listed.add_file(path)
        elif named or _RECORD_TEXT.match(reading.opening(path)):
            self.records.append(path)
        elif path.suffix != ".log":
            self.skipped.append(str(path))


def list_folder(top: Path) -> Listing:
    """Follows links. A record that several of them lead to is listed once."""
    listing, above = Listing(), {str(folder) for folder in top.resolve().parents}

    def wanted(path: Path) -> bool:
        if leads_up := path.is_symlink() and os.path.realpath(path) in above:
            listing.skipped.append(str(path))  # it would bring in the folders beside this one
        return not leads_up

    def unreadable(error: OSError) -> None:
        listing.unreadable.append(f"{error.filename}: cannot read it: {error.strerror}")

    for path in reading.files_under(top, wanted, unreadable):
        try:
            listing.add_file(path)
        except OSError as error:
            unreadable(error)
        except CannotJudge as error:
            listing.unreadable.append(str(error))
    listing.records = list({path.resolve(): path for path in listing.records}.values())
    listing.skipped.sort()
    return listing
