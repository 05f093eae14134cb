"""Lists of nodes as Slurm writes them, such as `gpu[01-04,09],login1`.

No library that a bundle may carry reads all that Slurm writes: see docs/measurements.md.
"""

from __future__ import annotations

import itertools
import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from cuconform.support import reading
from cuconform.support.errors import CannotJudge

_MOST_NODES = 1_000_000
_LONGEST_NAME = 255
_RANGE = r"([0-9]{1,9})(?:-([0-9]{1,9}))?"
_PATTERN = re.compile(rf"(?:[\w.-]|\[{_RANGE}(?:,{_RANGE})*\])+")
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)", re.S)


def _expand(pattern: str, most: int) -> list[str]:
    parts = re.split(r"[\[\]]", pattern)
    if not _PATTERN.fullmatch(pattern) or len(template := "{}".join(parts[::2])) > _LONGEST_NAME:
        raise ValueError(f"'{pattern[:80]}' is no node, and no list such as gpu[01-04]")
    brackets = [
        [(range(int(a), int(z or a) + 1), len(a)) for a, z in re.findall(_RANGE, part)]
        for part in parts[1::2]
    ]
    if not all(numbers for spans in brackets for numbers, _ in spans):
        raise ValueError(f"'{pattern[:80]}' has a range that runs backwards")
    if math.prod(sum(len(numbers) for numbers, _ in spans) for spans in brackets) > most:
        raise ValueError(f"the list has over {_MOST_NODES:,} nodes")
    choices = ([f"{n:0{width}}" for span, width in spans for n in span] for spans in brackets)
    return list(itertools.starmap(template.format, itertools.product(*choices)))


@dataclass
class NodeList:
    gpus: dict[str, int] = field(default_factory=dict)  # of each node; 0 where it is not said
    problems: list[str] = field(default_factory=list)
    _named: int = 0

    def add(self, text: str, source: str) -> None:
        """A bad line does not hide the others."""
        before = self._named, len(self.problems)
        for number, line in enumerate(text.splitlines(), 1):
            try:
                self._add_line(line.partition("#")[0].strip())
            except ValueError as error:
                self.problems.append(f"{source}, line {number}: {error}")
        if before == (self._named, len(self.problems)):
            self.problems.append(f"{source}: the list is empty")

    def _add_line(self, line: str) -> None:
        said = re.search(r"\sgpus=([1-9][0-9]{0,3})$", line)
        for word in re.findall(r"(?:\[[^\[\]]*\]|[^\s,])+", line[: said.start()] if said else line):
            for node in _expand(word, _MOST_NODES - self._named):
                self.gpus[node] = int(said[1]) if said else self.gpus.get(node, 0)
                self._named += 1

    def add_file(self, path: Path) -> None:
        try:
            self.add(reading.read_text(path, "replace"), str(path))
        except CannotJudge as error:
            self.problems.append(str(error))


def read(given: str) -> NodeList:
    """`given` is a list, or a file that holds one."""
    nodes = NodeList()
    # Path.is_file would raise for a list that is too long to be a file name.
    if "/" in given or given.endswith(".txt") or os.path.isfile(given):  # noqa: PTH113
        nodes.add_file(Path(given))
    else:
        nodes.add(given, "the list")
    if nodes.problems:
        raise CannotJudge(f"--nodes: {nodes.problems[0]}")
    return nodes


def fold(nodes: list[str]) -> list[str]:
    """Joins neighbours in the list into ranges, such as `gpu[01-04]`."""
    runs: list[list[str]] = []  # the text before, the first and last numbers, the text after
    for node in nodes:
        parts = _LAST_NUMBER.fullmatch(node) if len(node) <= _LONGEST_NAME else None
        before, number, after = parts.groups() if parts else (node, "", "")
        run = runs[-1] if runs else [""] * 4
        following = run[2] and f"{int(run[2]) + 1:0{len(run[1])}}"
        if number and (before, number, after) == (run[0], following, run[3]):
            run[2] = number
        else:
            runs.append([before, number, number, after])
    return [
        f"{a}{first}{z}" if first == last else f"{a}[{first}-{last}]{z}"
        for a, first, last, z in runs
    ]


def match(nodes: list[str], hosts: list[str]) -> dict[str, str]:
    """The host of each node that has one. A name without a domain matches that in any domain."""
    whole = {host.lower(): host for host in hosts}
    short = {name.partition(".")[0]: host for name, host in whole.items()}
    found = {node: whole[node.lower()] for node in nodes if node.lower() in whole}
    for host in found.values():
        whole.pop(host.lower(), None)
    for node in (node for node in nodes if node not in found):
        # Each host stands for one node: gpu1 is not both gpu1.east and gpu1.west.
        if host := short.get(node.lower()) or whole.pop(node.lower().partition(".")[0], ""):
            found[node] = host
    return found
