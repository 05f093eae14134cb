"""Plain calls, their values, and what they leave behind, on the reference driver."""

import os
import re
from pathlib import Path

import pytest

from cuconform.support import layout

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "plain-calls.md"
EXAMPLES = re.findall(r"^```\n(.*?)^```$", MANUAL.read_text(), re.MULTILINE | re.DOTALL)
STORE = "module params/store.ptx\n"


def run(workspace, text, *flags):
    return workspace.run(workspace.case(text), "--driver", "reference", *flags)


def run_with_fault(workspace, text, fault):
    env = {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}
    wrapper = layout.built("faults/libcuda-faults.so")
    return workspace.run(workspace.case(text), "--driver", wrapper, env=env)


def passes(workspace, text, *flags):
    done = run(workspace, text, *flags)
    assert done.returncode == 0, done.stdout
    assert "unsupported" not in done.stdout
    return done


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_manuals_examples_pass(workspace, example):
    passes(workspace, re.sub(r"^# RUN:.*\n", "", example, flags=re.MULTILINE))


def test_a_launch_by_plain_call_follows_the_argument_method(workspace):
    case = f"""{STORE}device out u32[2]
cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, default, store(out, u32 7), null)
cuLaunchKernelEx({{gridDimX 1, gridDimY 1, gridDimZ 1, blockDimX 1, blockDimY 1, blockDimZ 1}}, \
store, store(out[1], u32 8), null)
print out
# CHECK: out = 7 8
"""
    passes(workspace, case)
    broken = run_with_fault(workspace, case, "corrupts-last:kernel-extra")
    assert broken.returncode == 1
    assert "args=extra" in broken.stdout


def test_values_have_the_types_of_the_header(workspace):
    passes(
        workspace,
        """
        pinned words u32[4] = 0
        cuStreamCreate(&s, STREAM_NON_BLOCKING)
        cuStreamGetFlags(s, &flags)
        whether flags == STREAM_NON_BLOCKING
        cuPointerGetAttribute(&where CUmemorytype, MEMORY_TYPE, words[2])
        print where
        cuLaunchHostFunc(s, increment, words)
        cuStreamAddCallback(s, copy-word, words, 0)
        synchronize s
        print words
        let steps u32[4] = {3 x 10 step 5, 1K}
        print steps
        print steps[1] * (2 + 1) << 1
        let place CUmemLocation = {type HOST, id -1}
        print place
        let unwritten u64
        print unwritten
        whether unwritten > 0
        cuGetErrorName(NOT_READY, &name)
        print name
        try cuStreamCreate(&t, 0xff)

        # CHECK: flags == STREAM_NON_BLOCKING: yes
        # CHECK: where = HOST
        # CHECK: words = 1 1 0 0
        # CHECK: steps = 10 15 20 1024
        # CHECK: steps[1] * (2 + 1) << 1 = 90
        # CHECK: place = {type HOST, id -1}
        # CHECK: unwritten = poison
        # CHECK: unwritten > 0: poison
        # CHECK: name = "CUDA_ERROR_NOT_READY"
        # CHECK: cuStreamCreate: INVALID_VALUE
        """,
    )


def test_a_loop_runs_with_its_counter(workspace):
    case = "device out u32[300]\nloop 300 as i: launch store(out[i], u32 (i + 5))\n"
    passes(workspace, f"{STORE}{case}compare out with iota 5\n# CHECK: out matches\n", "--thin")


def test_a_long_loop_of_like_calls_is_no_hang(workspace):
    """Together they take longer than one call may, and than a variant that makes no progress."""
    case = """
        module sync/nap.ptx
        device woke u32
        loop 160
          launch nap(woke, u64 50000000)
          synchronize context
        end
        print woke
        # CHECK: woke = 1
        """
    one = ["--only=args=params", "--only=stream=null", "--only=lookup=dlsym"]
    passes(workspace, case, "--timeout-scale", "0.1", *one)


def test_text_is_placed_at_an_address_and_in_a_file(workspace):
    passes(
        workspace,
        """
        module params/store.ptx as code
        pageable h u8[512] = 9
        put "ab" in h
        print h[0:4]
        save code as h
        cuModuleLoad(&m, h)
        try cuModuleGetFunction(&f, m, "store")
        # CHECK: h[0:4] = 97 98 0 9
        # CHECK: cuModuleGetFunction: SUCCESS
        """,
        "--thin",
    )


