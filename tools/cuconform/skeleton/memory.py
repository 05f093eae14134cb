"""Which bytes a step reads and writes, and which of them a pattern can be sent through."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cuconform import order
from cuconform.skeleton.steps import Step, Term, require

# `up` and `down` are pageable, and a host function counts in `calls`.
_ADDRESS = re.compile(r"\b([mh]\d+|(?:up|down)\d+|calls)\b(?: \+ (\d+))?")
_MOST_CHECKED, _MOST_TRIED = 4, 32


class Extent(NamedTuple):
    name: str
    start: int
    end: int
    row: int  # where its last row starts
    owner: Step | None = None  # of a buffer that no other step has

    def meets(self, other: Extent | None) -> bool:
        if not other or (other.name, other.owner) != (self.name, self.owner):
            return False
        return other.start < self.end and self.start < other.end and self.name[0] != "u"


class Span(NamedTuple):
    """A copy or a fill. Its last row is checked, unless that has no width."""

    target: Extent | None
    source: Extent | None
    width: int
    fill: int = 0
    is_row: bool = False  # it has one, whose width is an argument

    @property
    def extents(self) -> list[Extent]:
        return [each for each in (self.target, self.source) if each]

    @property
    def small(self) -> int:
        """The width where the real one is not affordable. It ends as oddly."""
        may_shrink = self.is_row and all(each.name[0] in "mh" for each in self.extents)
        return min(self.width, (65 << 10) + self.width % 256) if may_shrink else self.width

    @property
    def is_complete_on_return(self) -> bool:
        """By the rules for a synchronous copy or fill."""
        target, source = (each.name[0] if each else "" for each in (self.target, self.source))
        if target in ("h", "d"):
            return self.width > 0 and source in ("m", "")
        return (target, source) == ("m", "h") and self.width > 64 << 10


@dataclass(eq=False)
class Thing:
    """Memory, and whatever else has a name and no model of its own."""

    maker: Step
    size: int = 0
    is_plain: bool = True  # a kernel can reach it, and by no other address
    alive: bool = True
    made: order.Items = 0
    used: order.Items = 0
    capture: object = None  # whose graph owns it
    accesses: dict[tuple[Step, Extent], order.Items] = field(default_factory=dict)
    mapped: dict[int, tuple[int, bool]] = field(default_factory=dict)  # start: end, may be written

    def holds(self, start: int, end: int) -> bool:
        if self.maker.name != "cuMemAddressReserve":
            return end <= self.size
        ranges = ((at, to) for at, (to, is_open) in self.mapped.items() if is_open)
        parts = (min(to, end) - max(at, start) for at, to in ranges)
        return sum(each for each in parts if each > 0) == end - start

    def map(self, step: Step, handle: Thing | None) -> None:
        """For cuMemMap, cuMemSetAccess and cuMemUnmap."""
        start = mentions(step)[0][1]
        end = start + step.number("size")
        pieces = {at: to for at, (to, _) in self.mapped.items() if at < end and start < to}
        if handle:
            require(not pieces and end <= self.size)
            self.is_plain &= handle.is_plain
            self.mapped[start], handle.is_plain = (end, False), False
            return
        require(start in pieces and sum(to - at for at, to in pieces.items()) == end - start)
        for at, to in pieces.items():
            self.mapped[at] = to, "device}, flags READWRITE" in step.text
            if step.name == "cuMemUnmap":
                del self.mapped[at]


def mentions(step: Step) -> list[tuple[str, int]]:
    return [(name, int(offset or 0)) for name, offset in _ADDRESS.findall(step.text)]


def spans(step: Step) -> list[Span]:
    fields, number = step.fields, step.number

    def extent(term: Term, width: int, start: int = 0, rows: int = 0) -> Extent | None:
        """`rows` is the distance from the first row to the last."""
        if not (found := _ADDRESS.fullmatch(str(term))):
            return None
        start += int(found[2] or 0)
        owner = step if found[1].startswith(("down", "calls")) else None
        return Extent(found[1], start, start + rows + width, start + rows, owner)

    def side(end: str, width: int) -> Extent | None:
        term = fields.get(end) or fields.get(f"{end}Device") or fields.get(f"{end}Host")
        pitch = number(f"{end}Pitch", "pitch")
        layer = pitch * number(f"{end}Height")
        start = number(f"{end}Z") * layer + number(f"{end}Y") * pitch + number(f"{end}XInBytes")
        rows = max(number("Depth") - 1, 0) * layer + max(number("Height", "height") - 1, 0) * pitch
        return extent(term or fields.get("addr"), width, start, rows)

    # A source that may be read out of the stream's order has no pattern to rely on.
    if "dsts" in fields and not re.search("srcAccessOrder (DURING|ANY)", step.text):
        copies = zip(fields["dsts"], fields["srcs"], map(int, fields["sizes"]))
        return [Span(extent(to, size), extent(source, size), size) for to, source, size in copies]
    if "userData" in fields:
        return [Span(extent("calls", 1), None, 1, 1)]
    if width := number("ByteCount", "WidthInBytes"):
        return [Span(side("dst", width), side("src", width), width, 0, "ByteCount" in fields)]
    bits = re.match(r"cu(?:Memset(?:D2)?D|StreamWriteValue)(\d+)", step.name)
    if element := int(bits[1]) // 8 if bits else number("elementSize"):
        width = element * number("N", "Width", "width", otherwise=1)
        fill = number("uc", "us", "ui", "value") % 256
        return [Span(side("dst", width), None, width, fill, "N" in fields)]
    return [Span(Extent(name, at, at + 2**48, at), None, 0) for name, at in mentions(step)]


def checkable(together: Sequence[Span]) -> tuple[Span, ...]:
    """Of work that runs between one pair of helpers: a few spans that the rest leave alone."""
    chosen: list[Span] = []
    for index, span in list(enumerate(together))[-_MOST_TRIED:]:
        taken = [each.target for i, each in enumerate(together) if i != index]
        taken += [each.source for each in chosen]
        is_alone = not any(own.meets(other) for own in span.extents for other in taken)
        is_whole = span.width and (span.source or span.fill)
        if is_alone and is_whole and span.target and not span.target.meets(span.source):
            chosen.append(span)
    return tuple(chosen[-_MOST_CHECKED:])
