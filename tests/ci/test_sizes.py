"""Each size, count, offset and pitch of cuda.h is tried at a large value, as a trace shows."""

import re
import runpy
import sys
from collections import defaultdict

import pytest
from pycparser import c_ast

from cuconform.support import layout
from project import ROOT, succeed

K, M, G = 1 << 10, 1 << 20, 1 << 30
IS_SIZE = re.compile(r"(?i)^n(um|b)|count|size|bytes|width|height|depth|dim|pitch|offset|^len$")
ELSEWHERE = ("params/info-far.test", "crossings/settings-across-threads.test")

# What some call must pass, by the first pattern that fits FUNCTION.PARAMETER, or else 2^32.
PAST = {
    # The device's limits.
    r".*\.blockDim[XY]|cuOccupancy.*\.blockSize": K - 1,
    r".*\.blockDimZ": 63,
    r"(?!cuLaunchCoop).*\.gridDimX": 64 * K,
    r".*\.(gridDim.|grid_\w+|blockSizeLimit)": 256,
    r".*\.(sharedMemBytes|dynamicSMemSize)": 128 * K,
    r"cuFuncSetSharedSize.bytes": 32 * K,
    r"cu(Stream|Graph).*(MemOp|Node).*\.count": 254,
    r"cuArray(3D)?Create.(Width|Height)": 64 * K - 1,
    r"cu.*Array(3D)?Create.(Width|Height|Depth)|cuTexObjectCreate.(height|depth)": 256,
    r"cuMipmappedArrayCreate.numMipmapLevels": 8,
    r"cuMemcpy3DBatchAsync.[xyz]": 8 * K,
    r"cuMemcpy(Ato.|.toA).*|cuTexObjectCreate.(width|pitchInBytes)": 64 * K,
    r"cuMem(cpy2D|cpy3D|setD2D).*Pitch|cuGraph.*(Pitch|pitch)|.*\.rowLength": G,
    # Each side of a box. Their products pass 2^32.
    r"cu(Memcpy[23]D|MemsetD2D)\w*\.(?!num).*": 64 * K,
    r"cuGraph.*\.([Hh]eight|Depth|(src|dst)\w+)": 64 * K,
    # Memory that exists: an eighth of the reference's, and less of what is slow to lock.
    r"(cuMemAlloc(|Async|FromPoolAsync|Managed)|cuGraphAdd.*)\.bytesize": 4 * G,
    r"cuMemAllocPitch.(Height|WidthInBytes)": 64 * K,
    r".*\.(bytesize|num_bytes|sizeInBytes|length)|cuCtxSetLimit.value": 16 * M,
    r"cuMem(Advise|PrefetchAsync|RangeGet.*).count": 4 * G,
    r"cuLinkAddData.size": 64 * K,  # long-text.test has the runner pass 1 MiB, which no trace shows
    # Lists and counts.
    r"cuLaunchKernelEx.numAttrs|cuPointerGetAttributes.numAttributes": 64,
    r".*\.numDependencies|cuMemcpyBatchAsync.(count|numAttrs)|cuParamSet.*": 1000,
    r".*UserObject.*|cuDeviceGet(Name|PCIBusId).len": 64 * K - 1,
    r".*\.(count|num[A-Z]\w+s|paramIndex)|cuGraphAddNode.size": 256,
}
NOT_TRIED = {
    r".*\.([Nn]umChannels|[Ee]lementSize\w*|numBlocks)": "it has only a few small values",
    r".*(LOD|\.asBytes|\._oversize)|cuMemMap.offset": "it is reserved, or must be zero",
    r".*MemoryRequirements.*": "the driver writes it",
    r"cuDev(Resource|Sm).*|cuCtxCreate.*|.*Capabilities.count": "one device has few of them",
    r"cuMem(Pool)?SetAccess.count|.*\.accessDescCount|.*MultiDevice.*": "it counts devices",
    r"cuMemRangeGet.*\.(dataSize|numAttributes)|.*Options": "there are only a few to name",
    r"cuGraph.*Node.*\.(numAttrs|numExtSems|numOps|sizes|maxSize)": "the reference lacks its use",
    r"cuGraph(Exec)?NodeSetParams.(size|bytesize)": "such a node cannot be changed",
    r"cuGraphExec.*\.(Height|Depth|(src|dst)\w+)": "only a line may change its size",
    r"cuMemDiscardBatchAsync.*": "nothing shows its effect",
    r"cuOccupancyMax\w*Cluster.*": "a cluster has at most 16 blocks; cases/launch tries those",
    r"cuSurfObjectCreate.*": "a surface takes only an array",
}