def test_nothing_outlives_a_variant(workspace):
    passes(
        workspace,
        """
        cuCtxGetLimit(&stack, STACK_SIZE)
        whether stack == 4K
        cuCtxSetLimit(STACK_SIZE, 4K)
        cuMemGetInfo(&free, &total)
        whether total - free < 64M
        cuMemAlloc(&p, 64M)
        cuCtxPushCurrent(other-context)
        cuStreamCreate(&s, STREAM_NON_BLOCKING)
        cuStreamBeginCapture(s, GLOBAL)
        # CHECK: stack == 4K: no
        # CHECK: total - free < 64M: yes
        """,
    )


def test_a_reset_primary_context_is_there_for_the_next_variant(workspace):
    case = "device out u32\nlaunch store(out, u32 7)\nprint out\ncuDevicePrimaryCtxReset(device)\n"
    passes(workspace, f"{STORE}{case}# CHECK: out = 7\n")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("cuMemAloc(&p, 4)", "did you mean 'cuMemAlloc'?"),
        ("cuMemAlloc(&p)", "too few arguments for cuMemAlloc(CUdeviceptr* dptr, size_t bytesize)"),
        ("cuMemAlloc(&p, 4, 0)", "too many arguments"),
        ("event e\ncuStreamSynchronize(e)", "expected CUstream, not CUevent"),
        ("cuStreamSynchronize(5)", "expected CUstream, not a number"),
        ("cuMemCreate(&m, 2M, {typ PINNED}, 0)", "has no field 'typ'; did you mean 'type'?"),
        ("cuMemCreate(&m, 2M, {type PINED}, 0)", "did you mean 'PINNED'?"),
        ("cuMemCreate(&m, 2M, {type MEMORYTYPE_HOST}, 0)", "not CUmemorytype"),
        ("cuEventCreate(&e, EVENT_DISABLE_TIMNG)", "did you mean 'EVENT_DISABLE_TIMING'?"),
        ("cuEventCreate(&e, 8G)", "does not fit"),
        ("device d u32\ncuPointerGetAttribute(&x, CONTEXT, d)", "write a type"),
        ("device d u32\ncuMemcpyDtoH(d, d, 4)", "is device memory"),
        ("device d u32\ncuMemFree(d)", "the runner owns this"),
        ("graph g\ncuGraphGetNodes(g, &n[2], &count = 3)", "2 elements, and numNodes says 3"),
        ("hold default\nsubmit cuMemAllocAsync as got\nprobe got", "leaves no trace"),
        ("require peer-access", ", cluster-launch, "),
        ("graph g\nnode n in g copy h to d", "call cuGraphAddNode"),
        ("let x = 1 / 0", "divides by zero"),
        ("let x = " + "(" * 5000, "nested deeper"),
        ("device d u32\nprocess p: print d", "belongs to the first process"),
        ("process p: event e\nrecord e", "belongs to the second process"),
        ("process p: event e\nkill p\nprocess p: record e", "has ended"),
        ('pageable h u8[4]\nput "four" in h', "needs 5 bytes, more than 'h' has"),
        ("pageable h u8[4]\nsave h as h", "a module's name or quoted text"),
        (f"{STORE}kernel k(u32)", "a cubin or a fatbin"),
    ],
)
def test_lint_names_the_mistake(workspace, lines, message):
    done = workspace.cuconform("lint", workspace.case(f"{lines}\n# CHECK: x\n"))
    assert done.returncode != 0
    assert message in done.stdout


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("event e\nlet same = e\ncuEventDestroy(e)\ncuEventQuery(same)", "has been destroyed"),
        ("let mine = context\ncuCtxDestroy(mine)", "the runner owns this context"),
        ("cuDevicePrimaryCtxRelease(device)", "retain it first"),
        ("let a u32[2] = {1, 2}\nloop 3 as i: let b = a[i]", "element 2 is outside 'a'"),
        ("device d u32\nhold default\nprint d\nrelease", "'release' first"),
        ("observe nothing cuCtxSynchronize()", "says nothing to observe"),
        ("loop -1: cuCtxSynchronize()", "a loop takes from 0 to"),
        ("loop 1M: loop 1M: cuCtxSynchronize()", "a loop takes from 0 to"),
        ("let n = -1\nloop n: cuCtxSynchronize()", "and not -1"),
        ("let n = 1M\nloop n: loop n: cuCtxSynchronize()", "a loop takes from 0 to"),
    ],
)
def test_a_mistake_of_the_case_is_not_the_drivers_failure(workspace, lines, message):
    done = run(workspace, f"{lines}\nprint 1\n# CHECK: 1 = 1\n", "--thin")
    assert done.returncode == 2, done.stdout
    assert message in done.stdout


