"""Actions that load modules and libraries, and launch their kernels."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from cuconform.fuzz.history.steps import Choices, action, hint, need
from cuconform.fuzz.history.things import HALF, WHOLE, Code, Effect, Instance, Memory, Word, Work
from cuconform.fuzz.history.world import World
from cuconform.fuzz.program import via

# Each edition's kernels multiply by other factors. The first two are of one length and start alike.
# The last one swaps the kernels' names, so a name says nothing of the parameters.
_STEM = "a_name_that_is_the_same_up_to_its_end_"
_SWAPPED = 2
_IMAGE_BYTES = 8192
_TYPES = ("CUdeviceptr", "CUdeviceptr", "u32", "u32")  # of the arguments
_ROLES = ("narrow", "wide")
_LOADS = {
    **dict.fromkeys(("data", "buffer"), "cuModuleLoadData(&{0}, {1})"),
    "ex": "cuModuleLoadDataEx(&{0}, {1}, 0, null, null)",
    "file": "cuModuleLoad(&{0}, {1})",
    "linked": 'cuLinkCreate(0, null, null, &link); cuLinkAddData(link, PTX, {1}, {2}, "input", 0,'
    " null, null); cuLinkComplete(link, &linked, &linked_size); cuModuleLoadData(&{0}, linked);"
    " cuLinkDestroy(link)",
}
LAUNCH = "module wide target at source start count blocks tall shared value late sharing"
_ROUTES = ("kernel", "ex", "cuLaunchKernel", "cuLaunchKernelEx", "cooperative")


def _name(edition: int, wide: bool) -> str:
    return _STEM + "nw"[wide != (edition == _SWAPPED)]


def ptx_of(editions: Collection[int], pad: int) -> Iterator[str]:
    """`launch` takes its signatures from the last module, so the usual editions come last."""
    if _SWAPPED in editions:
        yield from _module(_SWAPPED, str(_SWAPPED), pad)
    if editions:
        yield from (f"storage {role}_arguments" for role in _ROLES)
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
    name = f"edition{edition}"
    if how == "data":
        return name
    w.declare(f"pageable image u8[{_IMAGE_BYTES}]")
    w.write(("save {} as image" if how == "file" else "put {} in image").format(name))
    return "image"


def _vacate(w: World, slot: str) -> None:
    w.need_open()
    if (code := w.context.codes.get(slot)) and not code.library:
        w.need_unused(code.instance.variable)
        code.instance.variable.alive = False
        w.write(f"cuModuleUnload({code.name})")


def _find(w: World, code: Code, wide: bool, text: str) -> None:
    """A kernel, and the variable."""
    handle, variable = f"{code.name}_{_ROLES[wide]}", code.instance.variable.name
    if code.library:
        # A CUkernel is loaded too, or else its first launch may block.
        kernel, function = (handle, "loaded") if code.by_kernel else ("kernel", handle)
        w.write(f"cuLibraryGetKernel(&{kernel}, {code.library}, {text})")
        w.write(f"cuKernelGetFunction(&{function}, {kernel})")
        w.write(f'cuLibraryGetGlobal(&{variable}, null, {code.library}, "data")')
    else:
        w.write(f"cuModuleGetFunction(&{handle}, {code.name}, {text})")
        w.write(f'cuModuleGetGlobal(&{variable}, null, {code.name}, "data")')


def _install(w: World, slot: str, code: Code) -> None:
    w.context.codes[slot] = code
    for wide in (False, True):
        _find(w, code, wide, f'"{_name(code.instance.edition, wide)}"')


@action("history.code.contents history.code.instances", how=tuple(_LOADS), essential=True)
def load(w: World, module: str, edition: int, how: str) -> None:
    _vacate(w, module)
    name, image = w.context.named(module), _image(w, edition, how)
    w.write(*_LOADS[how].format(name, image, f"sizeof(edition{edition})").split("; "))
    _install(w, module, Code(name, _instance(module, f"{name}_data", edition)))


@action("history.code.contents", how=("data", "buffer", "file"))
def load_library(w: World, library: str, edition: int, how: str) -> None:
    w.need_open()
    if library in w.libraries:
        variables = [instance.variable for instance in w.libraries[library][1].values()]
        for variable in variables:
            w.need_unused(variable)
        for variable in variables:
            variable.alive = False
        for context in w.contexts.values():
            context.codes = {s: c for s, c in context.codes.items() if c.library != library}
        w.write(f"cuLibraryUnload({library})")
    image = _image(w, edition, how)
    function = "cuLibraryLoadFromFile" if how == "file" else "cuLibraryLoadData"
    w.write(f"{function}(&{library}, {image}, null, null, 0, null, null, 0)")
    w.libraries[library] = edition, {}


@action("history.code.instances launch.kernel_handle", how=("function", "kernel"))
def use_library(w: World, module: str, library: str, how: str) -> None:
    edition, instances = w.found(w.libraries.get(library), hint("load_library"))
    _vacate(w, module)
    fresh = _instance(module, w.context.named(f"{library}_data"), edition)
    instance = instances.setdefault(w.context, fresh)
    name = w.context.named(f"{library}_{how}")  # a capture may come after the slot has changed
    _install(w, module, Code(name, instance, library, how == "kernel"))


@action("history.code.names")
def find_again(w: World, module: str, wide: bool) -> None:
    code = w.code(module)
    w.need_open()
    w.declare("pageable name u8[128]")
    w.write(f'put "{_name(code.instance.edition, wide)}" in name')
    _find(w, code, wide, "name")


@action(how=(0, 2048, 4096))
def limit_shared(w: World, module: str, wide: bool, how: int) -> None:
    """Sets a kernel's limit or, with 0, asks for it."""
    code = w.code(module)
    need(not code.by_kernel)
    w.need_open()
    limits, handle = code.instance.limits, f"{code.name}_{_ROLES[wide]}"
    if how:
        limits[wide] = how
        w.write(f"cuFuncSetAttribute({handle}, MAX_DYNAMIC_SHARED_SIZE_BYTES, {how})")
    else:
        w.write(f"cuFuncGetAttribute(&most, MAX_DYNAMIC_SHARED_SIZE_BYTES, {handle})")
        w.confirm(f"most == {limits[wide]}" if wide in limits else "most > 4096")


