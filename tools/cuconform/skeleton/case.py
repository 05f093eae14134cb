"""Writes a rehearsal as the statements and check lines of a case."""

from __future__ import annotations

import itertools
import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict

from cuconform.skeleton import kernels, memory
from cuconform.skeleton.checks import Checks
from cuconform.skeleton.memory import Extent, Span
from cuconform.skeleton.rehearsal import USUAL_SHARED, Rehearsal, Site
from cuconform.skeleton.steps import Arguments, Item, Items, Step, Term, each_step

_AFFORDABLE_THREADS, _AFFORDABLE_BYTES, _MOST_SIZES = 1 << 20, 64 << 20, 4000
_WHOLE_GPU = 32  # multiprocessors
_NEEDS = {
    "AllocAsync|MemPool": "memory-pools",
    "AllocManaged": "concurrent-managed-access",
    "HostRegister": "host-register",
    "cuMemCreate|AddressReserve": "attribute VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED",
}


def _thread_of(item: Item) -> str:
    threads = {step.thread for step in each_step([item])}
    return threads.pop() if len(threads) == 1 else ""


def nested(head: str, lines: list[str]) -> list[str]:
    return [head, *(f"  {line}" for line in lines), "end"]


def needs(calls: str) -> list[str]:
    """What they require of the device, and the buffers and functions that they name."""
    lines = [f"require {need}" for sign, need in _NEEDS.items() if re.search(sign, calls)]
    for name, size in dict.fromkeys(re.findall(r"\b((?:up|down)(\d+)\w*)", calls)):
        lines.append(f"pageable {name} u8[{size}]" + " = iota 1" * (name[0] == "u"))
    lines += [f"mapped {name} u32" for name in sorted(set(re.findall(r"\bcalls\w*", calls)))]
    functions = sorted(set(re.findall(r"\bfn(\d+)\b", calls)))
    return lines + [f"cuKernelGetFunction(&fn{n}, k{n})" for n in functions]


def space_for(step: Step, name: str) -> list[str]:
    """What comes before a step that registers memory."""
    if step.name != "cuMemHostRegister":
        return []
    return [
        f"pageable {name} u8[{step.number('bytesize') + 8192}]",
        f"let {step.fields['p']} pointer = {name} + (4096 - {name} % 4096)",
    ]


