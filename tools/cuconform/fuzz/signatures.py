"""Modules of kernels with random signatures, each of which echoes its arguments."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cuconform.fuzz.data import Datum, Numbers, Pointer, align_up, random_datum
from cuconform.fuzz.program import (
    ROUTES,
    case_text,
    inline_ptx,
    replaced,
    smaller,
    via,
    without_runs,
)
from cuconform.record import Axes
from cuconform.support.dice import Dice
from cuconform.support.errors import plural

# The parameter block that every device takes, and the one that PTX 8.1 on sm_70 does.
SMALL_BLOCK, LARGE_BLOCK = 4096, 32764
_LOADS = ("ptx", "jit-0", "jit-4", "cubin", "library")
_FEW = 3  # parameters that read better one by one than in a `repeat`
_MOST_UNROLLED = 2  # loads on one line


@dataclass(frozen=True)
class Parameter:
    datum: Datum
    copies: int = 1

    def simpler(self) -> Iterator[Parameter]:
        yield from (replace(self, copies=copies) for copies in smaller(self.copies))
        yield from (replace(self, datum=datum) for datum in self.datum.simpler())


@dataclass(frozen=True)
class Kernel:
    parameters: tuple[Parameter, ...]  # those that follow the pointer to the output
    held: bool = False  # waits behind a gate while its arguments are overwritten
    size_first: bool = False  # of the two keys in `extra`

    @property
    def echoed_bytes(self) -> int:
        return sum(each.datum.size * each.copies for each in self.parameters)

    @property
    def block_bytes(self) -> int:
        """An upper bound: above 16 bytes, the padding depends on the architecture."""
        end, exact = 8, True
        for each in self.parameters:
            alignment = each.datum.alignment
            exact = exact and alignment <= 16
            for _ in range(each.copies):
                end = (align_up(end, alignment) if exact else end + alignment - 1) + each.datum.size
        return end

    def ptx(self, name: str) -> list[str]:
        head, body, written = [f".entry {name}(.param .u64 out"], [], 0
        for number, each in enumerate(self.parameters):
            label = f"p{number}" if each.copies == 1 else f"p{number}_${{n}}"
            declared = f", {each.datum.declaration(label)}"
            echo = _echo(each.datum, label, written)
            written += each.datum.size * each.copies
            if each.copies > 1:
                repeat = f"repeat {each.copies} as n"
                head += [f"  {repeat}", f"    {declared}", "  end"]
                echo = [repeat, *(f"  {line}" for line in echo), "end"]
            elif head[-1] == "  end":
                head.append(f"  {declared}")
            else:
                head[-1] += declared
            body += [f"  {line}" for line in echo]
        loops = " .reg .b64 %from, %end; .reg .pred %more;" * any("%more" in line for line in body)
        opening = f"{{ .reg .b64 %to, %v;{loops} ld.param.u64 %to, [out];"
        if head[-1] == "  end":
            opening = f") {opening}"
        else:
            head[-1] += ")"
        closing = [*body, "}"] if body[-1] == "  end" else [*body[:-1], f"{body[-1]} }}"]
        return [*head, opening, *closing]

    def arguments(self, buffer: str) -> str:
        counted = (
            f"{each.copies} x " * (each.copies > 1) + each.datum.text(buffer)
            for each in self.parameters
        )
        return ", ".join([buffer, *counted])

    def rules(self) -> Iterator[str]:
        for datum in (each.datum for each in self.parameters):
            if isinstance(datum, Pointer):
                yield "param.align.ptr_attr" if datum.pointee_alignment else "param.align.natural"
            elif datum.alignment > 16:
                yield "param.align.over16.array"
            else:
                scalar = isinstance(datum, Numbers) and datum == Numbers(datum.element)
                yield "param.align.natural" if scalar else "param.align.aggregate"
        yield from ["param.size.limit"] * (self.block_bytes > SMALL_BLOCK // 4)
        yield from ["param.copy.at_call"] * self.held
        yield from ["param.extra.list"] * self.size_first

    def simpler(self) -> Iterator[Kernel]:
        yield from (replace(self, held=False), replace(self, size_first=False))
        parameters = self.parameters
        yield from (replace(self, parameters=fewer) for fewer in without_runs(parameters) if fewer)
        # What matters about the earlier parameters is often only their number, or where they end.
        for count in range(len(parameters), 1, -1):
            first = Kernel(parameters[:count])
            blob = Parameter(Numbers("u8", first.block_bytes - 8, "array"))
            many = Parameter(Numbers("u8"), sum(each.copies for each in first.parameters))
            for merged in (blob, many) if many.copies > _FEW else (blob,):
                yield replace(self, parameters=(merged, *parameters[count:]))
        for index, each in enumerate(parameters):
            if 1 < each.copies <= _FEW:
                singles = [Parameter(each.datum)] * each.copies
                yield replace(self, parameters=replaced(parameters, index, *singles))
            for other in each.simpler():
                yield replace(self, parameters=replaced(parameters, index, other))


def _echo(datum: Datum, name: str, written: int) -> list[str]:
    """Copies a parameter to %to, in the widest units that both sides are aligned for."""
    width = next(w for w in (8, 4, 2, 1) if not (datum.alignment | datum.size | written) % w)

    def move(source: str, offset: int = 0) -> str:
        at = f"+{offset}" if offset else ""
        return f"ld.param.u{8 * width} %v, [{source}{at}]; st.u{8 * width} [%to{at}], %v;"

    if datum.size <= _MOST_UNROLLED * width:
        moves = " ".join(move(name, offset) for offset in range(0, datum.size, width))
        return [f"{moves} add.u64 %to, %to, {datum.size};"]
    advance = f"add.u64 %from, %from, {width}; add.u64 %to, %to, {width};"
    return [
        f"mov.u64 %from, {name}; add.u64 %end, %to, {datum.size}; {name}_next: {move('%from')}",
        f"  {advance} setp.ne.u64 %more, %to, %end; @%more bra {name}_next;",
    ]


_ROUTE_RULES = {
    "ex": "launch.ex.equivalent",
    "cooperative": "launch.coop.progress",
    "graph": "graph.node.params",
    "capture": "graph.capture.deferred",
}


@dataclass(frozen=True)
class Module:
    kernels: tuple[Kernel, ...]
    route: str = ""  # every route when empty
    load: str = "ptx"
    context: str = "primary"

    def text(self) -> str:
        body = [] if self.route else ["vary launch in @launches"]
        body += [f"vary load in {self.load}"] * (self.load != "ptx")
        body += [f"vary context in {self.context}"] * (self.context != "primary")
        suffixes = [str(n) if self.kernels[1:] else "" for n in range(len(self.kernels))]
        ptx = [line for k, n in zip(self.kernels, suffixes) for line in k.ptx(f"echo{n}")]
        large = any(kernel.block_bytes > SMALL_BLOCK for kernel in self.kernels)
        body += inline_ptx(ptx, "8.1", 70) if large else inline_ptx(ptx)
        for kernel, suffix in zip(self.kernels, suffixes):
            options = via(self.route or "kernel") + " with size-first" * kernel.size_first
            launch = f"launch echo{suffix}({kernel.arguments(f'out{suffix}')}){options}"
            body.append(f"device out{suffix} bytes[{kernel.echoed_bytes}]")
            body += ["hold default", launch, "release"] if kernel.held else [launch]
            body.append(f"echo out{suffix}")
        checks = [f"out{suffix} echoes the arguments" for suffix in suffixes]
        return case_text(self._purpose(), self._rules(), body, checks)

    def _purpose(self) -> str:
        if self.kernels[1:]:
            return f"Each of {len(self.kernels)} kernels receives every byte of its arguments."
        [kernel] = self.kernels
        count = plural(sum(each.copies for each in kernel.parameters), "argument")
        held = ", though it waits behind a gate" * kernel.held
        return f"After a pointer, a kernel receives every byte of {count}{held}."

    def _rules(self) -> Iterator[str]:
        yield "param.array.values"
        yield from ["param.extra.values"] * (self.route != "cooperative")
        yield from (rule for route, rule in _ROUTE_RULES.items() if self.route in ("", route))
        yield from ["launch.kernel_handle"] * (self.load == "library")
        for kernel in self.kernels:
            yield from kernel.rules()

    def simpler(self, variant: Axes) -> Iterator[Module]:
        yield replace(self, route="kernel" if self.route else variant["launch"])
        yield from (replace(self, kernels=fewer) for fewer in without_runs(self.kernels) if fewer)
        yield from (replace(self, load="ptx"), replace(self, context="primary"))
        for index, kernel in enumerate(self.kernels):
            for other in kernel.simpler():
                yield replace(self, kernels=replaced(self.kernels, index, other))


def _random_parameters(dice: Dice) -> tuple[Parameter, ...]:
    parameters = [Parameter(random_datum(dice)) for _ in range(dice.between(1, 8))]
    place = dice.between(0, len(parameters))
    if dice.chance(0.06):
        many = Numbers(dice.pick(["u8", "u16", "u32", "u64"]))
        parameters.insert(place, Parameter(many, dice.between(2, dice.pick([40, 400, 400]))))
    elif dice.chance(0.06):
        room = dice.pick([SMALL_BLOCK, SMALL_BLOCK, LARGE_BLOCK])
        room -= Kernel(tuple(parameters)).block_bytes
        if dice.chance(0.3):  # up to the very last byte
            place = len(parameters)
        else:
            room = dice.between(1, max(room, 1))
        parameters.insert(place, Parameter(Numbers("u8", max(room, 1), "array")))
    return tuple(parameters)


def generate(dice: Dice) -> Module:
    route = "" if dice.chance(0.5) else dice.pick(ROUTES)
    has_extra = route not in ("", "cooperative")
    kernels: list[Kernel] = []
    count = dice.between(4, 16)
    while len(kernels) < count:
        kernel = Kernel(_random_parameters(dice), dice.chance(0.1), has_extra and dice.chance(0.3))
        if kernel.block_bytes <= LARGE_BLOCK:
            kernels.append(kernel)
    context = dice.mostly_first(["primary", "created"], 0.6)
    return Module(tuple(kernels), route, dice.mostly_first(_LOADS, 0.4), context)
