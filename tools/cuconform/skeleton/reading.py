"""Turns a watcher's log into steps. Whatever is the program's own stays behind here."""

from __future__ import annotations

import itertools
import json
import re
import subprocess
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from cuconform.skeleton.kernels import layout_at
from cuconform.skeleton.steps import NAME, Arguments, Invalid, Step, Term, parse, require
from cuconform.support import layout
from cuconform.support.errors import CannotJudge

_MOST_STEPS, _MOST_THREADS, _LIKE_QUESTIONS = 200_000, 32, 4
_LARGEST_PAGEABLE, _ALL_PAGEABLE, _SPARE_PAGEABLE = 8 << 20, 32 << 20, 64 << 10
_PLACES = {"DEVICE": "device", "HOST_NUMA": "host-node"}
_LETTERS = {
    "CUstream": "st", "CUevent": "e", "CUgraph": "g", "CUgraphExec": "x", "CUgraphNode": "n",
    "CUmemoryPool": "p", "CUmemGenericAllocationHandle": "a", "CUarray": "y",
    "CUmipmappedArray": "z", "CUtexObject": "o", "CUsurfObject": "q",
}  # fmt: skip
# The runner does these for every case, or they concern the program's own code.
_RUNNERS = (
    "cu(Init|Get|DeviceGet$|Ctx(Create|Destroy|SetCurrent|P...?Current)|DevicePrimaryCtx(Re|Set)"
    "|(Module|Library)(?!GetLoadingMode)|Link|KernelGet(Function|Library)|FuncGetModule|.*GetName)"
)
# These need another process or device, or something that only the program has.
_FOREIGN = (
    "cuLaunch$|.*(Ipc|Import|Export|External|Graphics|Checkpoint|Coredump|Multicast|Logical|Fabric"
    "|Logs|PeerAccess|AccessPeer|P2P|TexRef|SurfRef|UserObject|Conditional|MemAllocNode|MemFreeNode|WaitValue"
    "|Notification|Decompress|MultiDevice|ParamSet|BlockShape|SetSharedSize|LaunchGrid|DotPrint"
    "|NodeGetParams|DestroyNode|NodeCopyAttr|Resource(?!Desc)|Cig|Recapture|UpdateCapture"
    "|HandleForAddress|Green|Ctx(Attach|Detach|.*Event))"
)
# So do these arguments, or only some devices take them.
_FOREIGN_WORDS = re.compile(
    r"WAIT_VALUE|CONDITIONAL|type (MEM_|EXT_SEMAS)|CIG_|SHMEM|DEVICE_UPDATABLE"
    r"|cuPointerGetAttribute\(.*?, (?!CONTEXT|MEMORY|DEVICE|HOST|RANGE|IS_MANAGED)[A-Z]"
)
_QUESTION = ".*(Get|Is[A-Z]|Occupancy|Encode|CanAccess|Elapsed|TotalMem|Capability)"


class Value(NamedTuple):
    """See harness/runner/calls.cpp."""

    name: str
    type: str
    kind: str
    bits: int
    text: str
    access: str
    shape: str
    length: int
    parts: list[Value]


def _values(rows: list[Any]) -> list[Value]:
    return [Value._make([*row[:-1], _values(row[-1])]) for row in rows]


@dataclass(eq=False, repr=False)
class _Kernel:
    places: dict[int, tuple[int, int]] = field(default_factory=dict)  # of its parameters
    settings: dict[str, None] = field(default_factory=dict)
    is_launched: bool = False


class _Handle(NamedTuple):
    kernel: _Kernel
    is_function: bool  # and not a CUkernel