def test_a_result_that_the_driver_never_wrote_blames_the_function(workspace):
    case = "cuMemAllocPitch(&p, &pitch, 64, 2, 4)\ncuMemsetD8(p, 0, 1)\nprint p\n# CHECK: p = set\n"
    done = run_with_fault(workspace, case, "does-nothing:cuMemAllocPitch_v2")
    assert done.returncode == 1
    assert "cuMemAllocPitch_v2 did not write 'p'" in done.stdout


@pytest.mark.parametrize("use", ["cuMemFree(p)", 'require p != 0 else "why"', "view v u8 at p"])
@pytest.mark.parametrize(("wanted", "code"), [("INVALID_VALUE", 2), ("SUCCESS", 1)])
def test_a_failed_call_owes_no_result_if_it_was_to_fail(workspace, use, wanted, code):
    checks = f"# CHECK: cuMemAlloc: {wanted}\n# CHECK: 1 = 1\n"
    done = run(workspace, f"try cuMemAlloc(&p, 0)\n{use}\nprint 1\n{checks}", "--thin")
    assert done.returncode == code, done.stdout
    assert ("'p' has no value, since cuMemAlloc_v2 failed" in done.stdout) == (code == 2)


def test_a_whole_struct_prints_without_the_fields_of_newer_headers(workspace):
    case = "let where CUmemLocation = {type DEVICE, id 1}\nprint where\n"
    passes(workspace, case + "# CHECK: where = {type DEVICE, id 1}\n", "--thin")


def test_a_function_that_the_reference_lacks_is_unsupported(workspace):
    done = run(workspace, "cuGraphicsMapResources(0, null, default)\nprint 1\n# CHECK: 1 = 1\n")
    assert "lacks cuGraphicsMapResources" in done.stdout


def test_data_crosses_to_a_second_process_and_back(workspace):
    passes(
        workspace,
        """
        cuDeviceGetUuid(&ours, device)
        process other
          cuDeviceGetUuid(&theirs, device)
          let count = 3
        end
        whether ours == theirs
        print count
        join other
        # CHECK: ours == theirs: yes
        # CHECK: count = 3
        """,
    )


def test_a_gate_in_one_process_counts_in_the_other(workspace):
    passes(
        workspace,
        """
        hold default
        process other
          submit kernel as w
          probe w
        end
        release
        # CHECK: w overtook
        """,
    )


@pytest.mark.parametrize(
    ("statement", "verdict", "message"),
    [
        ("cuDeviceGetName(16, 64, device)", "crash", "process 'other' was ended by signal 11"),
        ("loop 100000000: cuCtxSynchronize()", "timeout", "process 'other' gave no answer"),
    ],
)
def test_a_lost_second_process_gives_a_named_verdict(workspace, statement, verdict, message):
    statement = statement.replace("(16,", "(bad,")
    case = f"process other\nlet bad pointer = 16\n{statement}\nend\nprint 1\n# CHECK: 1 = 1\n"
    only = ("--only", "args=params", "--only", "stream=null", "--only", "lookup=dlsym")
    done = run(workspace, case, *only, "--timeout-scale", "0.3" if verdict == "timeout" else "1")
    assert done.returncode == 1
    assert message in done.stdout
    assert verdict in done.stdout


