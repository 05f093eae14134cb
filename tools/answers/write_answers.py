"""Writes cases/answers from the valid calls in calls.txt, whose head explains the marks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parents[2] / "cases" / "answers"
TABLE = FOLDER / "calls.txt"
MARK = re.compile(r"(?<=[ ({])[!~@*]+(?=[^ ])")
SPARED = set("!~")
NEVER_ZERO = ("0", "null", "device")  # device 0 may be somebody else's

HEAD = """\
# Records what the functions for {subject} answer to null, zero and interior
# arguments, and during a capture.
# RULES: answer.null_zero_interior answer.during_capture
# RUN: %run %s | %check %s

# tools/answers/write_answers.py wrote this. Edit calls.txt beside it.
only stream in null because "there are thousands of probes, and each costs a variant"
only lookup in dlsym because "likewise"
stream s non-blocking
"""
TAIL = """\
$before
repeat $captured
  capture s global
end
observe answer try $statement
observe capture capturing s

# CHECK: observed answer
# CHECK: observed capture
"""


class Part(NamedTuple):
    """An argument, a field or an element, and where it stands in the call's text."""

    path: str
    marks: str
    start: int
    end: int


class Probe(NamedTuple):
    name: str
    statement: str
    captured: bool = False


@dataclass
class Group:
    name: str
    setup: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)


def pieces(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The stretches between the commas that no bracket encloses."""
    depth = 0
    for at in range(start, end):
        depth += (text[at] in "({") - (text[at] in ")}")
        if text[at] == "," and depth == 0:
            yield start, at
            start = at + 2
    if start < end:
        yield start, end


def parts(call: str, start: int, end: int, outer: str = "") -> Iterator[Part]:
    for number, (begin, stop) in enumerate(pieces(call, start, end), 1):
        named = re.match(r"([A-Za-z][\w.]*) ", call[begin:stop]) if outer else None
        path = f"{outer}.{named[1] if named else number}" if outer else f"arg{number}"
        begin += named.end() if named else 0
        value = call[begin:stop].lstrip("!~@*")
        inner = stop - len(value)
        if not (outer and value.startswith("{")):
            yield Part(path, call[begin:inner], begin, stop)
        if value.startswith("{"):
            yield from parts(call, inner + 1, stop - 1, path)


def probes(call: str, succeeds: bool) -> Iterator[Probe]:
    every = list(parts(call, call.index("(") + 1, len(call) - 1))

    def value(part: Part) -> str:
        return call[part.start + len(part.marks) : part.end]

    def changed(which: list[Part], new: str) -> str:
        text = call
        for part in reversed(which):
            text = text[: part.start] + new + text[part.end :]
        return MARK.sub("", text)

    valid, streams = changed([], ""), [part for part in every if value(part) == "s"]
    if succeeds:
        yield Probe("valid", valid)
        yield Probe("capture", valid, True)
        if streams:
            yield Probe("capture-elsewhere", changed(streams, "t"), True)
    for part in every:
        if {"@", "*"} & set(part.marks):
            yield Probe(f"{part.path}:interior", changed([part], f"{value(part)} + 256"))
        if SPARED & set(part.marks) or value(part) in NEVER_ZERO:
            continue
        if "*" not in part.marks:
            yield Probe(f"{part.path}:zero", changed([part], "0"))
        if "@" in part.marks or ("*" in part.marks and streams):  # nobody launches the capture
            yield Probe(f"{part.path}:zero-captured", changed([part], "0"), True)
    # Programs often pass several at once: a null pointer with a count of 0, or no result at all.
    arguments = [part for part in every if "." not in part.path and not SPARED & set(part.marks)]
    together = {
        "no-bytes": [part for part in every if "*" in part.marks or value(part) == "size"],
        "no-elements": [part for part in arguments if re.match(r"1$|{", value(part))],
        "no-results": [part for part in arguments if value(part).startswith("&")],
    }
    needs = {"no-bytes": {"size"}, "no-elements": {"1"}, "no-results": set()}
    for name, which in together.items():
        values = set(map(value, which))
        if len(values) > 1 and needs[name] <= values:
            yield Probe(name, changed(which, "0"))


def case_text(subject: str, common: Group, groups: list[Group]) -> str:
    rows: dict[str, list[str]] = {"no": [], "yes": []}
    for group in groups:
        chosen = " ".join(str(int(other is group)) for other in groups)
        for row in group.calls:
            kind, _, statements = row.partition(" ")
            before, _, call = statements.rpartition("; ")
            for probe in probes(call, succeeds=kind == "?"):
                may_crash = "no" if probe.name.startswith(("valid", "capture")) else "yes"
                rows[may_crash].append(
                    f"  {call.partition('(')[0]} {probe.name} {may_crash} {probe.captured:d} "
                    f'{chosen} "{before}" "{probe.statement}"'
                )
    columns = " ".join(group.name for group in groups)
    # Valid calls come first, so that none is blamed for a crash that an invalid one left behind.
    lines = [f"vary call probe may_crash captured {columns} before statement in"]
    lines += rows["no"] + rows["yes"]
    lines += ["end", *common.setup]
    for group in groups:
        lines += [f"repeat ${group.name}", *(f"  {line}" for line in group.setup), "end"]
    return HEAD.format(subject=subject) + "\n".join(lines) + "\n" + TAIL


def cases(table: str) -> dict[str, str]:
    """The text of each case, by its file's name."""
    texts = {}
    for section in re.split(r"^case ", table, flags=re.MULTILINE)[1:]:
        title, *lines = section.splitlines()
        name, subject = title.split(": ")
        groups = [Group("")]
        for line in lines:
            if line.startswith("group "):
                groups.append(Group(line.split()[1]))
            elif line and not line.startswith(("#", "-")):
                (groups[-1].calls if line.startswith("?") else groups[-1].setup).append(line)
        texts[f"{name}.test"] = case_text(subject, groups[0], groups[1:])
    return texts


if __name__ == "__main__":
    for file, text in cases(TABLE.read_text()).items():
        (FOLDER / file).write_text(text)
