"""`watch --case` writes a case that passes on a correct driver and fails on a wrong one."""

import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from cuconform.skeleton import kernels, program, sampling, shortening
from cuconform.skeleton.rehearsal import rehearse
from cuconform.skeleton.steps import Loop, each_step, parse
from cuconform.support import layout
from project_headers import cuda_include

SOURCE = Path(__file__).resolve().parents[1] / "support" / "programs.c"
FAULTS = layout.built("faults/libcuda-faults.so")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    out = tmp_path_factory.mktemp("programs") / "programs"
    flags = [f"-I{cuda_include()}", layout.reference(), "-pthread", "-w"]
    subprocess.run(["cc", SOURCE, *flags, "-o", out], check=True)
    return out


@pytest.fixture
def skeleton(says, built, tmp_path):
    def make(words, flags=""):
        says(f"watch --driver reference --case a.test {flags} -- {built} {words}", 0, "a.test")
        return (tmp_path / "a.test").read_text()

    return make


@pytest.fixture
def with_fault(monkeypatch):
    def flag(fault):
        monkeypatch.setenv("CUCONFORM_FAULT", fault)
        monkeypatch.setenv("CUCONFORM_FAULT_DRIVER", str(layout.reference()))
        return f"--driver {FAULTS}"

    return flag


def steps(text):
    return tuple(parse(line.strip(), "", kernels.layout_of) for line in text.strip().splitlines())


@pytest.mark.parametrize(
    ("name", "faults"),
    [
        (
            "training",
            "does-nothing:cuStreamWaitEvent async-copy-unordered host-function-runs-twice",
        ),
        ("graphs", "join-loses-edge memset-node-one-row update-keeps-block-depth"),
        ("memory", "alignment-capped-at-8 shared-memory-halved does-nothing:cuMemcpy2DAsync_v2"),
    ],
)
def test_it_holds_no_secret_passes_and_catches_faults(says, skeleton, with_fault, name, faults):
    text = skeleton(name)
    assert not re.search("secret|305419896|12345678", text)
    assert "calls that failed" not in text
    says("run --driver reference --personality lazy a.test", 0, "1 pass")
    for fault in faults.split():
        says(f"run --fail-fast {with_fault(fault)} a.test", 1)


@pytest.mark.full
@pytest.mark.parametrize("personality", ["prompt", "serial", "random", "weak", "reuse", "mirror"])
@pytest.mark.parametrize("name", ["training", "graphs", "memory", "serving", "imaging", "pipeline"])
def test_it_passes_under_every_personality(says, skeleton, name, personality):
    skeleton(name, "--steps 2000")
    says(f"run --driver reference --personality {personality} a.test", 0, "1 pass")


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "faults"),
    [
        ("training", "returns-early:cuMemcpyHtoD_v2 download-missing-at-host-function"),
        ("graphs", "shape-by-arguments:cuLaunchKernel clone-is-the-original"),
        ("memory", "per-thread-stream-shared does-nothing:cuMemFreeAsync does-nothing:cuMemUnmap"),
        ("serving", "does-nothing:cuMemPoolTrimTo unseen-event-pooled-with-its-record"),
        ("imaging", "does-nothing:cuMemcpy3D_v2 returns-early:cuMemsetD8_v2"),
        ("pipeline", "node-is-root:cuGraphAddHostNode legacy-ignores-blocking"),
    ],
)
def test_closing_checks_catch_what_the_calls_hide(says, skeleton, with_fault, name, faults):
    skeleton(name)
    for fault in faults.split():
        says(f"run --fail-fast {with_fault(fault)} a.test", 1)


@pytest.mark.full
def test_it_exports(says, skeleton, tmp_path):
    skeleton("memory")
    says("export --driver reference a.test --out a.cpp", 0)
    flags = ["-std=c++20", f"-I{cuda_include()}", layout.reference(), "-ldl", "-pthread"]
    subprocess.run(["c++", "a.cpp", *flags], check=True)
    subprocess.run(["./a.out"], env={"LD_LIBRARY_PATH": layout.reference().parent}, check=True)


def test_turns_fold_and_what_is_given_up_is_listed(skeleton):
    assert "\nloop 120\n" in skeleton("training")
    short = skeleton("training", "--steps 500")
    assert "\nloop 4\n" in short
    assert "the turns of each loop after the first 4" in short


def test_a_failure_among_many_calls_shrinks(says, skeleton, with_fault, tmp_path):
    assert skeleton("hidden 100").count("\n") > 100
    says("shrink --driver reference a.test", 2, "nothing to shrink")
    flag = with_fault("does-nothing:cuGraphNodeSetEnabled")
    says(f"shrink {flag} a.test", 1, f"run {tmp_path}/a-shrunk.test")
    shrunk = (tmp_path / "a-shrunk.test").read_text()
    assert shrunk.count("\n") < 30
    assert "cuGraphNodeSetEnabled" in shrunk
    says(f"run {flag} a-shrunk.test", 1)
    says("run --driver reference a-shrunk.test", 0)


