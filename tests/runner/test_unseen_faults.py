"""Each `unseen-` fault breaks a small valid program, which passes without it.

These programs only show that the faults can be seen. They are no part of the suite or its score.
"""

import os
import subprocess
import sys

import pytest

from cuconform.options import RunOptions
from cuconform.suite import run_suite
from cuconform.support import layout
from records import verdict_of

ONE_VARIANT = {"lookup": ["dlsym"], "stream": ["null"], "args": ["params"]}
LONG = "a_name_that_is_longer_than_32_characters_"


def ptx(name, body):
    return f"ptx as {name}\n.version 7.0\n.target sm_70\n.address_size 64\n{body}\nend\n"


def kernel(name, body):
    """It takes `out`, `a` and `b`, and stores what `body` leaves in %r."""
    return f""".visible .entry {name}(.param .u64 out, .param .u32 a, .param .u32 b) {{
        .reg .u64 %p;
        .reg .u32 %r, %s;
        ld.param.u64 %p, [out];
        {body}
        st.global.u32 [%p], %r;
        ret;
    }}
    """


def variable(name, value):
    return ptx(name, f".visible .global .u32 v = {value};\n" + kernel(f"{name}_k", STORE))


def word_at(address):
    """Prints `seen`."""
    return f"cuMemcpyDtoH(&seen u32, {address}, 4)\nprint seen\n"


def gate(stream):
    """Holds the stream until OPEN, with no deadline for a busy machine to miss."""
    return f"cuStreamWaitValue32({stream}, flag, 1, STREAM_WAIT_VALUE_EQ)\n"


def load_library(name, image):
    return f"cuLibraryLoadData(&{name}, {image}, null, null, 0, null, null, 0)\n"


STORE = "ld.param.u32 %r, [a];"
KERNELS = "device out u32 = 0\n" + ptx(
    "code",
    kernel("store", STORE)
    + kernel("width", "mov.u32 %r, %nctaid.x;")
    + kernel("bump", "ld.global.u32 %r, [%p];\nadd.u32 %r, %r, 1;")
    + kernel(LONG + "1", "mov.u32 %r, 1;")
    + kernel(LONG + "2", "mov.u32 %r, 2;"),
)
GRAPH = KERNELS + "graph g\nnode n in g store(out, u32 1, u32 0)\n"
ONE_THREAD = "func store, " + ", ".join(f"{k}Dim{a} 1" for k in ("grid", "block") for a in "XYZ")
STREAMS = "stream s non-blocking\nstream t non-blocking\nmapped flag u32 = 0\n"
OPEN = "cuStreamWriteValue32(t, flag, 1, 0)\n"
SECOND_CONTEXT = (
    "cuCtxGetCurrent(&own)\ncuCtxCreate(&made, null, 0, device)\ncuCtxPopCurrent(&top)\n"
)

