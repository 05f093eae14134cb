"""Reads NVIDIA's headers: their typedefs, their numeric macros and each revision of a function."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pycparser import c_ast, c_parser

# The system's own headers hold extensions that the parser lacks, and only these names matter.
_STANDARD_TYPES = """
typedef unsigned long size_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t;
typedef unsigned uint32_t; typedef unsigned long uint64_t;
typedef int int32_t; typedef long int64_t;
"""
_FUNCTION_TYPE = re.compile(r"\bPFN_(cu\w+?)_v(\d+)(_pt(?:ds|sz))?\b")
_MACRO = re.compile(r"^#define (\w+) (.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Revision:
    base: str  # the name for cuGetProcAddress
    suffix: str  # "", "_v2" and so on
    version: int
    twin_suffix: str = ""
    twin_version: int = 0

    @property
    def symbol(self) -> str:
        return self.base + self.suffix

    @property
    def typedef(self) -> str:
        return f"PFN_{self.base}_v{self.version}"


class Header:
    def __init__(self, folder: Path, compiler: Sequence[str]) -> None:
        self._folder, self._compiler = folder, compiler
        source = _STANDARD_TYPES + self._preprocess("-P")
        self.declarations = c_parser.CParser().parse(source).ext
        self.typedefs = {
            node.name: node.type for node in self.declarations if isinstance(node, c_ast.Typedef)
        }
        self.macros: dict[str, str] = dict(_MACRO.findall(self._preprocess("-dM")))
        every = _revisions(self._preprocess("-P", "-D__CUDA_API_VERSION_INTERNAL"))
        self.revisions = [each for each in every if each.typedef in self.typedefs]
        # No program can be compiled to call these any more, but old ones are linked to them.
        self.retired = [each for each in every if each.typedef not in self.typedefs]

    def _preprocess(self, *flags: str) -> str:
        with tempfile.TemporaryDirectory() as empty:
            for name in ("stdlib.h", "stdint.h"):
                Path(empty, name).touch()
            command = [*self._compiler, "-E", "-x", "c", "-std=c11", "-nostdinc", "-U__GNUC__"]
            command += ["-I", empty, "-I", str(self._folder), *flags]
            command.append(str(self._folder / "cudaTypedefs.h"))
            return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def constants(self) -> list[str]:
        """The macros that stand for a number, such as CU_MEMHOSTALLOC_PORTABLE."""
        number = re.compile(r"[(\s]*(\w+ ?\*?\))?[-\s]*(\d|CU_)\w*[)\s]*")
        return sorted(
            name
            for name, value in self.macros.items()
            if name.startswith(("CU_", "CUDA_")) and number.fullmatch(value)
        )

    def areas(self) -> dict[str, str]:
        """The title of the section that declares each function."""
        text = (self._folder / "cuda.h").read_text(errors="replace")
        current, found = {row.base for row in self.revisions}, dict[str, str]()
        for section in text.split("\\defgroup ")[1:]:
            title = section.partition("\n")[0].split(None, 1)[1].strip()
            for name in re.findall(r"CUresult\s+CUDAAPI\s+(cu[A-Za-z0-9]+)", section):
                if name in current:
                    found.setdefault(name, title)
        return found

    def renames(self) -> dict[str, str]:
        """The symbol that a program gets for a name, where that is another."""
        return {
            name: re.findall(r"cu\w+", value)[0]
            for name, value in self.macros.items()
            if re.fullmatch(r"cu[A-Z]\w+", name)
        }


def _revisions(source: str) -> list[Revision]:
    """A function's types are named by version, and its symbols count them: f, f_v2, f_v3."""
    versions: dict[str, set[int]] = defaultdict(set)
    twins: dict[str, dict[int, str]] = defaultdict(dict)
    for base, version, suffix in _FUNCTION_TYPE.findall(source):
        if suffix:
            twins[base][int(version)] = suffix
        else:
            versions[base].add(int(version))
    found = []
    for base, known in versions.items():
        rows = [
            Revision(base, f"_v{number}" if number > 1 else "", version)
            for number, version in enumerate(sorted(known), 1)
        ]
        # A twin belongs to the revision that was the newest when it appeared.
        for version, suffix in twins[base].items():
            index = max(i for i, row in enumerate(rows) if row.version <= version)
            rows[index] = replace(rows[index], twin_suffix=suffix, twin_version=version)
        found += rows
    return found
