"""Exports variants, builds them as the manual says, and runs them with and without a fault."""

import random
import subprocess
from pathlib import Path

import pytest

from cuconform.support import layout
from project import only_with_full
from project_headers import cuda_include

AREAS = sorted(path.name for path in layout.CASES.iterdir() if any(path.glob("**/*.test")))
REFUSED = Path(__file__).parent / "pinned" / "not-exported.txt"

VIOLATIONS = [
    ("copy/async-reads-behind-legacy.test", "bytes=4"),
    ("entry/twins-batches-null.test", "work=cuMemcpyBatchAsync"),
    ("sync/callback-after-fault.test", "stream=null"),
]


def full(*rows):
    return [pytest.param(*row, marks=pytest.mark.full) for row in rows]


def export(workspace, case, *only, driver="reference", env=None):
    flags = [word for each in only for word in ("--only", each)]
    return workspace.cuconform(
        "export", case, *flags, "--driver", driver, "--out", "a.cpp", env=env
    )


def build(workspace):
    library = layout.reference()
    command = ["g++", "-std=c++20", "a.cpp", "-I", cuda_include(), library, "-ldl", "-pthread"]
    built = subprocess.run(command, cwd=workspace.folder, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr[:3000]


def fault_settings(fault):
    return {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}


def run_program(workspace, fault=None):
    link = workspace.folder / "libcuda.so.1"
    link.unlink(missing_ok=True)
    link.symlink_to(layout.built("faults/libcuda-faults.so") if fault else layout.reference())
    env = {"LD_LIBRARY_PATH": str(workspace.folder), **(fault_settings(fault) if fault else {})}
    return workspace.cuconform(program=["./a.out"], env=env)


def export_a_variant(workspace, case):
    """A seeded choice of the axes that the case has."""
    chance = random.Random(case)
    stream = chance.choice(["null", "legacy", "per-thread", "null-ptsz"])
    only = [f"stream={stream}", "args=" + chance.choice(["params", "extra"])]
    done = export(workspace, case, *only)
    return export(workspace, case) if "--only" in done.stdout else done


def cases_in(area=""):
    paths = (layout.CASES / area).rglob("*.test")
    return sorted(str(path.relative_to(layout.CASES)) for path in paths)


@pytest.mark.full
def test_the_cases_that_export_refuses(workspace, pinned):
    ends = {case: export_a_variant(workspace, case) for case in cases_in()}
    refused = {case: done.stdout for case, done in ends.items() if done.returncode}
    assert all("cannot be exported: " in why or " here: " in why for why in refused.values())
    pinned(REFUSED.stem, refused)


@pytest.mark.parametrize("area", only_with_full(AREAS, but={"ipc", "order"}))
def test_the_other_cases_conform_on_the_reference(workspace, area, request):
    cases = [case for case in cases_in(area) if case not in REFUSED.read_text().split()]
    for case in cases if request.config.option.full else cases[:1]:
        assert (done := export_a_variant(workspace, case)).returncode == 0, done.stdout
        build(workspace)
        assert (ran := run_program(workspace)).returncode == 0, f"{case}\n{ran.stdout}"


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        *full(
            ("order/table.test", "legacy-ignores-blocking"),
            ("context/flags.test", "does-nothing:cuCtxSetFlags"),  # its check reads a `let`
            ("params/scalars.test", "does-nothing:cuLaunchKernel"),  # a trial of the runner's fails
            ("graph/clone.test", "does-nothing:cuGraphNodeFindInClone"),  # a result stays poison
            ("graph/clone.test", "abort:cuGraphClone"),
            ("vis/polls.test", "mapped-memory-not-live"),  # a buffer's two addresses differ
            ("memory/pointer-host.test", "unseen-allocation-mapping-cached-by-page"),
            ("history/update-same-address.test", "unseen-graph-node-compares-addresses"),
            ("params/scalars.test", "corrupts-last:kernel-extra"),
            ("entry/twins-batches-null.test", "does-nothing:cuMemcpyBatchAsync_v2"),
            ("compiler/sm-80.test", "miscompile-nan-loses"),
            ("ipc/event-order.test", "ipc-event-is-private"),
            ("ipc/memory-opened-twice.test", "ipc-opens-not-counted"),  # a call fails over there
        ),
        ("params/bit-patterns.test", "extra-overwritten"),  # only the runner's own check fails
        ("graph/clone.test", "clone-is-the-original"),  # two graphs have one handle
    ],
)
def test_a_program_tells_a_faulty_driver_from_a_correct_one(workspace, case, fault):
    wrapper = layout.built("faults/libcuda-faults.so")
    done = export(workspace, case, driver=wrapper, env=fault_settings(fault))
    assert "which fails here" in done.stdout
    assert "Actual, on " in (workspace.folder / "a.cpp").read_text()
    build(workspace)
    assert run_program(workspace, fault).returncode == 1
    assert run_program(workspace).returncode == 0


def test_a_variable_is_not_taken_for_another_that_holds_the_same(workspace):
    case = """
        cuDeviceGetAttribute(&warp, WARP_SIZE, device)
        cuMemAlloc(&whole, warp * 2)
        cuMemGetAddressRange(&base, &size, whole + warp)
        cuMemFree(base)
        print size
        # CHECK: size = 64
        """
    assert export(workspace, workspace.case(case)).returncode == 0
    text = (workspace.folder / "a.cpp").read_text()
    assert "cuMemFree(base_)" in text
    assert "(number(warp_) * number(2))" in text


