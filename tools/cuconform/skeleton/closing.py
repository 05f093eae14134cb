"""Closing checks of the functions that a program uses, for what its own calls cannot show."""

import re

_SLOW, _FAST = "launch note(digits, u32 5, u32 0) on", "launch note(digits, u32 0, u32 0) on"
_ONE = "gridDimX 1, gridDimY 1, gridDimZ 1, blockDimX 1, blockDimY 1, blockDimZ 1"
_TWO, _PLACE = _ONE.replace("X 1", "X 2"), "PINNED, location {type DEVICE, id device}"
_SHARED, _SHOW = "{place, two, two}", "cuCtxSynchronize(); print digits; set digits = 0; ? digits ="
_START = """stream apart non-blocking; mapped digits u32 = 0; let two u32[1] = {2}
    let place CUdeviceptr[1] = {digits}"""
# A pattern in the calls, and statements. `?` starts a line that they print, and `!` a rule.
_CHECKS = {
    # Programs repeat arguments and share their storage, which numbered launches never do.
    r"cuLaunchKernel\(": f"""cuLaunchKernel(NOTE, 1, 1, 1, 1, 1, 1, 0, apart, {_SHARED}, null)
        cuLaunchKernel(NOTE, 2, 1, 1, 2, 1, 1, 0, apart, {_SHARED}, null); {_SHOW} 68""",
    "cuLaunchKernelEx": f"""cuLaunchKernelEx({{{_ONE}, hStream apart}}, NOTE, {_SHARED}, null)
        cuLaunchKernelEx({{{_TWO}, hStream apart}}, NOTE, {_SHARED}, null); {_SHOW} 68""",
    "cuGraphAddKernelNode": f"""cuGraphCreate(&lone, 0)
        cuGraphAddKernelNode(&sole, lone, null, 0, {{func NOTE, {_ONE}, kernelParams {_SHARED}}})
        cuGraphInstantiateWithFlags(&ready, lone, 0); cuGraphLaunch(ready, apart); {_SHOW} 6""",
    "cuGraphClone": """cuGraphCreate(&first, 0); cuGraphClone(&second, first); !graph.snapshot
        cuGraphAddEmptyNode(&added, second, null, 0); cuGraphGetNodes(first, null, &nodes = 9)
        print nodes; ? nodes = 0""",
    "cuCtxSynchronize": f"{_SLOW} apart; {_SHOW} 7; !sync.context.all",
    "default|legacy|per-thread": f"""stream tied blocking; {_SLOW} tied; {_FAST} legacy
        {_SLOW} legacy; {_FAST} per-thread; {_SLOW} per-thread; {_FAST} legacy; {_SLOW} legacy
        {_FAST} tied; {_SHOW} 72727272; !order.legacy.after_blocking; !order.per_thread.legacy
        cuStreamGetId(legacy, &common); cuStreamGetId(per-thread, &mine); thread second-thread
        cuStreamGetId(per-thread, &theirs); end; whether mine != common; ? mine != common: yes
        whether mine != theirs; ? mine != theirs: yes; !order.per_thread.identity""",
    # With pageable memory, even a copy that is only queued has finished.
    r"cuMemcpy(HtoD|DtoH)(_v2)?\(": f"""mapped sent u32 = 4; device held u32; !copy.dtoh.complete
        {_SLOW} null; cuMemcpyHtoD(held, sent, 4); set sent = 5; {_SLOW} null
        cuMemcpyDtoH(sent, held, 4); print sent; ? sent = 4; {_SHOW} 77""",
    "cuLaunchHostFunc": """mapped pair u32[2] = 0; device word u32 = 3; !vis.hostfn.both_ways
        cuMemcpyDtoHAsync(pair, word, 4, apart); cuLaunchHostFunc(apart, copy-word, pair)
        synchronize apart; print pair; ? pair = 3 3""",
    "cuMemFreeAsync": f"""cuMemPoolCreate(&pool, {{allocType {_PLACE}}}); !pool.usage
        cuMemAllocFromPoolAsync(&lent, 4096, pool, apart); cuMemFreeAsync(lent, apart)
        synchronize apart; cuMemPoolGetAttribute(pool, USED_MEM_CURRENT, &used u64); print used
        ? used = 0""",
    "cuMemMap": f"""cuMemGetAllocationGranularity(&unit, {{type {_PLACE}}}, MINIMUM); !vmm.access
        cuMemAddressReserve(&range, unit, 0, 0, 0); cuMemCreate(&piece, unit, {{type {_PLACE}}}, 0)
        cuMemMap(range, unit, 0, piece, 0); cuMemUnmap(range, unit); !vmm.remap
        cuMemMap(range, unit, 0, piece, 0); cuMemGetAccess(&may, {{type DEVICE, id device}}, range)
        print may; ? may = 0""",
}


def checks(calls: str, *, library: bool) -> list[list[str]]:
    """Their statements, the lines that they print, and their rules."""
    chosen = [text for sign, text in _CHECKS.items() if re.search(sign, calls)]
    text = ";".join([_START, *["cuKernelGetFunction(&noter, note)"] * library, *chosen])
    parts = re.findall(
        r"\s*([?!]?) ?([^;\n]+)", text.replace("NOTE", "noter" if library else "note")
    )
    return [[part for mark, part in parts if mark == kind] for kind in ("", "?", "!")]