# A fault, then the program and the lines that it prints on a correct driver.
PROOFS = {
    "module-file-cached-by-path": (
        f"""{variable("one", 1)}{variable("two", 2)}
        pageable path u8[512]
        save one as path
        cuModuleLoad(&m, path)
        save two as path
        cuModuleLoad(&n, path)
        cuModuleGetGlobal(&p, null, n, "v")
        {word_at("p")}""",
        "seen = 2",
    ),
    "equal-modules-are-one": (
        f"""{variable("one", 1)}
        cuModuleLoadData(&m, one)
        cuModuleLoadData(&n, one)
        cuModuleGetGlobal(&p, null, m, "v")
        cuModuleGetGlobal(&q, null, n, "v")
        cuMemsetD32(p, 9, 1)
        {word_at("q")}""",
        "seen = 1",
    ),
    "module-variable-cached-by-name": (
        f"""{variable("one", 1)}{variable("two", 2)}
        cuModuleGetGlobal(&p, null, one, "v")
        cuModuleGetGlobal(&q, null, two, "v")
        {word_at("q")}""",
        "seen = 2",
    ),
    "library-variable-cached-across-contexts": (
        f"""{variable("one", 1)}{SECOND_CONTEXT}{load_library("l", "one")}
        cuLibraryGetGlobal(&p, null, l, "v")
        in made
        cuLibraryGetGlobal(&q, null, l, "v")
        end
        whether p != q""",
        "p != q: yes",
    ),
    "library-revived": (
        f"""{variable("one", 1)}{load_library("l", "one")}
        cuLibraryGetGlobal(&p, null, l, "v")
        cuMemsetD32(p, 9, 1)
        synchronize context
        cuLibraryUnload(l)
        {load_library("again", "one")}
        cuLibraryGetGlobal(&q, null, again, "v")
        {word_at("q")}""",
        "seen = 1",
    ),
    "library-kernel-cached-by-prefix": (
        f"""{KERNELS}{load_library("l", "code")}
        cuLibraryGetKernel(&k1, l, "{LONG}1")
        cuLibraryGetKernel(&k2, l, "{LONG}2")
        cuKernelGetFunction(&f, k2)
        launch store(out, u32 0, u32 0) using f
        print out""",
        "out = 2",
    ),
    "function-attribute-cannot-return": (
        f"""{KERNELS}
        cuFuncSetAttribute(store, MAX_DYNAMIC_SHARED_SIZE_BYTES, 2048)
        cuFuncSetAttribute(store, MAX_DYNAMIC_SHARED_SIZE_BYTES, 1024)
        cuFuncSetAttribute(store, MAX_DYNAMIC_SHARED_SIZE_BYTES, 2048)
        cuFuncGetAttribute(&most, MAX_DYNAMIC_SHARED_SIZE_BYTES, store)
        print most""",
        "most = 2048",
    ),
    "function-keeps-grid-of-equal-size": (
        f"""{KERNELS}
        launch width(out, u32 0, u32 0) grid 2 3
        launch width(out, u32 0, u32 0) grid 3 2
        print out""",
        "out = 3",
    ),
    "function-keeps-arguments-of-equal-checksum": (
        f"""{KERNELS}
        launch store(out, u32 1, u32 2)
        launch store(out, u32 2, u32 1)
        print out""",
        "out = 2",
    ),
    "stream-pooled-as-it-was": (
        """cuStreamCreateWithPriority(&s, 0, -1)
        cuStreamDestroy(s)
        cuStreamCreateWithPriority(&t, 0, 0)
        cuStreamGetPriority(t, &priority)
        print priority""",
        "priority = 0",
    ),
    "stream-stays-idle-through-graphs": (
        f"""{GRAPH}{STREAMS}
        instantiate x from g
        synchronize s
        hold t
        replay x on t
        replay x on s
        watch synchronize s
        release""",
        "synchronize blocked",
    ),
    "stream-host-functions-overwritten": (
        f"""{STREAMS}
        pinned counts u32[2] = 0
        {gate("s")}
        cuLaunchHostFunc(s, increment, counts[0])
        loop 512
        cuLaunchHostFunc(s, increment, counts[1])
        end
        {OPEN}
        synchronize s
        print counts""",
        "counts = 1 512",
    ),
    "event-pooled-with-its-record": (
        f"""{STREAMS}{gate("s")}
        cuEventCreate(&old, 0)
        cuEventRecord(old, s)
        cuEventDestroy(old)
        cuEventCreate(&fresh, 0)
        query fresh
        {OPEN}""",
        "fresh idle",
    ),
    "event-bound-to-first-stream": (
        f"""{STREAMS}{gate("s")}
        event e
        record e on t
        record e on s
        synchronize t
        query e
        {OPEN}""",
        "e busy",
    ),
    "event-time-cached-by-pair": (
        f"""{STREAMS}
        event a
        event b
        record a on s
        record b on s
        synchronize s
        cuEventElapsedTime(&before, a, b)
        {gate("s")}
        record b on s
        try cuEventElapsedTime(&after, a, b)
        {OPEN}""",
        "cuEventElapsedTime: NOT_READY",
    ),
    "graph-edge-count-stale": (
        """cuGraphCreate(&g, 0)
        cuGraphAddEmptyNode(&a, g, null, 0)
        cuGraphAddEmptyNode(&b, g, null, 0)
        cuGraphGetEdges(g, null, null, null, &before = 0)
        cuGraphAddDependencies(g, {a}, {b}, null, 1)
        cuGraphGetEdges(g, null, null, null, &edges = 0)
        print edges""",
        "edges = 1",
    ),
    "graph-clone-skips-a-generation": (
        """graph g
        graph child from g
        cuGraphAddEmptyNode(&n, child, null, 0)
        graph grandchild from child
        count grandchild""",
        "grandchild: nodes 1, edges 0",
    ),
    "graph-node-compares-addresses": (
        f"""{GRAPH}
        loop 2 as i
        cuGraphKernelNodeSetParams(n, {{{ONE_THREAD}, kernelParams store(out, u32 i, u32 0)}})
        end
        instantiate x from g
        replay x
        print out""",
        "out = 1",
    ),
    "executables-of-one-graph-are-one": (
        f"""{GRAPH}
        cuGraphInstantiate(&x, g, 0)
        cuGraphInstantiate(&y, g, 0)
        change n to store(out, u32 2, u32 0) in x
        replay y
        print out""",
        "out = 1",
    ),
    "executable-updated-once-per-graph": (
        f"""{GRAPH}
        instantiate x from g
        change n to store(out, u32 2, u32 0)
        update x from g
        change n to store(out, u32 3, u32 0)
        update x from g
        replay x
        print out""",
        "out = 3",
    ),
    "executable-change-holds-for-one-stream": (
        f"""{GRAPH}{STREAMS}
        instantiate x from g
        change n to store(out, u32 2, u32 0) in x
        replay x on s
        replay x on t
        print out""",
        "out = 2",
    ),
    "executable-launch-count-wraps": (
        f"""{KERNELS}
        graph g
        node n in g bump(out, u32 0, u32 0)
        instantiate x from g
        loop 4096
        replay x
        end
        print out""",
        "out = 4096",
    ),
    "allocation-pooled-as-it-was": (
        """cuMemAlloc(&p, 100)
        cuPointerGetAttribute(&old u64, BUFFER_ID, p)
        cuMemFree(p)
        cuMemAlloc(&q, 100)
        cuPointerGetAttribute(&fresh u64, BUFFER_ID, q)
        whether old != fresh""",
        "old != fresh: yes",
    ),
    "allocation-upload-not-repeated": (
        f"""{KERNELS}
        cuMemcpyHtoD(out, u32 5, 4)
        launch store(out, u32 1, u32 0)
        cuMemcpyHtoD(out, u32 5, 4)
        print out""",
        "out = 5",
    ),
    "allocation-memsets-merged": (
        """device out u32[2]
        cuMemsetD32Async(out[0], 1, 1, default)
        cuMemsetD32Async(out[1], 2, 1, default)
        print out""",
        "out = 1 2",
    ),
    "allocation-mapping-cached-by-page": (
        f"""mapped words u32[2] = 1 2
        cuMemHostGetDevicePointer(&p, words[0], 0)
        cuMemHostGetDevicePointer(&q, words[1], 0)
        {word_at("q")}""",
        "seen = 2",
    ),
    "context-push-not-repeated": (
        """cuCtxGetCurrent(&own)
        cuCtxPushCurrent(own)
        cuCtxPopCurrent(&top)
        cuCtxGetCurrent(&now)
        whether now == own""",
        "now == own: yes",
    ),
    "context-limits-shared": (
        f"""{SECOND_CONTEXT}
        cuCtxSetLimit(STACK_SIZE, 2048)
        cuCtxGetLimit(&before, STACK_SIZE)
        in made
        cuCtxSetLimit(STACK_SIZE, 4096)
        end
        cuCtxGetLimit(&after, STACK_SIZE)
        whether after == before""",
        "after == before: yes",
    ),
    "context-retain-count-wraps": (
        """vary context in created
        loop 300
        cuDevicePrimaryCtxRetain(&primary, 0)
        end
        loop 299
        cuDevicePrimaryCtxRelease(0)
        end
        cuDevicePrimaryCtxGetState(0, &flags, &active)
        print active""",
        "active = 1",
    ),
    "thread-inherits-capture-mode": (
        """thread a: cuThreadExchangeStreamCaptureMode(&old = RELAXED)
        join a
        thread b: cuThreadExchangeStreamCaptureMode(&mode = GLOBAL)
        print mode""",
        "mode = GLOBAL",
    ),
    "thread-stream-waits-in-first-context": (
        f"""{SECOND_CONTEXT}
        synchronize per-thread
        in made
        {STREAMS}{gate("per-thread")}
        query per-thread
        {OPEN}
        end""",
        "per-thread busy",
    ),
    "thread-pop-restores-anothers-context": (
        f"""{SECOND_CONTEXT}
        cuCtxPushCurrent(made)
        thread a
        cuCtxSetCurrent(made)
        cuCtxPushCurrent(own)
        end
        cuCtxPopCurrent(&popped)
        cuCtxGetCurrent(&now)
        whether now == own""",
        "now == own: yes",
    ),
}