def shape(grid: tuple[int, int] = (1, 1), block: tuple[int, int] = (1, 1)) -> str:
    both = ("grid", grid), ("block", block)
    return ", ".join(f"{it}DimX {x}, {it}DimY {y}, {it}DimZ 1" for it, (x, y) in both)


def launching(w: World, c: Choices) -> Work:
    """In a long loop, `value` gives way to the turn."""
    code, count = w.code(c.module), min(c.count, HALF)
    to, origin = w.memory(c.target).span(c.at, count), w.memory(c.source).span(c.start, count)
    bias = code.instance.variable.span(0, 1)
    need("pageable" not in (to.memory.kind, origin.memory.kind))
    # Its threads must not race with each other.
    need((to == origin or not to.overlaps(origin)) and (count == 1 or not to.overlaps(bias)))
    spread = (1, count) if c.tall else (count, 1)
    grid, block = (spread, (1, 1)) if c.blocks else ((1, 1), spread)
    factor = 101 + 10 * code.instance.edition + 2 * c.wide  # as in `_module`
    constant = block[0] + 7 * grid[1] + 11 * block[1] + c.shared + 5 * c.late

    def compute(turn: int, olds: list[int], sources: list[int], first: list[int]) -> list[int]:
        added = constant + first[0] + (turn if c.times > 3 else c.value)
        return [old * factor + 2 * read + added for old, read in zip(olds, sources)]

    pad, role = w.setup.pad * c.wide, _ROLES[c.wide]
    values = [to.address(mapped=True), origin.address(mapped=True)]
    values += ["i" if c.times > 3 else str(c.value), str(c.late)]
    # With `sharing`, equal arguments point at one host value.
    ones = {t: value for t, value in zip(_TYPES, values) if c.sharing and values.count(value) > 1}
    before = [f"let one_{t} {t}[1] = {{{value}}}" for t, value in ones.items()]
    entries = [f"one_{t}" if t in ones else f"{t} {value}" for t, value in zip(_TYPES, values)]
    entries[3:3] = [f"u8[{pad}] {{0}}"] * c.wide
    handle, pointers = f"{code.name}_{role}", f"{{{', '.join(entries)}}}"
    fields = f"{shape(grid, block)}, sharedMemBytes {c.shared}"
    node = f"{{{'kern' if code.by_kernel else 'func'} {handle}, {fields}, kernelParams {pointers}}}"
    if c.how == "cuLaunchKernel":
        sizes = ", ".join(map(str, (*grid, 1, *block, 1, c.shared)))
        call = f"cuLaunchKernel({handle}, {sizes}, %(stream)s, {pointers}, null)"
    elif c.how == "cuLaunchKernelEx":
        call = f"cuLaunchKernelEx({{{fields}, hStream %(stream)s}}, {handle}, {pointers}, null)"
    else:
        options = (f" grid {grid[0]} {grid[1]} block {block[0]} {block[1]}") * (count > 1)
        options += f" shared {c.shared}" * bool(c.shared) + via(c.how)
        padding = f" bytes[{pad}] 0 align 4," * c.wide
        arguments = f"{values[0]}, {values[1]}, u32 {values[2]},{padding} u32 {values[3]}"
        call = f"launch {_name(0, c.wide)}({arguments}) using {handle} from {role}_arguments"
        call += f" on %(stream)s{options}"
    effect = Effect(to, [to, origin, bias], compute)
    return Work("Kernel", [effect], call, node, load=1 + pad // 256, before=before)


@action("param.array.values", f"{LAUNCH} stream times", _ROUTES, essential=True)
def launch(w: World, c: Choices) -> None:
    work = launching(w, c)
    if c.how == "cooperative":
        w.need_open()
    w.perform(work, c.stream, c.times)
