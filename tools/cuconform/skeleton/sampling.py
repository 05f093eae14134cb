"""Picks a few calls of each function from a skeleton, with the steps that they need."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from cuconform.skeleton.rehearsal import USUAL_SHARED, WORK
from cuconform.skeleton.shortening import thinned
from cuconform.skeleton.steps import NAME, Item, Items, Loop, Step, Term, each_step, length

Unit = tuple[Step, ...]  # one call, a whole capture, or a turn of a loop

_KINDS, _BUILDERS, _LONGEST_TURN = 3, 16, 32  # kept of a function, of an object and of a loop
_QUEUED = f"(?!cuMem(Alloc|Free))({WORK}|cuEventRecord|cuStreamWaitEvent)"
# Not cuGraphNodeSetEnabled, which can fault a GPU if it is repeated under NVIDIA's drivers.
_ROUTINE = f"{_QUEUED}|.*(Synchronize|SetParams|ExecUpdate|Upload|SetAccess|Advise)"
_BUILDS = "cuGraphAdd|cuMemMap|cuMemSetAccess|cuEventRecord|cuStreamBeginCaptureTo"
_ONCE = "CaptureToGraph|ownership MOVE"  # to undo these would destroy a graph that others need
_MOST = {"ByteCount": 1 << 16, "WidthInBytes": 1 << 16, "N": 1 << 14, "Height": 4, "Depth": 2}
_UNDOING = {  # the numbers stand for the call's own arguments
    "cu(Stream|Event|MemPool|MipmappedArray|TexObject|SurfObject)Create": r"cu\1Destroy({0})",
    "cuArray(3D)?Create": "cuArrayDestroy({0})",
    "cuMemAlloc.*Async": "cuMemFreeAsync({0}, {stream})",
    "cuMem(HostAlloc|AllocHost)": "cuMemFreeHost({0})",
    "cuMemAlloc": "cuMemFree({0})",
    "cuMemHostRegister": "cuMemHostUnregister({0})",
    "cuMemCreate": "cuMemRelease({0})",
    "cuMemAddressReserve": "cuMemAddressFree({0}, {1})",
    "cuMemMap$": "cuMemUnmap({0}, {1})",
    "cuGraph(Create|Clone)": "cuGraphDestroy({0})",
    "cuStreamEndCapture": "cuGraphDestroy({1})",
    "cuGraphAdd.*Node": "cuGraphDestroyNode({0})",
    "cuGraphInstantiate": "cuGraphExecDestroy({0})",
}


def undoing(step: Step) -> str:
    given = [str(each).lstrip("&") for each in step.arguments.values()]
    found = (m.expand(text) for sign, text in _UNDOING.items() if (m := re.match(sign, step.name)))
    return next(found, "").format(*given, stream=step.stream)


def _small(step: Step) -> Step:
    """The driver's time is wanted, and not the device's."""
    most = {"sharedMemBytes": USUAL_SHARED, **(_MOST if step.matches(f"{WORK}|.*Node") else {})}
    most |= {f"gridDim{axis}": size for axis, size in zip("XYZ", step.cluster)}

    def cut(name: str, term: Term) -> Term:
        return str(min(int(term), most[name])) if name in most else term

    return replace(step.changed(cut), thread="")


def units(items: Iterable[Item]) -> Iterator[Unit]:
    """Whatever else is called during a capture comes before it."""
    captured: list[Step] = []
    depth = 0
    for item in items:
        if isinstance(item, Loop):
            yield from [tuple(each_step(item.body))] * (not depth)
        elif item.matches("cuStream(Begin|End)Capture") or (depth and item.matches(_QUEUED)):
            depth += item.matches("cuStreamBegin") - item.matches("cuStreamEnd")
            captured.append(item)
            if not depth:
                yield tuple(thinned(captured, 2))
                captured = []
        else:
            yield (item,)


def chosen(among: Iterable[Unit], called: Container[str]) -> dict[Unit, str]:
    """The first few kinds of call to each function that can be repeated, with their names."""
    kinds: dict[str, set[object]] = defaultdict(set)
    names = {}
    for unit in (u for u in among if u[-1].name in called and not re.search(_ONCE, u[0].text)):
        first, last = unit[0], unit[-1]
        name = last.name if first is last else "capture" if undoing(last) else "step"
        # What fits a cluster depends on settings that are left out.
        asks = last.answer and not last.matches("cuOccupancy.*Cluster")
        words = frozenset(re.sub(r"\d+|Arguments.*|\+", "", each.text) for each in unit)
        kind, seen = (words, first.fields.get("Flags") or first.fields.get("flags")), kinds[name]
        may_repeat = asks or last.matches(_ROUTINE) or undoing(last)
        if may_repeat and kind not in seen and len(seen) < (1 if asks else _KINDS):
            seen.add(kind)
            names[unit] = f"{name} {len(seen)}".removesuffix(" 1")
    return names


def sample(items: Items, called: Container[str]) -> Items:
    """Each call is made once, and nothing is destroyed. The busiest loop also stays a loop."""
    busiest = max(items, key=lambda item: length((item,)), default=None)
    flat: list[Item] = []
    for item in items:
        flat += map(_small, each_step([item]))
        turn = tuple(_small(s) for s in each_step([item]) if s.matches(_ROUTINE))[:_LONGEST_TURN]
        flat += [Loop(2, turn)] * (item is busiest and len(turn) > 1)
    every = list(units(flat))
    kept: list[Item] = []
    picked, wanted = chosen(every, called), Counter[str]()  # names, and how many builders they lack
    for unit in reversed(every):
        first, made = unit[0], {name for step in unit for name in step.made}
        subject = first.fields.get("hGraph") or "".join(NAME.findall(first.text)[:1])
        builds = first.matches(_BUILDS) and wanted[subject] > 0
        if unit in picked or builds or made & wanted.keys():
            wanted.subtract([subject] * builds)
            for name in (name for step in unit for name in NAME.findall(step.text)):
                if name in made:
                    del wanted[name]
                elif not (name[0] == "n" and first.matches("cuGraphAdd")):
                    wanted.setdefault(name, _BUILDERS)
            kept[:0] = [Loop(2, unit)] if picked.get(unit) == "step" else unit
    return tuple(kept)