def wrapper():
    return str(layout.built("faults/libcuda-faults.so"))


def settings(**more):
    return {"CUCONFORM_FAULT_DRIVER": str(layout.reference()), **more}


def run(path, fault=""):
    environment = settings(CUCONFORM_FAULT=fault)
    options = RunOptions(
        [path], driver=wrapper(), only=ONE_VARIANT, environment=environment, trace_failures=False
    )
    result = run_suite(options)
    return result.cases, verdict_of(result)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("proofs")
    for name, (program, printed) in PROOFS.items():
        text = f"# A case.\n# RUN: %run %s | %check %s\n{program}\n# CHECK: {printed}\n"
        (made / f"{name}.test").write_text(text)
    return made


def test_every_unseen_fault_has_a_program(tmp_path):
    listing = tmp_path / "faults.txt"
    load = [sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", wrapper()]
    subprocess.run(load, env=os.environ | settings(CUCONFORM_FAULT_LIST=str(listing)), check=True)
    names = [line.partition("\t")[0] for line in listing.read_text().splitlines()]
    assert {n for n in names if n.startswith("unseen-")} == {f"unseen-{n}" for n in PROOFS}


def test_the_programs_pass_with_no_fault(folder):
    cases, report = run(folder)
    assert [case.status for case in cases] == ["pass"] * len(PROOFS), report


@pytest.mark.parametrize("name", PROOFS)
def test_the_fault_changes_what_its_program_prints(folder, name):
    [case], report = run(folder / f"{name}.test", f"unseen-{name}")
    assert case.status == "fail" and f"expected  {PROOFS[name][1]}\n" in report, report
