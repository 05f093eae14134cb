"""Writes the kernel that plays a test's threads, for the `race` statement."""

from __future__ import annotations

from collections.abc import Mapping

from cuconform.litmus.model import LOAD_CACHING, STORE_CACHING, Instruction, Litmus, Thread

_SEATS_PER_BLOCK = 8
_BITWISE = ("and", "or", "xor", "exch", "cas")
_HEADER = """\
.version 6.0
.target sm_70
.address_size 64

// The runner defines these when it loads the module for a `race` statement.
.func (.reg .u32 %i) race_instance(.reg .u64 %plan);
.func (.reg .u64 %address) race_locate(.reg .u64 %plan, .reg .u32 %i, .reg .u32 %number);
.func (.reg .u32 %seat) race_enter(.reg .u64 %plan, .reg .u32 %i);
.func race_report(.reg .u64 %plan, .reg .u32 %i, .reg .u32 %column, .reg .u32 %value);
.func race_leave(.reg .u64 %plan, .reg .u32 %i);
"""


def _typed(operation: str) -> str:
    if operation == "mul":
        return "mul.lo.s32"
    return f"{operation}.{'b32' if operation in _BITWISE else 's32'}"


def _instruction(step: Instruction, locations: list[str]) -> list[str]:
    name, operation, before = step.name, step.operation, []
    target = f"%{step.target}" if step.target else ""
    sources = [f"%{each}" if isinstance(each, str) else str(each) for each in step.sources]
    if operation == "sub":  # PTX has no atomic subtraction
        before, operation, sources = [f"sub.s32 %t, 0, {sources[0]};"], "add", ["%t"]
    if name == "red" and step.order not in ("relaxed", "release"):  # nor a `red` that acquires
        name, target = "atom", "%t"
    if step.order in LOAD_CACHING + STORE_CACHING:
        parts = [name, "global", step.order, "b32"]
    elif step.location:
        parts = [name, step.order, step.scope, "global", _typed(operation) if operation else "b32"]
    else:
        parts = [_typed(name)] if target else [name, step.order, step.scope]
    address = step.location and f"[%at{locations.index(step.location)}]"
    operands = filter(None, [target, address, *sources])
    return [*before, f"{'.'.join(filter(None, parts))} {', '.join(operands)}".strip() + ";"]


def _party(test: Litmus, thread: Thread) -> list[str]:
    lines, written = [], set()

    def initialize(register: str) -> None:
        if register not in written:
            written.add(register)
            lines.append(f"mov.b32 %{register}, {thread.registers[register]};")

    for step in thread.code:
        for source in step.sources:
            if isinstance(source, str):
                initialize(source)
        lines += _instruction(step, list(test.memory))
        written.add(step.target)
    closing = []
    for number, column in enumerate(test.columns):
        owner, _, register = column.partition(":")
        if register and owner == thread.name:
            initialize(register)
            closing.append(f"call race_report, (%plan, %i, {number}, %{register});")
    return [*lines, " ".join([*closing, "call race_leave, (%plan, %i); ret;"])]


def _race(number: int, name: str, test: Litmus) -> list[str]:
    seats = {
        _SEATS_PER_BLOCK * index + row: thread
        for index, block in enumerate(test.blocks)
        for row, thread in enumerate(block)
    }
    branches = (
        f"setp.eq.u32 %p, %seat, {seat}; @%p bra R{number}_{thread.name};"
        for seat, thread in seats.items()
    )
    lines = ["", f"R{number}: // {name}", f"    {' '.join(branches)} ret;"]
    for thread in seats.values():
        lines += [f"R{number}_{thread.name}:", *(f"    {line}" for line in _party(test, thread))]
    return lines


def module(races: Mapping[str, Litmus]) -> str:
    """One kernel plays them all, numbered in order, since each kernel is slow to compile."""
    threads = [thread for test in races.values() for thread in test.threads]
    registers = {register for thread in threads for register in thread.registers}
    registers |= {step.target for thread in threads for step in thread.code if step.target}
    locations = max(len(test.memory) for test in races.values())
    opening = [
        f".reg .u64 %plan, %number, %at<{locations}>;",
        f".reg .b32 %{', %'.join(['i', 'seat', 't', *sorted(registers)])};",
        ".reg .pred %p;",
        "ld.param.u64 %plan, [plan];",
        "ld.param.u64 %number, [number];",
        "call (%i), race_instance, (%plan);",
        *(f"call (%at{n}), race_locate, (%plan, %i, {n});" for n in range(locations)),
        "call (%seat), race_enter, (%plan, %i);",
        *(f"setp.eq.u64 %p, %number, {n}; @%p bra R{n};" for n in range(len(races))),
        "ret;",
    ]
    lines = [_HEADER, ".visible .entry races(.param .u64 plan, .param .u64 number)", "{"]
    lines += [f"    {line}" for line in opening]
    for number, (name, test) in enumerate(races.items()):
        lines += _race(number, name, test)
    return "\n".join([*lines, "}\n"])
