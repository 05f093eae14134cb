"""The crossings of operations with sizes, memory and handles are full."""

import re

from cuconform.support import layout
from project import ROOT

ROWS = (ROOT / "harness/api/pointer_table.cpp").read_text()
CROSSED = {path.stem: path.read_text() for path in layout.CASES.glob("crossings/memory-*.test")}
DEVICE = {"plain", "pitched", "pool", "own-pool", "graph", "pieces", "imported"}
LOCKED = {"pinned", "pinned-simply", "portable", "mapped", "write-combined", "registered"}
# The device cannot reach pageable memory, and drivers refuse value calls on some kinds.
KINDS = {
    "device": DEVICE | LOCKED | {"managed"},
    "host": LOCKED | {"managed", "pageable"},
    "peer": DEVICE,
    "batch": DEVICE | LOCKED | {"managed", "pageable"},
    "value": (DEVICE | LOCKED) - {"pool", "own-pool", "graph"},
}
LEFT_OUT = {
    r"cuMemcpy(Ato.|.toA)(Async)?": "an array is no kind of linear memory; cases/array has these",
    r"cuMemcpyWithAttributesAsync": "the reference lacks it",
}


def functions(*shapes):
    """Those with a row of such a shape. Names of structs start with CU."""
    row = rf'\{{\{{(?:In|Out|Both), (?:{"|".join(shapes)})\b.*?\}}, R?"(.*?)"\}},'
    groups = re.findall(r"([\w|]+)\(", " ".join(re.findall(row, ROWS, re.DOTALL)))
    return {f"cu{name}" for group in groups for name in group.split("|") if name[:2] != "CU"}


def calls(text):
    return set(re.findall(r"\bcu[A-Z]\w+(?=\()", text))


def test_each_function_that_touches_memory_is_crossed_or_has_a_reason():
    wanted = functions("Memory")
    assert {"cuMemcpyPeerAsync", "cuMemsetD2D16", "cuStreamWaitValue64"} <= wanted
    wanted = {name for name in wanted if not any(re.fullmatch(p, name) for p in LEFT_OUT)}
    sized = calls((layout.CASES / "sizes/transfers.test").read_text())
    crossed = calls("".join(CROSSED.values()))
    assert not wanted - crossed
    assert not {name for name in wanted - sized if "Value" not in name}  # which have no size


def test_each_table_has_every_kind_of_memory_that_its_work_takes():
    assert {name.split("-")[1] for name in CROSSED} == set(KINDS)
    for name, text in CROSSED.items():
        rows = re.search(r"^vary memory .*?\n(.*?)^end", text, re.MULTILINE | re.DOTALL)[1]
        assert {row.split()[0] for row in rows.splitlines()} == KINDS[name.split("-")[1]], name


def test_work_that_a_graph_can_hold_is_also_captured_and_a_node():
    nodes = {"device": ["Memcpy", "Memset"], "host": ["Memcpy"], "value": ["BatchMemOp"]}
    for table, kinds in nodes.items():
        text = CROSSED[f"memory-{table}-queued"]
        captures = re.findall(r"cuStreamBeginCapture.*?cuStreamEndCapture", text, re.DOTALL)
        queued = calls(text) & functions("Memory") - {"cuMemcpyAsync"}  # which resets the memory
        assert queued and queued <= calls("".join(captures)), table
        assert {f"cuGraphAdd{kind}Node" for kind in kinds} <= calls(text)


def test_each_function_that_takes_a_kernels_arguments_meets_each_handle():
    wanted = functions("Arguments") | {"cuGraphAddKernelNode", "cuGraphAddNode"}
    wanted |= {f"cuGraph{a}{b}NodeSetParams" for a in ("", "Exec") for b in ("", "Kernel")}
    assert "cuLaunchKernelEx" in wanted
    assert not wanted - calls((layout.CASES / "crossings/launch-handles.test").read_text())
