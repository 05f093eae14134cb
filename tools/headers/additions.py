"""Prints harness/api/additions.inc: what each version of cuda.h added to the one before.

Usage: additions.py FOLDER...   # each with one version's headers, from 12.0 on
"""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pycparser import c_ast

from header import Header


def names_in(owner: str, node: Any) -> Iterator[str]:
    """Enumerators, and fields as OWNER.FIELD. A nameless member's fields are its owner's."""
    node = node.type if isinstance(node, c_ast.TypeDecl) else node
    if isinstance(node, c_ast.Enum) and node.values:
        yield from (each.name for each in node.values.enumerators)
    for field in getattr(node, "decls", None) or []:
        yield from [f"{owner}.{field.name}"] if field.name else names_in(owner, field.type)


def main(*folders: str) -> None:
    headers = [Header(Path(folder), ["cc"]) for folder in folders]
    known, owners = set[str](), set[str]()
    print("// Written by tools/headers/additions.py.")
    for header in sorted(headers, key=lambda each: int(each.macros["CUDA_VERSION"])):
        version = int(header.macros["CUDA_VERSION"])
        types = {name.removesuffix("_v1") for name in header.typedefs}
        names = {row.symbol for row in header.revisions} | set(header.constants())
        for name, node in header.typedefs.items():
            names.update(names_in(name.removesuffix("_v1"), node))
        # A function states its own version, though a few state one whose header lacks them.
        stated = {row.symbol for row in header.revisions if row.version >= version}
        # A new struct is reached only through something else that is new.
        added = [n for n in names - known - stated if n.partition(".")[0] not in types - owners]
        if known:
            lines = textwrap.wrap(" ".join(sorted(added)), 94)
            print(f"{{{version},", *(f' "{line} "' for line in lines), "},", sep="\n")
        known |= names
        owners |= types


if __name__ == "__main__":
    main(*sys.argv[1:])