def test_a_cubin_needs_its_kernels_declared(workspace):
    (workspace.folder / "k.cubin").write_bytes(b"\x7fELF" + bytes(60))
    launch = "device out u32\nlaunch k(out, f32 1)\nprint out\n# CHECK: out = 1\n"

    def lint(declaration):
        return workspace.cuconform("lint", workspace.case(f"module k.cubin\n{declaration}{launch}"))

    assert lint("kernel k(pointer, f32)\n").returncode == 0
    assert "declare this kernel" in lint("").stdout
    assert "is u32, not f32" in lint("kernel k(pointer, u32)\n").stdout
    os.truncate(workspace.folder / "k.cubin", 30)
    assert "cut short" in lint("kernel k(pointer, f32)\n").stdout


def test_bf16_is_a_type_and_still_a_name(workspace):
    case = "pinned half bf16[2] = 0x3f80 0x4000\ndevice bf16 u32\nlaunch store(bf16, u32 7)\n"
    checks = "print half\nprint bf16\n# CHECK: half = 0x3f80 0x4000\n# CHECK: bf16 = 7\n"
    passes(workspace, STORE + case + checks, "--thin")


STRICT = {"CUCONFORM_REFERENCE_STRICT": "1"}


@pytest.mark.parametrize(
    "stream", ["stream s non-blocking", "cuStreamCreate(&s, STREAM_NON_BLOCKING)"]
)
def test_clean_up_leaves_alone_a_stream_that_went_with_its_context(workspace, stream):
    case = f"""
        cuCtxCreate(&made, null, 0, device)
        in made
          {stream}
          capture s relaxed
          capturing s
          finish s
        end
        cuCtxDestroy(made)
        # CHECK: s is capturing
        """
    done = workspace.run(workspace.case(case), "--driver", "reference", "--thin", env=STRICT)
    assert done.returncode == 0, done.stdout


TWO = "pageable h u8[16]\ndevice d u8[4096]\n"
BOX = (
    "srcMemoryType DEVICE, srcDevice d, srcPitch 4096, dstMemoryType HOST, dstHost h, dstPitch 4096"
)
ORDER = "{srcAccessOrder STREAM}, {0}, 1, per-thread"
MAPPED = """cuMemCreate(&memory, 2M, {type PINNED, location {type DEVICE, id device}}, 0)
cuMemAddressReserve(&range, 8M, 0, 0, 0)
cuMemMap(range, 2M, 0, memory, 0)
cuMemMap(range + 2M, 2M, 0, memory, 0)
"""
MODULE = """module params/store.ptx as m
device word u32
cuModuleLoadData(&code, m)
cuModuleGetFunction(&f, code, "store")
"""


