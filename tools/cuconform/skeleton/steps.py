"""A skeleton's calls as data: how they are spelled, read back and edited."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Union

from cuconform.support import layout

Layout = tuple[tuple[int, int], ...]  # the size and alignment of each of a kernel's parameters
Term = Any  # text as a case has it, Arguments, a dict for a struct, or a list
NAME = re.compile(r"(?<![\w$])(?:st|fn|[aeghkmnopqxyz])\d+\b")  # its first letter tells its kind


class Arguments(NamedTuple):
    kernel: str
    layout: Layout


@dataclass(eq=False)
class Step:
    function: str
    arguments: dict[str, Term]
    thread: str = ""  # the main one

    @cached_property
    def name(self) -> str:
        return re.sub(r"_v\d$", "", self.function)

    @cached_property
    def fields(self) -> dict[str, Term]:
        """Its arguments, and the fields of its structs."""
        return dict(_fields(self.arguments))

    @cached_property
    def text(self) -> str:
        return self.spelled(lambda _, term: str(term))

    @cached_property
    def stream(self) -> str:
        given = map(self.fields.get, ("hStream", "stream", "subject"))
        return str(next(filter(None, given), "null"))

    @cached_property
    def answer(self) -> str:
        """The name of a question's first result."""
        return str(next(iter(re.findall(r"&(r\d+_)", self.text)), ""))

    @cached_property
    def made(self) -> list[str]:
        return re.findall(r"(?:&|cuMemHostRegister\()([a-z]+\d+)\b", self.text)

    @cached_property
    def cluster(self) -> list[int]:
        found = re.search(r"clusterDim \{x (\d+), y (\d+), z (\d+)", self.text)
        return [int(each) for each in found.groups()] if found else [1, 1, 1]

    def shape(self, kind: str) -> list[int]:
        return [self.number(f"{kind}Dim{axis}") for axis in "XYZ"]

    def matches(self, pattern: str) -> bool:
        return bool(re.match(pattern, self.name))

    def number(self, *names: str, otherwise: int = 0) -> int:
        """A struct leaves out its zeros."""
        return next((int(self.fields[name]) for name in names if name in self.fields), otherwise)

    def spelled(self, word: Callable[[str, Term], str]) -> str:
        arguments = ", ".join(map(_spelled, self.changed(word).arguments.values()))
        return f"drain {arguments}" if self.name == "drain" else f"{self.function}({arguments})"

    def changed(self, change: Callable[[str, Term], Term]) -> Step:
        def visit(name: str, term: Term) -> Term:
            if isinstance(term, dict):
                return {key: visit(key, each) for key, each in term.items()}
            if isinstance(term, list):
                return [visit("", each) for each in term]
            return change(name, term)

        return replace(self, arguments=visit("", self.arguments))


class Loop(NamedTuple):
    turns: int
    body: tuple[Item, ...]


Item = Union[Step, Loop]
Items = tuple[Item, ...]


class Invalid(Exception):
    """A step cannot be made where it stands. It goes, unless others can stand `instead`."""

    def __init__(self, *instead: Step) -> None:
        self.instead = instead


def require(condition: object) -> None:
    if not condition:
        raise Invalid


def _spelled(term: Term) -> str:
    if isinstance(term, dict):
        term = [f"{name} {_spelled(each)}" for name, each in term.items()]
    return f"{{{', '.join(map(_spelled, term))}}}" if isinstance(term, list) else str(term)


def _fields(struct: dict[str, Term]) -> Iterator[tuple[str, Term]]:
    for name, term in struct.items():
        yield from _fields(term) if isinstance(term, dict) else [(name, term)]


@cache
def _parameters() -> dict[str, list[str]]:
    lines = subprocess.check_output([layout.runner(), "--parameters"], text=True).splitlines()
    return {function: names for function, *names in map(str.split, lines)} | {"drain": ["subject"]}


def parse(text: str, thread: str = "", layout_of: Callable[[str], Layout] = lambda _: ()) -> Step:
    """The reverse of Step.spelled. Raises ValueError or LookupError for anything else."""
    function, rest = re.split("[( ]", text.removesuffix(")"), maxsplit=1)
    pieces = map(str.strip, re.split(r"(\w+\([^()]*\)|[{},])", rest))
    tokens = [*filter(None, pieces), "}"][::-1]

    def term() -> Term:
        token = tokens.pop()
        if token.endswith(")"):
            return Arguments(token.partition("(")[0], layout_of(token.partition("(")[2][:-1]))
        if token != "{":
            return token
        is_list = re.fullmatch(r"\{|-?\d.*|[a-z]+\d+( \+.*)?|[A-Z_\d]+", tokens[-1])
        return several(term) if is_list else dict(several(field))

    def field() -> tuple[str, Term]:
        name, _, value = tokens.pop().partition(" ")
        return name, value or term()

    def several(one: Callable[[], Term]) -> list[Term]:
        found = [] if tokens[-1] == "}" else [one()]
        while tokens.pop() == ",":
            found.append(one())
        return found

    return Step(function, dict(zip(_parameters()[function], several(term))), thread)


def each_step(items: Iterable[Item], *, every_turn: bool = False) -> Iterator[Step]:
    for item in items:
        if isinstance(item, Step):
            yield item
        else:
            for _ in range(item.turns if every_turn else 1):
                yield from each_step(item.body, every_turn=every_turn)


def length(items: Items) -> int:
    return sum(1 if isinstance(item, Step) else item.turns * length(item.body) for item in items)


def edited(items: Items, edit: Callable[[Step], Sequence[Step]], most_turns: int = 2**63) -> Items:
    made: list[Item] = []
    for item in items:
        if isinstance(item, Step):
            made += edit(item)
        elif body := edited(item.body, edit, most_turns):
            made += [Loop(min(item.turns, most_turns), body)] if item.turns > 1 else body
    return tuple(made)