def sizes_in(header, node, name):
    """The names of the integers in a parameter that the driver reads as an amount."""
    if isinstance(node, c_ast.PtrDecl):
        is_list = name == "sizes"
        return {name} if is_list else sizes_in(header, node.type, "")
    if isinstance(node, (c_ast.TypeDecl, c_ast.ArrayDecl)):
        return sizes_in(header, node.type, name)
    if isinstance(node, (c_ast.Struct, c_ast.Union)):
        fields = [each for each in node.decls or () if "reserved" not in (each.name or "")]
        return {size for each in fields for size in sizes_in(header, each.type, each.name or "")}
    if not isinstance(node, c_ast.IdentifierType) or (not name and node.names == ["size_t"]):
        return set()
    if node.names[0].startswith("CU"):
        return sizes_in(header, header.typedefs[node.names[0]], name)
    return {name} if node.names == ["size_t"] or IS_SIZE.search(name) else set()


def every_size():
    """For the current revision of each function that the reference driver has."""
    folder = succeed(sys.executable, ROOT / "tools/bootstrap/cuda_headers.py").strip()
    header = runpy.run_path(ROOT / "tools/headers/header.py")["Header"](ROOT / folder, ["cc"])
    had = set(re.findall(r"\b(cu\w+)\(", (layout.CASES / "answers/calls.txt").read_text()))
    renames = header.renames()
    for row in header.revisions:
        if row.base in had and renames.get(row.base, row.base) == row.symbol:
            for each in header.typedefs[row.typedef].type.args.params:
                is_result = isinstance(each.type, c_ast.PtrDecl) and re.search(
                    "Get(?!Mem)", row.base
                )
                if each.name and not (is_result and "const" not in each.type.type.quals):
                    names = sizes_in(header, each.type, each.name)
                    yield from (f"{row.base}.{name}" for name in names)


def largest_in(trace):
    largest = defaultdict(int)
    for function, given in re.findall(
        r"\b(cu[A-Za-z0-9]+)\w*\((.*)\) = SUCCESS$", trace, re.MULTILINE
    ):
        for name, value in re.findall(r"(\w+)=[&\[]?(0x\w+|\d+)", given):
            key = f"{function}.{name}"
            largest[key] = max(largest[key], int(value, 0))
    return largest


def trace():
    """The runner's own, which is not shortened."""
    cases = [*layout.CASES.glob("sizes/*.test"), *(layout.CASES / name for name in ELSEWHERE)]
    flags = ["--driver", layout.reference(), "--ptx", layout.PTX, "--trace"]
    return "".join(succeed(layout.runner(), case, *flags) for case in cases)


@pytest.mark.full
def test_each_size_is_tried_at_a_large_value_or_has_a_reason():
    largest, bounds = largest_in(trace()), {**dict.fromkeys(NOT_TRIED, -1), **PAST, ".*": 4 * G}
    rows = {
        size: next(pattern for pattern in bounds if re.fullmatch(pattern, size))
        for size in every_size()
    }
    assert len(rows) > 300
    assert set(rows.values()) == set(bounds), "a pattern fits nothing"
    short = {size: largest[size] for size, row in rows.items() if largest[size] <= bounds[row]}
    assert not short
