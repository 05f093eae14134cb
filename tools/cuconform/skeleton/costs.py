"""Writes the part of a skeleton that repeats some of its calls, for their time and their leaks."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection

from cuconform.skeleton import case, kernels, sampling
from cuconform.skeleton.rehearsal import rehearse
from cuconform.skeleton.steps import Arguments, Items, Step, Term

RULES = ("cost.time", "cost.memory", "cost.leak.calls", "cost.leak.objects")
_TURNS, _FEW_TURNS = 64, 16  # in a batch that must leave nothing
_DEAR = "cuMem(Alloc|Host|Create|Map|Pool)|Array|Module|Library|Link|Instantiate|Capture"
_MADE_BYTES, _SPARE_BYTES = 2 << 20, 16 << 20
_IMAGE = """cuLinkCreate(0, null, null, &link)
cuLinkAddData(link, PTX, code, sizeof(code), "code", 0, null, null)
cuLinkComplete(link, &image, &length)"""
_LOAD = "cuLibraryLoadData(&lib, image, null, null, 0, null, null, 0)"
_OWN = "cuUserObjectCreate(&own, calls, increment, 1, 1)"
_KIND = "cuPointerGetAttribute(&kind u32, MEMORY_TYPE, {})"
# For calls that are no steps: how the function's name starts, what a turn needs, and the turn.
_OTHERS = (
    ("cuInit", "", "cuInit(0)"),
    ("cuCtxSetCurrent", "", "cuCtxSetCurrent(context)"),
    ("cuCtxPushCurrent", "", "cuCtxPushCurrent(context)", "cuCtxPopCurrent(&top)"),
    ("cuModuleLoad", _IMAGE, "cuModuleLoadData(&unit, image)", "cuModuleUnload(unit)"),
    ("cuLibraryLoad", _IMAGE, _LOAD, "cuLibraryUnload(lib)"),
    ("cuLinkCreate", "", "cuLinkCreate(0, null, null, &linker)", "cuLinkDestroy(linker)"),
    ("cuUserObject", "", _OWN, "cuUserObjectRelease(own, 1)"),
    ("cuStreamQuery", "stream spare non-blocking", "cuStreamQuery(spare)"),
    ("cuEventQuery", "event mark", "cuEventQuery(mark)"),
    ("cuPointerGetAttribute", "device word u32", _KIND.format("word")),
)
# Programs poll, and ask about memory that is not CUDA's.
_REFUSED = (
    ("cuStreamQuery", "hold spare", "cuStreamQuery(spare)"),
    ("cuEventQuery", "hold null\nrecord mark on null", "cuEventQuery(mark)"),
    ("cuPointerGetAttribute", "pageable plain u32", _KIND.format("plain")),
)


class Writer:
    """`called` names the functions that the program called, whether or not they were kept."""

    def __init__(self, items: Items, stream: str, called: Collection[str], library: bool) -> None:
        self._called, self._library = " ".join(called), library
        self._rehearsal = rehearse(sampling.sample(items, called), stream, 2**63, Counter())
        self._lines: list[str] = []
        self.transcript: list[str] = []
        self._repeat_steps()
        self._repeat_others()
        text = re.sub(r"\bdefault\b", "null", "\n".join(self._lines))  # which makes one variant
        launches = {step: 0 for site in self._rehearsal.sites.values() for step in site.steps}
        only = f'only stream in {stream} because "it is the program\'s"'
        self.body = [only, *kernels.module(launches, text, idle=True), *case.needs(text), text]

    def _call(self, step: Step, *, is_kept: bool) -> str:
        def word(name: str, term: Term) -> str:
            if isinstance(term, Arguments):
                return f"{term.kernel}({kernels.arguments(term.layout, 1)[0]})"
            if name == "bytesize" and not (is_kept and "Managed" in step.name):
                most = self._rehearsal.reach[step] + _SPARE_BYTES if is_kept else _MADE_BYTES
                return str(min(int(term), most))
            return str(term.replace("k", "fn") if name == "hfunc" and self._library else term)

        return step.spelled(word)

    def _block(self, verb: str, name: str, lines: list[str]) -> None:
        self._lines += case.nested(f'{verb} "{name}"', lines)
        self.transcript.append(f"measured {name}")

    def _repeat(self, name: str, calls: list[str]) -> None:
        # With --profile, a time only counts if the program makes all of its calls.
        is_timed = [call is calls[0] or re.split("[_(]", call)[0] in self._called for call in calls]
        self._block("measure", name, ["untimed: " * (not t) + c for t, c in zip(is_timed, calls)])
        turns = _FEW_TURNS if re.search(_DEAR, calls[0]) else _TURNS
        self._lines += case.nested(f'leaks {turns} as "{name}"', calls)
        self.transcript.append(f"{name} leaks: none")

    def _repeat_steps(self) -> None:
        units = list(sampling.units(self._rehearsal.items))
        names = sampling.chosen(units, self._called.split())
        for number, unit in enumerate(units):
            undoing = list(filter(None, map(sampling.undoing, unit)))
            self._lines += case.space_for(unit[0], f"space{number}")
            if unit in names:
                # Its slab stays, as in a program, or the time would depend on what ran before.
                is_block = unit[0].matches("cuMem(Alloc|HostAlloc|AllocHost)$")
                self._lines += [self._call(unit[0], is_kept=False)] * is_block
                self._repeat(names[unit], [self._call(s, is_kept=False) for s in unit] + undoing)
            calls = [self._call(step, is_kept=True) for step in unit]
            if unit in names and undoing:
                self._block("weigh", f"kept by {names[unit]}", calls)
            elif unit not in names:
                self._lines += calls

    def _repeat_others(self) -> None:
        rows = [row for row in _OTHERS if row[0] in self._called]
        self._lines += dict.fromkeys(row[1] for row in rows if row[1])
        for _, _, *turn in rows:
            self._repeat(turn[0].partition("(")[0] + " alone", turn)
        for name, needed, call in (row for row in _REFUSED if row[0] in self._called):
            self._lines.append(needed)
            self.transcript.append(f"observed {name}")
            self._block("measure", f"{name} refused", [f"observe racy {name} try {call}"])
            self._lines += ["release"] * needed.startswith("hold")
        if "cuMemGetInfo" in self._called:
            self._lines += ["cuMemGetInfo(&free, &total)", 'figure "in use" B lower = total - free']
            self.transcript.append("measured in use")
