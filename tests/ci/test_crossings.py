"""The crossings of operations with memory and handles are full, and every maker has a leak case."""

import re

import pytest

from cuconform.support import layout
from project import ROOT, succeed

ROWS = (ROOT / "harness/api/pointer_table.cpp").read_text()
POOLED = {"pool", "own-pool", "graph", "imported-pool"}
DEVICE = POOLED | {"plain", "pitched", "pieces", "imported", "variable", "opened"}
DEVICE |= {"green-stream", "library-variable"}
LOCKED = {"pinned", "pinned-simply", "all-flags", "registered", "host-mapping"}
HOST = LOCKED | {"managed", "pageable"}
# The kinds that a function must meet, by the first pattern that fits.
TAKES = {
    r"cuMemcpyWithAttributesAsync": set(),  # the reference lacks it
    r"cuMemcpy(HtoA|AtoH).*": HOST,
    r"cuMemcpyPeer.*": DEVICE,
    r"cuStream.*|.*MemOpNode": (DEVICE | LOCKED) - POOLED,  # drivers refuse the others
    r".*Memset.*|cuMemcpy(Dto[AD]|AtoD).*|cuGraph.*SetParams": (DEVICE | HOST) - {"pageable"},
    r".*": DEVICE | HOST,
}
BY_STRUCT = {f"cuMemcpy{each}{end}" for each in ("2D", "3D", "3DPeer") for end in ("", "Async")}
BY_STRUCT |= {"cuMemcpy2DUnaligned", "cuMemcpy3DBatchAsync", "cuStreamBatchMemOp", "cuGraphAddNode"}
BY_STRUCT |= {f"cuGraphAdd{each}Node" for each in ("Memcpy", "Memset", "BatchMemOp")}
BY_STRUCT |= {f"cuGraph{a}Mem{b}NodeSetParams" for a in ("", "Exec") for b in ("cpy", "set")}


def functions(shape):
    """Those with a row of such a shape. Names of structs start with CU."""
    row = rf'\{{\{{(?:In|Out|Both), {shape}\b.*?\}}, R?"(.*?)"\}},'
    groups = re.findall(r"([\w|]+)\(", " ".join(re.findall(row, ROWS, re.DOTALL)))
    return {f"cu{name}" for group in groups for name in group.split("|") if name[:2] != "CU"}


def calls(text):
    return set(re.findall(r"\b(cu[A-Z][A-Za-z0-9]+)\w*\(", text))


def traces(case, axis):
    """The trace of each value of an axis."""
    flags = [
        "--driver",
        layout.reference(),
        "--ptx",
        layout.PTX,
        "--trace",
        "--only",
        "lookup=dlsym",
    ]
    found = {}
    for variant in succeed(layout.runner(), layout.CASES / case, *flags).split("== args")[1:]:
        value = re.search(rf" {axis}=(\S+)", variant)[1]
        found[value] = found.get(value, "") + variant
    return found


@pytest.fixture(scope="module")
def by_memory():
    return traces("crossings/memory.test", "memory")


def test_each_function_that_touches_memory_meets_each_kind_that_it_takes(by_memory):
    wanted = functions("Memory") | BY_STRUCT
    assert {"cuMemcpyPeerAsync", "cuMemsetD2D16", "cuStreamWaitValue64"} <= wanted
    assert set(by_memory) == DEVICE | HOST | {"pairs"}
    met = {kind: calls(trace) for kind, trace in by_memory.items()}
    missing = [
        (name, kind)
        for name in wanted
        for kind in next(kinds for each, kinds in TAKES.items() if re.fullmatch(each, name))
        if name not in met[kind]
    ]
    assert not missing


def test_work_that_a_graph_can_hold_is_also_captured(by_memory):
    for kind in DEVICE | HOST:
        trace = by_memory[kind]
        captures = re.findall(r"cuStreamBeginCapture.*?cuStreamEndCapture", trace, re.DOTALL)
        queued = {name for name in calls(trace) if re.match(r"cuMem(cpy|set).*Async|.*Value", name)}
        assert queued
        # Captures refuse these, as cases/answers and cases/graph observe.
        assert all(re.search("Peer|Batch", name) for name in queued - calls("".join(captures))), (
            kind
        )


def test_each_way_to_launch_meets_each_handle_and_each_kind_of_image():
    wanted = functions("Arguments") | {"cuGraphAddKernelNode", "cuGraphAddNode"}
    wanted |= {f"cuGraph{a}{b}NodeSetParams" for a in ("", "Exec") for b in ("", "Kernel")}
    assert "cuLaunchKernelEx" in wanted
    found = traces("crossings/launch-handles.test", "handle")
    assert {"ptx-function", "cubin-function", "fatbin-function", "fatbin-kernel"} < set(found)
    assert not {
        handle: wanted - calls(trace) for handle, trace in found.items() if wanted - calls(trace)
    }


def test_each_function_that_makes_something_is_tried_for_leaks():
    makers = set(re.findall(r'\{"(cu\w+)", "cu', (ROOT / "harness/api/facts.cpp").read_text()))
    assert "cuCtxCreate" in makers
    tried = calls("".join(path.read_text() for path in layout.CASES.glob("cost/leaks-*.test")))
    # The reference lacks all but the last, which needs a second device.
    left_out = r"cuImportExternal.*|cuMulticastCreate|cuTexRefCreate|cuCtxEnablePeerAccess"
    assert not {name for name in makers - tried if not re.fullmatch(left_out, name)}