class Writer:
    def __init__(self, rehearsal: Rehearsal, linger: int, *, library: bool) -> None:
        self._rehearsal, self._checks, self._library = rehearsal, Checks(rehearsal, linger), library
        self._numbers = dict(zip(rehearsal.sites.values(), itertools.count(kernels.FIRST_SITE)))
        self._site_of = {step: site for site in self._numbers for step in site.steps}
        self._text = "\n".join(step.text for step in each_step(rehearsal.items))
        threads = sum(
            math.prod(step.shape("grid") + step.shape("block")) * len(site.runs)
            for step, site in self._site_of.items()
        )
        self._is_large = threads > _AFFORDABLE_THREADS or rehearsal.most_bytes > _AFFORDABLE_BYTES
        # A cooperative grid must fit on the device at once.
        grids = (step.shape("grid") for step in self._site_of if "ooperative" in step.text)
        self._is_large |= any(math.prod(grid) > 16 for grid in grids)
        self.sizes: dict[tuple[int, int], str] = {}  # the columns of real and small ones
        self._serial: dict[object, int] = defaultdict(itertools.count().__next__)
        self._printed: dict[Step, list[str]] = defaultdict(list)  # in every turn
        self._freed: set[str] = set()
        calls = self._block(rehearsal.items)
        self.body = [*self._preamble(), *needs("\n".join(calls)), *calls]
        self.transcript = self._transcript()
        counts = [0] * kernels.FIRST_SITE + [len(site.runs) for site in self._numbers]
        whole, values = f"marks[0:{len(counts)}]", " ".join(map(str, counts))
        self.body.append("synchronize context")
        if len(counts) <= 64:
            self.body.append(f"print {whole}")
            self.transcript.append(f"{whole} = {values}")
        else:
            self.body += ["print marks[0:3]", f"compare {whole} with {values}"]
            self.transcript += ["marks[0:3] = 0 0 0", f"{whole} matches"]

    def _size(self, real: int, small: int) -> str:
        if not self._is_large or small >= real or len(self.sizes) > _MOST_SIZES:
            return str(real)
        return "$" + self.sizes.setdefault((real, small), f"n{real}_{small}".removesuffix("_1"))

    def _grid(self, step: Step) -> list[str]:
        # A node's cluster may be set later.
        is_fixed = "Node" in step.name and "NodeSetAttribute" in self._text
        sizes = zip(step.shape("grid"), step.cluster)
        return [self._size(n, n if is_fixed else cluster) for n, cluster in sizes]

    def _name(self, name: str, step: Step | None) -> str:
        return f"{name}_{self._serial[step]}" if name.startswith(("down", "calls")) else name

    def _call(self, step: Step) -> str:
        def word(name: str, term: Term) -> str:
            if isinstance(term, Arguments):
                number = self._numbers[self._site_of[step]]
                return f"{term.kernel}({kernels.arguments(term.layout, number)[0]})"
            if name.startswith("gridDim") and step in self._site_of:
                return self._grid(step)["XYZ".index(name[-1])]
            if name in ("ByteCount", "N") and (spans := memory.spans(step)) and spans[0].width:
                return self._size(int(term), spans[0].small * int(term) // spans[0].width)
            if name == "bytesize" and step.matches("cuMemAlloc(Async|FromPoolAsync)?$"):
                return self._size(int(term), 256 << (self._rehearsal.reach[step] >> 8).bit_length())
            is_function = name == "hfunc" and self._library
            return self._name(term.replace("k", "fn") if is_function else term, step)

        return step.spelled(word)

    def _address(self, extent: Extent | None) -> str:
        if not extent or extent.name[0] in "ud":
            return "null"
        name = self._name(extent.name, extent.owner)
        return f"({name} + {extent.row})" if extent.row else name

    def _seed(self, step: Step, span: Span) -> int:
        if span.source and span.source.name[0] == "u":
            return 1 + span.source.row % 256
        return span.fill or self._numbers[self._rehearsal.sites[step, span, False]]

    def _carry(self, step: Step, *, verify: bool) -> list[str]:
        return [
            f"launch carry(u32 {self._numbers[site]}, u32 {verify:d}, {self._address(span.target)},"
            f" {self._address(span.source)}, u64 {self._size(span.width - 1, span.small - 1)},"
            f" u32 {self._seed(step, span)}, u32 {not span.fill:d}) on {step.stream}"
            for span in self._rehearsal.carried.get(step, ())
            if (site := self._rehearsal.sites.get((step, span, verify)))
        ]

    def _look(self, wait: Step, step: Step, span: Span) -> list[str]:
        """The host reads the last byte that a download or a fill wrote."""
        target, view = span.extents[0], f"last{self._serial[wait, step, span]}"
        last = self._size(target.end - 1, target.row + span.small - 1)
        byte = (self._seed(step, span) + (span.width - 1) * (not span.fill)) % 256
        self._printed[wait].append(f"{view} = {byte}")
        return [
            f"host-view {view} u8 at {self._name(target.name, target.owner)} + {last}",
            f"print {view}",
        ]

    def _lines(self, step: Step) -> list[str]:
        lines = self._carry(step, verify=False) + space_for(step, f"space{self._serial[step]}")
        lines.append(self._call(step))
        if step in self._rehearsal.answers:
            lines.append(f"print {step.answer}")
        elif step.answer and not re.search(rf"&{step.answer}(\[| =)", step.text):
            lines.append(f"whether {step.answer} == {step.answer}")  # unless it is still poison
            self._printed[step].append(f"{step.answer} == {step.answer}: yes")
        is_free = step.matches("cuMemFree(Host)?$") and step.name not in self._freed
        if is_free and memory.mentions(step) and not re.search("cuMemAlloc.*Async", self._text):
            self._freed.add(step.name)
            question = f"cuPointerGetAttribute(&id u64, BUFFER_ID, {memory.mentions(step)[0][0]})"
            lines.append(f"fails after-{step.name[2:].lower()} {question}")
            self._printed[step].append("cuPointerGetAttribute: failed")
        for download in self._checks.downloads.get(step, [])[:2]:
            lines += self._look(step, *download)
        shown = self._checks.shown.get(step, ())
        lines += [f"print marks[{self._numbers[site]}]" for site in shown]
        return lines + self._carry(step, verify=True)

    def _block(self, items: Items, within: str = "") -> list[str]:
        lines: list[str] = []
        for thread, run in itertools.groupby(items, _thread_of):
            inner: list[str] = []
            for item in run:
                if isinstance(item, Step):
                    inner += self._lines(item)
                else:
                    inner += nested(f"loop {item.turns}", self._block(item.body, thread))
            lines += inner if thread == within else nested(f"thread {thread}", inner)
        return lines

    def _row(self, site: Site) -> list[object]:
        rows = set()
        for step in site.steps:
            shape = *step.shape("block"), step.number("sharedMemBytes")
            layout = step.fields["kernelParams"].layout
            digest = kernels.arguments(layout, self._numbers[site], shape)[1]
            cluster = math.prod(step.cluster) * ("Node" not in step.name)
            rows.add((digest, *self._grid(step), cluster))
        agreed = [column[0] if len(set(column)) == 1 else 0 for column in zip(*rows)] or [0] * 5
        ahead = self._checks.leads[site].items()
        leads = [n for other, lead in ahead for n in (self._numbers[other], lead)]
        return [*agreed, *[*leads, 0, 0, 0, 0][:4], self._checks.linger.get(site, 0)]

    def _preamble(self) -> list[str]:
        count = kernels.FIRST_SITE + len(self._numbers)
        words = ["0"] * (count + kernels.FIRST_SITE * kernels.ROW)
        words += [str(word) for site in self._numbers for word in self._row(site)]
        launches = {step: self._numbers[site] for step, site in self._site_of.items()}
        lines = [
            *kernels.module(launches, self._text),
            f"mapped marks s32[{len(words)}] = {' '.join(words)}",
            "global board u64 = (marks + 0)",
            f"global sites u32 = {count}",
        ]
        if self.sizes:
            self.sizes |= {(_WHOLE_GPU, 0): "units", (self._rehearsal.most_bytes, -1): "memory"}
            lines.append("cuDeviceGetAttribute(&has, MULTIPROCESSOR_COUNT, device)")
            lines.append('require has >= $units else "the real sizes need a whole GPU"')
            lines.append("cuMemGetInfo(&free, &total)")
            lines.append('require free >= $memory else "the real sizes need more memory"')
        limits = re.findall(r"(?:MAX_DYNAMIC_SHARED_SIZE_BYTES,|sharedMemBytes) (\d+)", self._text)
        if (shared := max(map(int, limits), default=0)) > USUAL_SHARED:
            lines.append("cuDeviceGetAttribute(&has, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device)")
            lines.append(f'require has >= {shared} else "it needs more shared memory"')
        return lines

    def _transcript(self) -> list[str]:
        lines: list[str] = []
        turns: Counter[Step] = Counter()
        for step in each_step(self._rehearsal.items, every_turn=True):
            if step in self._rehearsal.answers:
                lines.append(f"{step.answer} = {self._rehearsal.answers[step][turns[step]]}")
            lines += self._printed.get(step, ())
            for site in self._checks.shown.get(step, ()):
                issued = self._rehearsal.waits[step][turns[step]].issued
                runs = bisect_right(site.runs, (issued + 1,))
                lines.append(f"marks[{self._numbers[site]}] = {runs}")
            turns[step] += 1
        return lines
