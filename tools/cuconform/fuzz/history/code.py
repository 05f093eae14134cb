"""Actions that load modules and libraries, and launch their kernels."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from cuconform.fuzz.history.steps import action, hint, need
from cuconform.fuzz.history.things import (
    HALF,
    WHOLE,
    Code,
    Instance,
    Library,
    Memory,
    Span,
    Word,
    Work,
)
from cuconform.fuzz.history.world import World
from cuconform.fuzz.program import ROUTES, inline_ptx, via

# Each edition's kernels multiply by other factors. The first two are of one length and start alike.
# The last one swaps the kernels' names, so a name says nothing of the parameters.
_STEM = "a_name_that_is_the_same_up_to_its_end_"
_SWAPPED = 2
_IMAGE_BYTES = 8192
_TYPES = ("CUdeviceptr", "CUdeviceptr", "u32", "u32")  # of the arguments
_ROLES = ("narrow", "wide")
_ADD = (
    ".entry add(.param .u64 to, .param .u64 from, .param .u32 amount) {"
    " .reg .b64 %to, %from; .reg .b32 %v, %amount;",
    "  ld.param.u64 %to, [to]; ld.param.u64 %from, [from]; ld.param.u32 %amount, [amount];",
    "  ld.u32 %v, [%from]; add.u32 %v, %v, %amount; st.u32 [%to], %v; }",
)


def _name(edition: int, wide: bool) -> str:
    return _STEM + "nw"[wide != (edition == _SWAPPED)]


def _factor(edition: int, wide: bool) -> int:
    return 101 + 10 * edition + 2 * wide


def ptx_of(editions: Collection[int], pad: int) -> Iterator[str]:
    """`launch` takes its signatures from the last module, so the usual editions come last."""
    if _SWAPPED in editions:
        yield from _module(_SWAPPED, str(_SWAPPED), pad)
    if editions:
        # The runner pads PTX to its line in the case, so only copies of one text have one length.
        yield from ("repeat 2 as e", *_module(0, "${e}", pad), "end")


def _module(edition: int, digit: str, pad: int) -> Iterator[str]:
    yield f"ptx as edition{digit}"
    yield "  .version 4.1 .target sm_50 .address_size 64"
    yield from ("  repeat 40 as n", "    .global .u32 unused${n};", "  end")
    yield f"  .visible .global .u32 data[{WHOLE}] = {{1{digit}}};"
    for wide in (False, True):
        padding = f" .param .align 4 .b8 pad[{pad}]," * wide
        yield from (
            f"  .visible .entry {_name(edition, wide)}(",
            f"    .param .u64 to, .param .u64 from, .param .u32 a,{padding} .param .u32 b) {{",
            "    .reg .b64 %to, %from; .reg .b32 %i, %n, %v, %x; ld.param.u64 %to, [to];",
            # If a driver loses the arguments, the result is then wrong without a GPU fault.
            "    .reg .pred %lost; setp.eq.u64 %lost, %to, 0; @%lost ret;",
            "    ld.param.u64 %from, [from]; mov.u32 %n, %ntid.x; mov.u32 %i, %tid.x;",
            "    mov.u32 %x, %nctaid.y; mad.lo.u32 %n, %x, 7, %n; mov.u32 %x, %ntid.y;",
            "    mad.lo.u32 %n, %x, 11, %n; mov.u32 %x, %tid.y; add.u32 %i, %i, %x;",
            "    mov.u32 %x, %ctaid.y; add.u32 %i, %i, %x;",
            "    mov.u32 %x, %ctaid.x; add.u32 %i, %i, %x; mad.wide.u32 %to, %i, 4, %to;",
            "    mad.wide.u32 %from, %i, 4, %from; ld.global.u32 %v, [data]; add.u32 %v, %v, %n;",
            "    mov.u32 %x, %dynamic_smem_size; add.u32 %v, %v, %x; ld.param.u32 %x, [a];",
            "    add.u32 %v, %v, %x; ld.param.u32 %x, [b]; mad.lo.u32 %v, %x, 5, %v;",
            "    ld.u32 %x, [%from]; mad.lo.u32 %v, %x, 2, %v; ld.u32 %x, [%to];",
            f"    mad.lo.u32 %v, %x, 1{digit}{1 + 2 * wide}, %v; st.u32 [%to], %v; }}",
        )
    yield "end"


def _instance(slot: str, name: str, edition: int) -> Instance:
    words = [Word(value=0 if at else 10 + edition) for at in range(WHOLE)]
    return Instance(edition, Memory(slot, name, "variable", WHOLE, words=words))


def _image(w: World, edition: int, how: str) -> str:
    w.editions.add(edition)
    if how == "data":
        return f"edition{edition}"
    w.declare(f"pageable image u8[{_IMAGE_BYTES}]")
    w.write(
        f"save edition{edition} as image" if how == "file" else f"put edition{edition} in image"
    )
    return "image"


def _vacate(w: World, slot: str) -> None:
    w.need_open()
    if (code := w.context.codes.get(slot)) and not code.library:
        w.need_unused(code.instance.variable)
        code.instance.variable.alive = False
        w.write(f"cuModuleUnload({code.name})")


def _find(w: World, code: Code, wide: bool, text: str) -> None:
    handle = f"{code.name}_{_ROLES[wide]}"
    if not code.library:
        w.write(f"cuModuleGetFunction(&{handle}, {code.name}, {text})")
    elif code.by_kernel:
        w.write(f"cuLibraryGetKernel(&{handle}, {code.library}, {text})")
        w.write(f"cuKernelGetFunction(&loaded, {handle})")  # or else its first launch may block
    else:
        w.write(f"cuLibraryGetKernel(&kernel, {code.library}, {text})")
        w.write(f"cuKernelGetFunction(&{handle}, kernel)")


def _find_variable(w: World, code: Code) -> None:
    function = "cuLibraryGetGlobal" if code.library else "cuModuleGetGlobal"
    owner = code.library or code.name
    w.write(f'{function}(&{code.instance.variable.name}, null, {owner}, "data")')


def _install(w: World, slot: str, code: Code) -> None:
    w.context.codes[slot] = code
    for wide in (False, True):
        _find(w, code, wide, f'"{_name(code.instance.edition, wide)}"')
    _find_variable(w, code)


@action(
    "history.code.contents history.code.instances",
    how=("data", "buffer", "ex", "file", "linked"),
    essential=True,
)
def load(w: World, module: str, edition: int, how: str) -> None:
    _vacate(w, module)
    name, image = w.context.named(module), _image(w, edition, how)
    if how == "linked":
        w.write(
            "cuLinkCreate(0, null, null, &link)",
            f'cuLinkAddData(link, PTX, image, sizeof(edition{edition}), "input", 0, null, null)',
            "cuLinkComplete(link, &linked, &linked_size)",
            f"cuModuleLoadData(&{name}, linked)",
            "cuLinkDestroy(link)",
        )
    else:
        function = {"ex": "cuModuleLoadDataEx", "file": "cuModuleLoad"}.get(how, "cuModuleLoadData")
        w.write(f"{function}(&{name}, {image}{', 0, null, null' * (how == 'ex')})")
    _install(w, module, Code(name, _instance(module, f"{name}_data", edition)))


@action("history.code.contents", how=("data", "buffer", "file"))
def load_library(w: World, library: str, edition: int, how: str) -> None:
    w.need_open()
    if old := w.libraries.get(library):
        for instance in old.instances.values():
            w.need_unused(instance.variable)
        for instance in old.instances.values():
            instance.variable.alive = False
        for context in w.contexts.values():
            context.codes = {
                s: code for s, code in context.codes.items() if code.library != library
            }
        w.write(f"cuLibraryUnload({library})")
    image = _image(w, edition, how)
    function = "cuLibraryLoadFromFile" if how == "file" else "cuLibraryLoadData"
    w.write(f"{function}(&{library}, {image}, null, null, 0, null, null, 0)")
    w.libraries[library] = Library(edition)


@action("history.code.instances launch.kernel_handle", how=("function", "kernel"))
def use_library(w: World, module: str, library: str, how: str) -> None:
    loaded = w.found(w.libraries.get(library), hint("load_library"))
    _vacate(w, module)
    fresh = _instance(module, w.context.named(f"{library}_data"), loaded.edition)
    instance = loaded.instances.setdefault(w.context, fresh)
    _install(w, module, Code(w.context.named(module), instance, library, how == "kernel"))


def _code(w: World, module: str) -> Code:
    return w.found(w.context.codes.get(module), hint("load"))


@action("history.code.names")
def find_again(w: World, module: str, wide: bool) -> None:
    code = _code(w, module)
    w.need_open()
    w.declare("pageable name u8[128]")
    w.write(f'put "{_name(code.instance.edition, wide)}" in name')
    _find(w, code, wide, "name")
    _find_variable(w, code)


@action(how=(0, 2048, 4096))
def limit_shared(w: World, module: str, wide: bool, how: int) -> None:
    """Sets a kernel's limit or, with 0, asks for it."""
    code = _code(w, module)
    need(not code.by_kernel)
    w.need_open()
    limits, handle = code.instance.limits, f"{code.name}_{_ROLES[wide]}"
    if how:
        limits[wide] = how
        w.write(f"cuFuncSetAttribute({handle}, MAX_DYNAMIC_SHARED_SIZE_BYTES, {how})")
    else:
        w.write(f"cuFuncGetAttribute(&most, MAX_DYNAMIC_SHARED_SIZE_BYTES, {handle})")
        w.confirm(f"most == {limits[wide]}" if wide in limits else "most > 4096")