class Reading:
    def __init__(self, log: Path) -> None:
        self.lost: Counter[str] = Counter()  # calls, by function
        self.called: set[str] = set()
        self.changes: dict[str, None] = {}
        self.per_thread = self.has_libraries = False
        self._steps: list[Step] = []
        self._first: list[Step] = []  # which make what came from calls that are not kept
        self._serial, self._pageable = itertools.count(), 0
        self._handles: dict[tuple[str, int], str] = {}
        self._memory: list[tuple[int, int, str]] = []  # start, end and name, in order
        self._kernels: dict[int, _Handle] = {}
        self._threads: dict[int, int] = defaultdict(itertools.count().__next__)
        self._fills: dict[int, int] = defaultdict(itertools.count().__next__)
        self._asked: dict[str, set[str]] = defaultdict(set)
        self._contexts = {0}
        command = [str(layout.runner()), "--calls", str(log)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as reader:
            for line in reader.stdout or ():
                self._take(*json.loads(line))
                if len(self._steps) >= _MOST_STEPS:
                    reader.kill()
                    break
            complaint = reader.communicate()[1].decode(errors="replace").strip()
        if reader.returncode == 2:
            raise CannotJudge(f"cannot read the program's calls: {complaint}")
        if reader.returncode:
            self.changes["its end, since it made too many calls"] = None
        if len(self._contexts) > 2:
            self.changes["its several contexts or devices: all work is in one"] = None
        self.steps = self._with_kernels(self._first + self._steps)

    def _take(
        self, function: str, thread: int, twin: bool, aside: bool, result: str, *rows: Any
    ) -> None:
        self._call, self._twin, self._cut = Step(function, {}), twin, 0
        given, self._results = _values(rows[0]), {v.name: v.parts for v in _values(rows[1])}
        made = [parts[0] for parts in self._results.values() if parts]
        self.called.update([self._call.name] * (not aside and result != "NOT_SUPPORTED"))
        if result == "SUCCESS":
            self._learn(given, made, aside)
        if aside or self._call.matches(_RUNNERS) or result == "NOT_READY":
            return
        is_new_pool = any(
            v.type == "CUmemoryPool" and (v.type, v.bits) not in self._handles for v in made
        )
        self._is_question = self._call.matches(_QUESTION) and not is_new_pool
        if self._is_question and self._was_asked(given + made):
            return
        try:
            # A call that never returned may be the one that crashed.
            require(result in ("SUCCESS", "") and not self._call.matches(_FOREIGN))
            steps = self._steps_for(function, given)
            require(not _FOREIGN_WORDS.search(steps[0].text))
            for step in steps:
                step.thread = f"t{self._threads[thread] % _MOST_THREADS}".replace("t0", "")
            self._steps += steps
            self.per_thread |= twin
        except Invalid:
            self.lost[self._call.name] += 1
        if given and self._call.matches(".*(Destroy|Free|Release|Unregister)"):
            self._handles.pop((given[0].type, given[0].bits), None)
            self._replace_memory(given[0].bits, given[0].kind == "address")

    def _learn(self, given: list[Value], made: list[Value], aside: bool) -> None:
        """Of kernels and contexts. The watcher's own calls ask for a kernel's parameters."""
        name = self._call.name
        if aside:
            handle = self._kernel(given[0])
            handle.kernel.places[given[1].bits] = made[0].bits, made[1].bits
        elif name == "cuKernelGetFunction":
            self._kernels[made[0].bits] = _Handle(self._kernel(given[1]).kernel, True)
        elif name == "cuLibraryGetKernel":
            self._kernel(made[0])
        elif name in ("cuModuleUnload", "cuLibraryUnload"):  # a handle may be given out again
            self._kernels = {k: v._replace(kernel=_Kernel()) for k, v in self._kernels.items()}
        elif self._call.matches("cuCtx(SetCurrent|PushCurrent|Create)"):
            self._contexts.add((made or given)[0].bits)

    def _kernel(self, value: Value) -> _Handle:
        self.has_libraries |= value.type == "CUkernel"
        return self._kernels.setdefault(value.bits, _Handle(_Kernel(), value.type == "CUfunction"))

    def _was_asked(self, values: list[Value]) -> bool:
        """A few of each are enough, and the rest would keep loops from folding."""
        asked = self._asked[self._call.name]
        count = len(asked)
        if count < _LIKE_QUESTIONS:
            asked.add(" ".join(each.text for each in values if each.text[0].isalpha()))
        return len(asked) == count

    def _steps_for(self, function: str, given: list[Value]) -> list[Step]:
        if function == "cuMemHostRegister":
            self._replace_memory(given[0].bits, given[1].bits, "h")
            given[2] = given[2]._replace(text=str(given[2].bits & 3))  # the checks write to it
        if function == "cuMemAllocPitch" and self._results:  # so that any driver leaves that room
            given[2] = given[2]._replace(text=self._results["pPitch"][0].text)
        if function in ("cuStreamQuery", "cuEventQuery"):
            return [Step("drain", {"subject": self._term(given[0])})]
        step = Step(function, self._struct(given))
        if not step.made:  # the call never returned
            return [step]
        if step.matches("cuStreamCreate") and not self._was_asked(
            [given[1]._replace(text=f"F{given[1].bits}")]
        ):
            return [step, parse(f"cuStreamGetFlags({step.made[0]}, &r{next(self._serial)}_)")]
        if step.matches("cuGraphAdd.*Node") and step.number("numDependencies"):
            question = (
                f"cuGraphNodeGetDependencies_v1({step.made[0]}, null, &r{next(self._serial)}_ = 0)"
            )
            return [step] + [parse(question)] * (not self._was_asked([]))
        return [step]

    def _struct(self, given: list[Value], kind: str = "") -> dict[str, Term]:
        # The driver ignores the addresses of a copy that its memory types do not select.
        for side in (each for each in given if each.name.endswith("MemoryType")):
            places = {"Host", "Device", "Array"} - {side.text.title().replace("Unified", "Device")}
            given = [v for v in given if v.name.removeprefix(side.name[:3]) not in places]
        outs = [each for each in given if each.access == "out" and each.shape != "memory"]
        terms = {each.name: "" if each in outs else self._term(each) for each in given}
        terms |= {each.name: self._result(each) for each in outs}  # once the rest can be kept
        handle = next((term for term in terms.values() if isinstance(term, _Handle)), None)
        if handle and self._call.matches("cu(Func|Kernel)Set"):
            setting = " ".join(each.text for each in given if each.kind == "number")
            handle.kernel.settings[setting * ("MAX_DYNAMIC" not in setting)] = None
        elif handle and self._call.matches(".*(Launch|Node)"):
            handle.kernel.is_launched, terms["kernelParams"] = True, handle.kernel
        if self._cut and not kind:
            require("ByteCount" in terms)
            terms["ByteCount"] = str(self._cut)
            self.changes["the full size of large copies to and from pageable memory"] = None
        if kind == "CUmemLocation":
            terms["id"] = _PLACES.get(terms.get("type", ""), "0")
        elif kind in ("CUmemAllocationProp", "CUmemPoolProps"):
            for name in terms.keys() & {"allocFlags", "requestedHandleTypes", "handleTypes"}:
                self.changes["the ways in which memory could be shared or compressed"] = None
                del terms[name]
        elif kind == "CUlaunchConfig":
            terms.setdefault("hStream", f"null-{self._twin:d}")
            attributes = terms["attrs"] if isinstance(terms.get("attrs"), list) else []
            kept = [a for a in attributes if not re.search("_EVENT|UPDATABLE|PREFERRED_CL", str(a))]
            if len(kept) < len(attributes):
                self.changes["launch attributes that name events or act on the device"] = None
            terms |= {"attrs": kept or "null", "numAttrs": str(len(kept))}
        elif self._call.matches("cuGraphAdd") and "dependencies" in terms:
            after = [each for each in terms["dependencies"] if NAME.match(each)]
            terms |= {"dependencies": after or "null", "numDependencies": str(len(after))}
        if "fn" in terms or "callback" in terms:
            terms["userData"] = "calls"
        zeros: tuple[Term, ...] = ("0", "null", {}) if kind else ()
        return {name: term for name, term in terms.items() if term not in zeros}

    def _term(self, value: Value) -> Term:
        if value.kind == "struct":
            return self._struct(value.parts, value.type)
        if value.kind == "array":
            return "0"  # only padding, and names of devices
        if value.kind == "function":
            stand_in = "shared-64-each" if self._is_question else "increment"
            return stand_in if value.bits else "null"
        if value.kind != "number":
            return self._handle(value) if value.kind == "handle" else self._address(value)
        is_data = self._call.matches(".*(Memset|Value|MemOp|Node(SetParams)?$)")
        if is_data and value.name in ("uc", "us", "ui", "value", "value64"):
            # In a node, values that differed still do, so that an update shows.
            byte = self._fills[value.bits] % 100 + 1 if "Node" in self._call.name else 90
            size = 8 if "64" in value.type else {"uc": 1, "us": 2}.get(value.name, 4)
            return str(int.from_bytes(bytes([byte] * size), "little"))
        return value.text

    def _handle(self, value: Value) -> Term:
        key = value.type, value.bits
        if value.type == "CUstream" and value.bits < 3:
            return [f"null-{self._twin:d}", "legacy", "per-thread"][value.bits]
        if value.type == "CUdevice" or not value.bits:
            return "device" if value.type == "CUdevice" else "null"
        if value.type in ("CUcontext", "CUfunction", "CUkernel"):
            return "context" if value.type == "CUcontext" else self._kernel(value)
        if value.type == "CUstream" and key not in self._handles:
            name = self._handles[key] = f"st{next(self._serial)}"
            self._first.append(Step("cuStreamCreate", {"phStream": f"&{name}", "Flags": "1"}))
        # A new node does without an edge from one that is not kept.
        require(key in self._handles or (not value.name and self._call.matches("cuGraphAdd.*Node")))
        return self._handles.get(key, "null")

    def _address(self, value: Value) -> Term:
        if "CUgraphEdgeData" in value.type and any(each.parts for each in value.parts):
            self.changes["the data of a graph's edges"] = None
        is_dropped = value.shape in ("opaque", "arguments", "extra") or "EdgeData" in value.type
        if not value.bits or is_dropped:
            return "null"
        if value.shape == "bytes" and value.length in (4, 8):
            return f"u{8 * value.length} {value.text}"
        if value.shape == "one" and value.parts and value.parts[0].kind == "number":
            return f"&r{next(self._serial) * self._is_question}_ = {value.parts[0].text}"
        if value.shape in ("one", "list"):
            terms = [self._term(each) for each in value.parts]
            return terms[0] if terms and value.shape == "one" else terms or "null"
        require(value.shape == "memory")
        for start, end, name in self._memory[: bisect_right(self._memory, (value.bits + 1,))][-1:]:
            if value.bits < end:
                return f"{name} + {value.bits - start}".removesuffix(" + 0")
        require(value.access and value.length)
        may_be_host = self._call.matches("cuMemcpy(Async|$|.*Batch|.*With)")
        if value.type == "CUdeviceptr" and not may_be_host:
            # It is a variable of a module, or came from another process.
            name = self._replace_memory(value.bits, value.length, "m")
            arguments = {"dptr": f"&{name}", "bytesize": str(value.length)}
            self._first.append(Step("cuMemAlloc", arguments))
            return name
        most = _LARGEST_PAGEABLE if self._pageable < _ALL_PAGEABLE else _SPARE_PAGEABLE
        self._cut = most if value.length > most else self._cut
        self._pageable += self._cut or value.length
        return f"{'up' if value.access == 'in' else 'down'}{self._cut or value.length}"

    def _result(self, value: Value) -> Term:
        if not value.bits:
            return "null"
        is_made = value.shape == "one" and not self._is_question
        for made in self._results.get(value.name, ()) if is_made else ():
            if made.type in _LETTERS and "Error" not in value.name:
                name = f"{_LETTERS[made.type]}{next(self._serial)}"
                self._handles[made.type, made.bits] = name
                return f"&{name}"
            if made.shape == "memory":
                letter = "m" if made.type == "CUdeviceptr" else "h"
                return f"&{self._replace_memory(made.bits, made.length, letter)}"
        name = f"&r{next(self._serial)}_" if self._is_question else f"&{value.name}"
        if value.shape in ("bytes", "text"):
            return f"{name} {'u8' if value.shape == 'bytes' else 'char'}[{max(value.length, 8)}]"
        return f"{name}[{max(value.length, 1)}]" if value.shape == "list" else name

    def _replace_memory(self, start: int, size: int, letter: str = "") -> str:
        """Forgets what starts in this range. With a letter, it names what is there now."""
        name = f"{letter}{next(self._serial)}"
        first, last = (bisect_left(self._memory, (at,)) for at in (start, start + size))
        self._memory[first:last] = [(start, start + size, name)] * bool(letter)
        return name

    def _with_kernels(self, steps: list[Step]) -> list[Step]:
        """Kernels with the same parameters and settings become one, whose limit only grows."""
        numbers: dict[object, int] = defaultdict(itertools.count().__next__)
        defaults = {"null-1": "default", "null-0": "legacy" if self.per_thread else "default"}

        def resolve(_: str, term: Term) -> Term:
            kernel = term.kernel if isinstance(term, _Handle) else term
            if not isinstance(kernel, _Kernel):
                return defaults.get(term, term)
            require(kernel.is_launched)
            shape = layout_at(tuple(kernel.places.values()))
            number = numbers[(shape, tuple(filter(None, kernel.settings)))]
            if kernel is term:
                return Arguments(f"k{number}", shape)
            return f"{'fn' if term.is_function and self.has_libraries else 'k'}{number}"

        kept: list[Step] = []
        settings: dict[str, int] = {}
        for step in steps:
            with suppress(Invalid):
                kept.append(step.changed(resolve))
                if step.matches("cu(Func|Kernel)Set"):
                    words = " ".join(sorted(re.findall(r"(?<=k|n)\d+|\b[A-Z]\w+", kept[-1].text)))
                    usual = 48 << 10 if "MAX_DYNAMIC" in words else -2
                    if (value := step.number("value", "val")) <= settings.get(words, usual):
                        kept.pop()
                    settings[words] = max(value, settings.get(words, usual))
        return kept
