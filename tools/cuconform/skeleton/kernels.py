"""The kernels that stand in for a program's, and their arguments. See ptx/harness/skeleton.ptx."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from functools import cache

from cuconform.fuzz.program import inline_ptx
from cuconform.skeleton.steps import Layout, Step
from cuconform.support.layout import PTX

FIRST_SITE, ROW = 3, 10
_FACTOR = 2654435761
_ADD_WORD = f"mad.lo.u64 %h, %h, {_FACTOR}, %w;"


@cache
def layout_at(places: tuple[tuple[int, int], ...]) -> Layout:
    """The driver tells offsets and sizes. These alignments give the same offsets."""
    layout, end = [], 0
    for offset, size in places:
        choices = (*(each for each in (8, 4, 2, 1) if size % each == 0), 2, 4, 8, 16)
        fits = (each for each in choices if offset == end + -end % each)
        layout.append((size, next(fits, 64 if offset - end < 64 else 128)))
        end = offset + size
    return tuple(layout)


def carrier(layout: Layout) -> int | None:
    """The parameter that starts with the site's number, negated."""
    return next((i for i, pair in enumerate(layout) if math.gcd(*pair) > 1), None)


def arguments(layout: Layout, site: int, shape: Iterable[int] = ()) -> tuple[str, int]:
    """Their text, and the digest of them and of the shape."""
    words, digest = [], 0
    for index, (size, alignment) in enumerate(layout):
        width = math.gcd(size, alignment, 8)
        span = 256 ** (unit := min(width, 2))
        first = -(site + 37 * (index - (carrier(layout) or 0))) % span
        if size == alignment == width:
            value = first - span if first >= span // 2 else first
            words.append(f"s{8 * size} {value}")
            data = value.to_bytes(size, "little", signed=True)
        else:
            words.append(f"u{8 * unit}[{size // unit}] iota {first} align {alignment}")
            units = range(first, first + size // unit)
            data = b"".join((each % span).to_bytes(unit, "little") for each in units)
        for at in range(0, size, width):
            digest = (digest * _FACTOR + int.from_bytes(data[at : at + width], "little")) % 2**64
    digest ^= digest >> 32
    for number in shape:
        digest = digest * _FACTOR + number
    return ", ".join(words), (digest + 2**31) % 2**32 - 2**31


def layout_of(text: str) -> Layout:
    """Of the text that `arguments` gave."""
    found = re.findall(r"[su](\d+)(?:\[(\d+)\] iota \d+ align (\d+))?", text)
    return tuple((int(b) // 8 * int(n or 1), int(align or int(b) // 8)) for b, n, align in found)


def _entry(name: str, layout: Layout, site: int) -> str:
    parameters, body = [], []
    for index, (size, alignment) in enumerate(layout):
        width = math.gcd(size, alignment, 8)
        if size == alignment == width:
            parameters.append(f".param .u{8 * size} p{index}")
            body.append(f"ld.param.u{8 * size} %w, [p{index}]; {_ADD_WORD}")
        else:
            parameters.append(f".param .align {alignment} .b8 p{index}[{size}]")
            body.append(
                f"mov.u64 %a, p{index}; add.u64 %b, %a, {size};"
                f" L{index}: ld.param.u{8 * width} %w, [%a]; {_ADD_WORD}"
                f" add.u64 %a, %a, {width}; setp.ne.u64 %p, %a, %b; @%p bra L{index};"
            )
    at = carrier(layout)
    body.append(f"mov.u32 %x, {-site};" if at is None else f"ld.param.u16 %x, [p{at}];")
    return (
        f".visible .entry {name}({', '.join(parameters)}) {{"
        " .reg .b32 %x; .reg .b64 %h, %w, %a, %b; .reg .pred %p;"
        " mov.u32 %x, %tid.x; setp.ne.u32 %p, %x, 0; @%p ret; call (%x), other;"
        f" setp.ne.u32 %p, %x, 0; @%p ret; mov.u64 %h, 0; {' '.join(body)} call mark, (%x, %h); }}"
    )


def module(launches: Mapping[Step, int], calls: str, *, idle: bool = False) -> list[str]:
    """For these launches, each with its site, and for any other kernel that the calls name."""
    sm_90 = bool(re.search("(?i)cluster|programmatic|TensorMap", calls))
    source = (PTX / "harness/skeleton.ptx").read_text().partition(".address_size 64")[2]
    source = re.sub("//.*" if sm_90 else ".*// sm_90|//.*", "", source)
    shared = [" ".join(each.split()) for each in re.split(r"(?<=\n})\n", source.strip())]
    used = {f"k{n}": (Layout(), 0) for n in re.findall(r"\b(?:k|fn)(\d+)\b", calls)}
    for step, site in launches.items():
        kernel, layout = step.fields["kernelParams"]
        used[kernel] = layout, site
    entries = [_entry(name, *rest) for name, rest in used.items()]
    if idle:
        shared, entries = [], [each.partition("{")[0] + "{ ret; }" for each in entries]
    return ["ptx as code", *inline_ptx(shared + entries, "8.1", 90 if sm_90 else 70)[1:]]