def test_no_other_file_is_replaced_or_shrunk(says, built, tmp_path):
    shutil.copy(layout.CASES / "graph/enable-twice.test", "mine.test")
    says(f"watch --driver reference --case mine.test -- {built} graphs", 2, "is not a skeleton")
    says(f"watch --driver reference --case a.txt -- {built} graphs", 2, "ends in .test")
    assert not (tmp_path / "profile.json").exists()
    says("shrink --driver reference mine.test", 2, "not a skeleton")


@pytest.mark.parametrize("path", sorted((layout.CASES / "program").glob("*.test")), ids=str)
def test_a_shipped_skeleton_reads_back_whole(path):
    items = program.from_case(path.read_text(), {"size": "real"}).items
    lost = Counter()
    assert rehearse(items, "null", program.EFFORT, lost).count > 200
    assert not lost


def test_loops_nest_and_names_are_given_out_again():
    turn = "cuEventCreate(&e{0}, 0)\n" + "cuEventRecord(e{0}, default)\n" * 3
    calls = steps("".join(turn.format(n) for n in range(5)))
    (outer,) = shortening.fold(shortening.with_few_names(list(calls)))
    assert (outer.turns, outer.body[1].turns) == (5, 3)
    assert isinstance(outer.body[1], Loop)


def test_calls_that_can_fault_a_gpu_are_left_out():
    calls = """
        cuCtxSetLimit(STACK_SIZE, 2048)
        cuGraphCreate(&g0, 0)
        cuGraphAddEmptyNode(&n0, g0, null, 0)
        cuGraphInstantiateWithFlags(&x0, g0, 0)
        cuGraphNodeSetEnabled(x0, n0, 0)
        cuCtxSetLimit(STACK_SIZE, 4096)
    """
    rehearse(steps(calls), "null", 100, lost := Counter())
    assert lost == {"cuCtxSetLimit": 1, "cuGraphNodeSetEnabled": 1}


RACE = """
    cuMemAlloc(&m0, 64)
    cuStreamCreate(&st0, 1)
    cuMemsetD8Async(m0, 90, 8, st0)
    {}
    cuMemsetD8Async(m0 + 4, 90, 8, default)
    cuMemsetD8Async(m0 + 60, 90, 8, default)
    cuMemFree(m0)
"""


@pytest.mark.parametrize(("between", "checked"), [("drain st0", 2), ("drain default", 0)])
def test_a_race_is_not_checked_an_overrun_goes_and_a_free_waits(between, checked):
    lost = Counter()
    rehearsal = rehearse(steps(RACE.format(between)), "null", 100, lost)
    assert sum(map(len, rehearsal.carried.values())) == checked
    assert lost == {"cuMemsetD8Async": 1}
    assert [each.name for each in each_step(rehearsal.items)][-2:] == [
        "cuCtxSynchronize",
        "cuMemFree",
    ]


def test_a_leak_is_named_and_a_slow_call_shows_beside_a_clean_run(says, skeleton, with_fault):
    skeleton("serving")
    says("run --driver reference --only part=costs a.test --out old.json", 0, "1 pass")
    flag = with_fault("leaks-descriptor:cuEventCreate")
    says(f"run {flag} --only part=costs a.test", 1, "cuEventCreate leaks: descriptors")
    says("mutate --driver reference --fault slow:cuMemHostAlloc a.test", 0, "1 caught")


def test_a_sample_keeps_what_its_calls_need_and_no_more():
    calls = """
        cuMemAlloc(&m0, 4096)
        cuStreamCreate(&st0, 1)
        cuStreamCreate(&st1, 1)
        cuStreamCreate(&st2, 1)
        cuMemsetD8Async(m0, 90, 9999999, st2)
        cuMemsetD8Async(m0, 90, 8, st1)
        cuMemFree(m0)
    """
    assert [each.text for each in sampling.sample(steps(calls), calls)] == [
        "cuMemAlloc(&m0, 4096)",
        "cuStreamCreate(&st0, 1)",
        "cuStreamCreate(&st2, 1)",
        "cuMemsetD8Async(m0, 90, 16384, st2)",
    ]


@pytest.mark.full
def test_a_leak_shrinks(says, skeleton, with_fault, tmp_path):
    skeleton("graphs")
    says(f"shrink {with_fault('leaks-descriptor:cuStreamCreate')} a.test", 1)
    assert (tmp_path / "a-shrunk.test").read_text().count("\n") < 30