class Kernel(NamedTuple):
    """A launch, however it is made."""

    work: Work
    handle: str
    by_kernel: bool
    grid: tuple[int, int]
    block: tuple[int, int]
    shared: int
    arguments: tuple[str, str, str, str]
    pad: int
    sharing: bool  # equal arguments point at one host value

    def _is_shared(self, value: str) -> bool:
        return self.sharing and self.arguments.count(value) > 1

    @property
    def variables(self) -> list[str]:
        """The lines that `pointers` needs first."""
        pairs = dict.fromkeys(zip(_TYPES, self.arguments))
        return [f"let one_{t} {t}[1] = {{{value}}}" for t, value in pairs if self._is_shared(value)]

    @property
    def pointers(self) -> str:
        pairs = zip(_TYPES, self.arguments)
        entries = [f"one_{t}" if self._is_shared(value) else f"{t} {value}" for t, value in pairs]
        entries[3:3] = [f"u8[{self.pad}] {{0}}"] * bool(self.pad)
        return f"{{{', '.join(entries)}}}"

    @property
    def shape(self) -> str:
        sizes = (
            f"{what}Dim{axis} {size}"
            for what, sizes in (("grid", self.grid), ("block", self.block))
            for axis, size in zip("XYZ", (*sizes, 1))
        )
        return f"{', '.join(sizes)}, sharedMemBytes {self.shared}"

    @property
    def node(self) -> str:
        field = "kern" if self.by_kernel else "func"
        return f"{{{field} {self.handle}, {self.shape}, kernelParams {self.pointers}}}"


