"""Closing checks of the functions that a program uses, for what its own calls cannot show."""

import re

_SLOW, _FAST = "launch note(digits, u32 5, u32 0) on", "launch note(digits, u32 0, u32 0) on"
_ONE = "gridDimX 1, gridDimY 1, gridDimZ 1, blockDimX 1, blockDimY 1, blockDimZ 1"
_TWO, _PLACE = _ONE.replace("X 1", "X 2"), "PINNED, location {type DEVICE, id device}"
_SHARED, _SEEN = "{place, two, two}", "print digits; set digits = 0; ? digits ="
_SHOW = f"cuCtxSynchronize(); {_SEEN}"
_START = """stream apart non-blocking; mapped digits u32 = 0; let two u32[1] = {2}
    mapped sent u32 = 0; device held u32; let place CUdeviceptr[1] = {digits}"""
_MOVES = r"cuMemcpy(?:[HD]to[HD]|HtoA|AtoH|[23]D|Peer)?|cuMemset(?:D2)?D\d+"
_ROUTES = {"(HtoD|DtoH)": "typed", "": "generic", "2D": "2d", "3D": "3d"}
_RANGES = {"": "1d", "D2": "2d"}
# Statements for each match in the functions. `?` starts a line that they print, and `!` a rule.
_CHECKS = {
    # Programs repeat arguments and share their storage, which numbered launches never do.
    r"cuLaunchKernel\b": f"""cuLaunchKernel(NOTE, 1, 1, 1, 1, 1, 1, 0, apart, {_SHARED}, null)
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
    "^": f"""stream tied blocking; {_SLOW} tied; {_FAST} legacy
        {_SLOW} legacy; {_FAST} per-thread; {_SLOW} per-thread; {_FAST} legacy; {_SLOW} legacy
        {_FAST} tied; {_SHOW} 72727272; !order.legacy.after_blocking; !order.per_thread.legacy
        cuStreamGetId(legacy, &common); cuStreamGetId(per-thread, &mine); thread second-thread
        cuStreamGetId(per-thread, &theirs); end; whether mine != common; ? mine != common: yes
        whether mine != theirs; ? mine != theirs: yes; !order.per_thread.identity""",
    # A program's own order often hides that of a call, and arrays carry no pattern.
    # Only a trace on the host can be seen behind a gate if the driver runs its streams in turn.
    "cuGraphLaunch|cuStreamAddCallback|cuStreamWriteValue..": r"""hold apart
        submit \g<0> on apart as \g<0>-w; peek \g<0>-w; ? \g<0>-w pending
        release; synchronize apart""",
    rf"\b((?:{_MOVES})Async)\b": r"submit \1 on apart; synchronize apart",
    rf"\b({_MOVES})\b": r"submit \1; cuCtxSynchronize()",
    "cuEventSynchronize": f"""event mark; loop 2; {_SLOW} apart; record mark on apart
        synchronize mark; {_SEEN} 7; end; ? digits = 7; !sync.event.status""",
    # With pageable memory, even a copy that is only queued has finished.
    **{
        rf"cuMemcpy{name}\b": f"""set sent = 4; {_SLOW} null; copy sent to held via {route}
            set sent = 5; {_SLOW} null; copy held to sent via {route}; print sent; ? sent = 4
            {_SEEN} 77; !copy.sync.default_stream; !copy.dtoh.complete"""
        for name, route in _ROUTES.items()
    },
    **{
        rf"cuMemset{name}D(\d+)\b": rf"""mapped set\1-{route} u\1[2] = 0; {_SLOW} null
            fill set\1-{route} with 9 via {route}; print set\1-{route}; ? set\1-{route} = 9 9
            {_SEEN} 7; !copy.memset.pinned"""
        for name, route in _RANGES.items()
    },
    "cuLaunchHostFunc": """mapped pair u32[2] = 0; device word u32 = 3; !vis.hostfn.both_ways
        cuMemcpyDtoHAsync(pair, word, 4, apart); cuLaunchHostFunc(apart, copy-word, pair)
        synchronize apart; print pair; ? pair = 3 3""",
    "cuMemFreeAsync": f"""cuMemPoolCreate(&pool, {{allocType {_PLACE}}}); !pool.usage
        cuMemAllocFromPoolAsync(&lent, 4096, pool, apart); cuMemFreeAsync(lent, apart)
        synchronize apart; cuMemPoolGetAttribute(pool, USED_MEM_CURRENT, &used u64); print used
        ? used = 0""",
    "cuMemPool(SetAttribute|TrimTo)": f"""cuMemPoolCreate(&full, {{allocType {_PLACE}}}); !pool.trim
        cuMemPoolSetAttribute(full, RELEASE_THRESHOLD, u64 5G); !pool.attributes
        cuMemPoolGetAttribute(full, RELEASE_THRESHOLD, &most u64); print most; ? most = {5 << 30}
        cuMemAllocFromPoolAsync(&loan, 4096, full, apart); cuMemFreeAsync(loan, apart)
        synchronize apart; cuMemPoolTrimTo(full, 0)
        cuMemPoolGetAttribute(full, RESERVED_MEM_CURRENT, &most u64); print most; ? most = 0""",
    # What comes after an object has gone is new.
    "cuStreamDestroy": """cuStreamCreate(&old, 1); cuStreamGetId(old, &was); cuStreamDestroy(old)
        cuStreamCreate(&new, 1); cuStreamGetId(new, &now); whether now != was; ? now != was: yes""",
    "cuEventDestroy": """event gone; hold apart; record gone on apart; destroy gone; event fresh
        query fresh; ? fresh idle; release; !history.object.fresh""",
    "cuCtxP(ush|op)Current": """cuCtxPushCurrent(context); cuCtxPopCurrent(&top); !context.stack
        cuCtxGetCurrent(&left); whether top == left; ? top == left: yes""",
    "cuPointerGetAttribute": """cuPointerGetAttribute(&kind CUmemorytype, MEMORY_TYPE, held)
        print kind; ? kind = DEVICE; !memory.pointer.kind""",
    "cuMemMap": f"""cuMemGetAllocationGranularity(&unit, {{type {_PLACE}}}, MINIMUM); !vmm.access
        cuMemAddressReserve(&range, unit, 0, 0, 0); cuMemCreate(&piece, unit, {{type {_PLACE}}}, 0)
        cuMemMap(range, unit, 0, piece, 0); cuMemUnmap(range, unit); !vmm.remap
        cuMemMap(range, unit, 0, piece, 0); cuMemGetAccess(&may, {{type DEVICE, id device}}, range)
        print may; ? may = 0""",
}


def checks(calls: str, *, library: bool) -> list[list[str]]:
    """Their statements, the lines that they print, and their rules."""
    found = (m.expand(text) for sign, text in _CHECKS.items() for m in re.finditer(sign, calls))
    text = ";".join([_START, *dict.fromkeys(found)])
    text = "cuKernelGetFunction(&noter, note);" * library + text
    parts = re.findall(r"\s*([?!]?) ?([^;\n]+)", text.replace("NOTE", "note" + "r" * library))
    return [[part for mark, part in parts if mark == kind] for kind in ("", "?", "!")]