def test_a_result_that_is_not_written_is_no_answer(workspace):
    case = "cuCtxGetLimit(&size, STACK_SIZE)\nwhether size != 0\n# CHECK: size != 0: yes\n"
    assert export(workspace, workspace.case(case)).returncode == 0
    build(workspace)
    assert run_program(workspace, "does-nothing:cuCtxGetLimit").returncode == 1


def test_a_failure_that_the_program_would_lack_is_refused(workspace):
    """The driver crashes in the runner's trial of a gate, which a program leaves out."""
    case = "hold legacy\nsubmit kernel as k\nprobe k\nrelease\n# CHECK: k waited\n"
    wrapper, env = layout.built("faults/libcuda-faults.so"), fault_settings("abort:cuStreamQuery")
    done = export(workspace, workspace.case(case), "stream=null", driver=wrapper, env=env)
    assert done.returncode == 2
    assert "a program would lack what fails" in done.stdout


@pytest.mark.parametrize(("case", "only"), VIOLATIONS)
def test_nvidias_violations_are_short_programs(workspace, case, only):
    assert export(workspace, case, only).returncode == 0
    assert len((workspace.folder / "a.cpp").read_text().splitlines()) < 120


def test_a_loop_stays_a_loop(workspace):
    case = """
        module params/store.ptx
        device out u32[4] = 0
        loop 1000 as i
          cuEventCreate(&e, 0)
          loop 4 as k: launch add_per_thread(out[k], u32 i * i % 7 + k)
          cuEventDestroy(e)
        end
        print out
        # CHECK: out = 2001 3001 4001 5001
        """
    done = export(workspace, workspace.case(case), "args=extra")
    assert "which passes here" in done.stdout
    assert (workspace.folder / "a.cpp").read_text().count("cuLaunchKernel(") == 1
    build(workspace)
    assert run_program(workspace).returncode == 0


@pytest.mark.parametrize(
    ("results", "code"),
    [
        ("32 32 7f800000 7fc00001 3f7fffff..3f800001", 0),  # one NaN stands for all
        *full(("32 32 7f800000 * 3f800001..3f800002", 1), ("32 0 0 2#0", 1)),
    ],
)
def test_a_batch_is_judged_as_the_runner_does(workspace, results, code):
    batch = f"""
        .version 7.0
        .target sm_75
        .address_size 64
        //: kernel copy 2 4
        //: in ffffffff 3f800000
        //: out copied {results}
        .visible .entry copy(.param .u64 out, .param .u64 in) {{
          .reg .b64 %o, %i, %v;
          ld.param.u64 %o, [out]; ld.param.u64 %i, [in];
          ld.global.b64 %v, [%i]; st.global.b64 [%o], %v;
        }}
        """
    workspace.write("batch.ptx", batch)
    done = export(workspace, workspace.case("compute batch.ptx\n# CHECK: wrong: none\n"))
    assert ("which fails here" if code else "which passes here") in done.stdout
    build(workspace)
    assert run_program(workspace).returncode == code


@pytest.mark.full
def test_threads_gates_and_a_wrong_expectation(workspace):
    case = """
        thread t: hold per-thread
        thread t: submit kernel on per-thread as held
        submit kernel on per-thread as free
        probe free
        thread t: probe held
        release
        # CHECK: free overtook
        # CHECK: held {}
        """
    for answer, code in (("waited", 0), ("overtook", 1)):
        assert export(workspace, workspace.case(case.format(answer))).returncode == 0
        build(workspace)
        assert run_program(workspace).returncode == code


@pytest.mark.full
def test_what_is_worked_out_from_an_answer_follows_the_driver_that_runs_it(workspace):
    case = """
        cuDeviceGetAttribute(&major, COMPUTE_CAPABILITY_MAJOR, device)
        cuDeviceGetName(&name[10], 10, device)
        let copy = name
        let twice = major * 2
        print copy
        loop 1 as i: whether twice + i == 18
        # CHECK: copy = "cuconform"
        # CHECK: twice + i == 18: yes
        """
    assert (done := export(workspace, workspace.case(case))).returncode == 0, done.stdout
    build(workspace)
    assert run_program(workspace).returncode == 0
    workspace.env["CUCONFORM_REFERENCE_PROFILE"] = "sm_80"
    assert run_program(workspace).returncode == 1


def test_a_cases_text_stays_text(workspace):
    case = workspace.write(
        "a.test",
        """
        # Ends a comment */ and a line \\
        # RUN: %run %s | %check %s
        pinned int u32 = 1 # \\
        assume int is 1 else "%s \\ ); abort(); //"
        print int
        # CHECK: int = 1
        """,
    )
    assert export(workspace, case).returncode == 0
    build(workspace)
    assert run_program(workspace).stdout.startswith("expected: int = 1\n")


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (
            "resolve cuInit at own\n# CHECK: cuInit: found, SUCCESS",
            "cannot be exported: in cuGetProcAddress",
        ),
        *full(("loop 150000: cuCtxSynchronize()\nprint 1\n# CHECK: 1 = 1", "than 200000 steps")),
    ],
)
def test_a_refusal_says_why_and_writes_nothing(workspace, lines, reason):
    done = export(workspace, workspace.case(lines + "\n"))
    assert done.returncode == 2
    assert reason in done.stdout
    assert not (workspace.folder / "a.cpp").exists()