@pytest.mark.parametrize(
    ("lines", "mistake"),
    [
        ("cuMemAlloc(&p, 16)\ncuMemFree(p)\ncuMemFree(p)", "'p' has been freed"),
        ("cuMemAlloc(&p, 16)\ncuMemFree(p)\ncuMemsetD8(p + 4, 0, 1)", "'p' has been freed"),
        ("cuMemAlloc(&p, 16)\nview a u32 at p + 4\ncuMemFree(p)\nprint a", "'a' has been freed"),
        ("cuMemAllocHost(&p, 4)\nhost-view a u32 at p\ncuMemFreeHost(p)\nprint a", "been freed"),
        ("cuMemAlloc(&p, 16)\nhost-view a u32 at p = 1", "cannot reach device memory"),
        ("cuMemAlloc(&p, 16)\nview a u32[4] at p + 4", "larger than its allocation"),
        (f"{MODULE}cuModuleUnload(code)\nlaunch store(word, u32 7) using f", "been destroyed"),
        ("device d u32[64]\ncuMemcpyDtoH(&x u32, d, 256)", "the call may write 256"),
        ("cuDeviceGetName(&name[4], 100, device)", "the call may write 100"),
        ("graph g\nlet n = 4\ncuGraphGetNodes(g, &nodes[2], &count = n)", "may write 32"),
        ("cuMemAlloc(&p, 16)\ncuMemsetD32(p + 4, 0, 4)", "dstDevice has room for 12 bytes"),
        ("device d u16[8]\ncuMemsetD2D16(d, 8, 0, 1, 3)", "the call needs 18"),
        ("device d u8[9]\npinned h u8[9]\ncuMemcpyDtoH(h[1], d, 9)", "dstHost has room for 8"),
        ("device d u8[9]\nlet x u8[4] = {1}\ncuMemcpyHtoD(d, x, 5)", "srcHost has room for 4"),
        (f"{TWO}cuMemcpy2D({{{BOX}, WidthInBytes 4096, Height 1}})", "dstHost has room for 16"),
        (f"{TWO}try cuMemcpy2D({{{BOX}, WidthInBytes 4096, Height 1}})", "the call needs 4096"),
        (f"{TWO}cuMemcpy3D({{{BOX}, dstY 1, WidthInBytes 1, Height 1, Depth 1}})", "needs 4097"),
        (
            f"{TWO}graph g\ncuGraphAddNode(&n, g, null, null, 0, {{type MEMCPY, "
            f"memcpy.copyParams {{{BOX}, WidthInBytes 17, Height 1, Depth 1}}}})",
            "needs 17",
        ),
        (
            f"{TWO}graph g\ncuGraphAddMemsetNode(&n, g, null, 0, "
            "{dst d, elementSize 4, width 1025, height 1}, context)",
            "dst has room for 4096",
        ),
        (f"{TWO}cuMemcpyBatchAsync({{d, d}}, {{h, h}}, {{16, 17}}, 2, {ORDER})", "srcs has room"),
        (f"{TWO}let n = 2\ncuMemcpyBatchAsync({{d, d}}, {{h, h}}, {{4}}, n, {ORDER})", "sizes has"),
        (
            f"{TWO}cuMemcpy3DBatchAsync(1, {{src {{type POINTER, op.ptr.ptr h}}, "
            "dst {type POINTER, op.ptr.ptr d}, extent {width 4, height 4, depth 2}}, "
            "0, per-thread)",
            "needs 32",
        ),
        (
            f"{TWO}cuStreamBatchMemOp(default, 1, {{writeValue {{operation WRITE_VALUE_64, "
            "address d + 4092}}, 0)",
            "address has room for 4 bytes",
        ),
        (f"{TWO}cuMemsetD8(d + 5000, 0, 1)", "has room for 0 bytes"),
        (f"{TWO}cuPointerGetAttribute(&id u32, BUFFER_ID, d)", "may write 8"),
        ("cuMemAllocAsync(&p, 16, default)\ncuMemsetD8(p, 0, 17)", "has room for 16"),
        (f"{MAPPED}cuMemsetD8(range + 1M, 0, 3M + 1)", "has room for 3145728"),
    ],
)
def test_misused_memory_is_the_cases_mistake(workspace, lines, mistake):
    done = run(workspace, f"{lines}\nprint 1\n# CHECK: 1 = 1\n", "--thin")
    assert (done.returncode, mistake in done.stdout) == (2, True), done.stdout


def test_a_call_may_fill_its_memory_and_a_case_may_ask_for_a_refusal(workspace):
    passes(
        workspace,
        """
        cuMemAlloc(&p, 18)
        view first u8 at p
        cuMemsetD8(first, 1, 18)
        cuMemsetD2D16(p, 8, 0x0202, 1, 3)
        view last u8[3] at p + 15
        print last
        try cuMemsetD8(p, 0, 19)
        # CHECK: last = 1 2 2
        # CHECK: cuMemsetD8: INVALID_VALUE
        """,
    )


def test_a_second_process_that_cannot_be_started_is_no_crash_of_the_driver(workspace):
    refusal = '#include <errno.h>\nextern "C" int execl() { return errno = ENOEXEC, -1; }'
    library = workspace.folder / "no-exec.so"
    command = [
        "g++",
        "-shared",
        "-fPIC",
        "-o",
        library,
        workspace.write("no-exec.cpp", refusal),
        "-w",
    ]
    assert workspace.cuconform(program=command).returncode == 0
    case = workspace.case("process p: print 1\n# CHECK: 1 = 1")
    done = workspace.run(case, "--driver", "reference", "--thin", env={"LD_PRELOAD": str(library)})
    assert (done.returncode, "cannot start a second process" in done.stdout) == (2, True)