def kernel(
    w: World,
    module: str,
    wide: bool,
    target: str,
    at: int,
    source: str,
    start: int,
    count: int,
    blocks: bool,
    tall: bool,
    shared: int,
    value: int | None,
    late: int,
    sharing: bool,
) -> Kernel:
    """Without a `value`, that argument is the turn of a loop."""
    code, count = _code(w, module), min(count, HALF)
    to, origin = (
        Span.within(w.memory(target), at, count),
        Span.within(w.memory(source), start, count),
    )
    bias = Span(code.instance.variable, 0, 1)
    need("pageable" not in (to.memory.kind, origin.memory.kind))
    # Its threads must not race with each other.
    need((to == origin or not to.overlaps(origin)) and (count == 1 or not to.overlaps(bias)))
    spread = (1, count) if tall else (count, 1)
    grid, block = (spread, (1, 1)) if blocks else ((1, 1), spread)
    factor = _factor(code.instance.edition, wide)
    constant = block[0] + 7 * grid[1] + 11 * block[1] + shared + 5 * late

    def compute(turn: int, olds: list[int], sources: list[int], first: list[int]) -> list[int]:
        added = constant + first[0] + (turn if value is None else value)
        return [old * factor + 2 * read + added for old, read in zip(olds, sources)]

    pad = w.setup.pad * wide
    arguments = (
        to.address(mapped=True),
        origin.address(mapped=True),
        "i" if value is None else str(value),
        str(late),
    )
    work = Work("kernel", to, [to, origin, bias], compute, 1 + pad // 256)
    handle = f"{code.name}_{_ROLES[wide]}"
    return Kernel(work, handle, code.by_kernel, grid, block, shared, arguments, pad, sharing)


@action(
    "param.array.values",
    how=("kernel", "ex", "cuLaunchKernel", "cuLaunchKernelEx", "cooperative"),
    capturable=True,
    essential=True,
    choices_of=kernel,
)
def launch(w: World, stream: str, times: int, how: str, **choices: Any) -> None:
    made = kernel(w, **({**choices, "value": None} if times > 3 else choices))
    if how == "cooperative":
        need(not w.capture)
        w.need_open()
    w.submit(stream, [made.work], times)
    if how.startswith("cu"):
        shape = ", ".join(map(str, (*made.grid, 1, *made.block, 1, made.shared)))
        opening = {
            "cuLaunchKernel": f"{made.handle}, {shape}, {w.handle(stream)}",
            "cuLaunchKernelEx": f"{{{made.shape}, hStream {w.handle(stream)}}}, {made.handle}",
        }[how]
        w.write(*made.variables, f"{how}({opening}, {made.pointers}, null)", times=times)
        return
    to, origin, first, last = made.arguments
    storage = f"{_ROLES[bool(made.pad)]}_arguments"
    w.declare(f"storage {storage}")
    options = {"on": (w.handle(stream), "null")}
    for word, (x, y) in (("grid", made.grid), ("block", made.block)):
        options[word] = f"{x} {y}".removesuffix(" 1"), "1"
    options["shared"] = str(made.shared), "0"
    given = "".join(
        f" {word} {value}" for word, (value, usual) in options.items() if value != usual
    )
    padding = f" bytes[{made.pad}] 0 align 4," * bool(made.pad)
    call = f"{_name(0, bool(made.pad))}({to}, {origin}, u32 {first},{padding} u32 {last})"
    w.write(f"launch {call} using {made.handle} from {storage}{given}{via(how)}", times=times)


@action("param.copy.at_call", how=ROUTES, plainer="probe fill copy")
def add(w: World, target: str, source: str, value: int, stream: str, times: int, how: str) -> None:
    """A kernel that the runner loads, so that it costs a finding only five lines."""
    to, origin = Span(w.memory(target), 0, 1), Span(w.memory(source), 0, 1)
    need("pageable" not in (to.memory.kind, origin.memory.kind) and w.context.name != "passing")
    need(times == 1 or how in ("kernel", "ex"))
    work = Work("kernel", to, [origin], lambda turn, old: [old[0] + (turn if times > 1 else value)])
    w.submit(stream, [work], times)
    w.declare("\n".join(inline_ptx(_ADD)))
    call = f"add({to.address()}, {origin.address()}, u32 {'i' if times > 1 else value})"
    w.write_prepared(f"launch {call} on {w.handle(stream)}{via(how)}", times)
