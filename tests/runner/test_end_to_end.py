"""The real runner on the reference driver, from the source tree and from a bundle."""

import os
import subprocess
import sys
from pathlib import Path

from cuconform.support import layout

CASE = "params/struct-padding.test"
REFERENCE = ("--driver", "reference")
NOTICE = "no statement about any GPU"
STUB = Path("/usr/local/cuda/lib64/stubs/libcuda.so")


def shared_library(workspace, name, source):
    path = workspace.write(f"{name}.c", source)
    subprocess.run(["cc", "-shared", "-fPIC", path, "-o", path.with_suffix(".so")], check=True)
    return path.with_suffix(".so")


def test_a_shipped_case_passes_and_the_record_says_on_what(workspace):
    done = workspace.run(CASE, *REFERENCE, "--personality", "lazy", env={"CUDA_AUTO_BOOST": "1"})
    lines, written = done.stdout.splitlines(), done.record
    assert done.returncode == 0, done.stdout
    assert NOTICE in lines[0] and NOTICE in lines[-1]
    assert (written.cases[0].name, written.cases[0].status) == (CASE, "pass")
    assert written.cases[0].variants >= 24
    assert written.driver.reference and len(written.driver.sha256) == 64
    assert Path(written.driver.path) == layout.reference().resolve()
    settings = {"CUDA_AUTO_BOOST": "1", "CUDA_CACHE_DISABLE": "1", "CUCONFORM_PERSONALITY": "lazy"}
    assert settings.items() <= written.settings.environment.items()


def test_a_wrong_expectation_fails_with_the_packed_bytes_kept(workspace):
    text = (layout.CASES / CASE).read_text().replace("= 1.5", "= 2.5")
    done = workspace.run(workspace.write("wrong.test", text), *REFERENCE)
    assert done.returncode == 1, done.stdout
    [finding] = done.record.cases[0].findings
    assert (finding.when, "1.5" in finding.actual, "2.5" in finding.expected) == ([{}], True, True)
    assert any(field.padding for block in finding.arguments for field in block.fields)
    assert f"export {workspace.folder}/wrong.test --driver reference --out " in done.stdout


def test_a_record_lists_the_functions_called_and_rules_shows_the_rest(workspace):
    called = workspace.run(CASE, *REFERENCE, "--only", "launch=ex").record.functions
    assert called == sorted(set(called)) and {"cuLaunchKernelEx_ptsz", "cuMemAlloc_v2"} <= {*called}
    assert "cuGraphLaunch" not in called
    rest = workspace.cuconform("rules", "record.json").stdout.partition("functions in cuda.h")[2]
    assert {"cuLaunchKernelEx", "cuMemAlloc"}.isdisjoint(rest.split())
    assert "cuGraphLaunch" in rest.partition("Graph Management:")[2].partition(":")[0].split()


def test_a_misspelt_verb_is_refused_with_its_place(workspace):
    done = workspace.cuconform("lint", workspace.case("prnt out\n# CHECK: out = 5"))
    assert done.returncode == 2
    assert "a.test:3:1: error: " in done.stdout and "'print'" in done.stdout


def test_a_missing_driver_exits_2_and_says_what_to_do(workspace):
    done = workspace.run(CASE, "--driver", "nowhere/libcuda.so")
    assert (done.returncode, done.record) == (2, None)
    assert "does not exist; give system, reference, a release such as 595, or a" in done.stdout
    # An empty file hides whatever driver is installed.
    workspace.write("libcuda.so.1", "")
    done = workspace.run(CASE, env={"LD_LIBRARY_PATH": str(workspace.folder)})
    assert (done.returncode, done.record) == (2, None)
    assert "--driver reference" in done.stdout


def test_the_toolkits_stub_exits_2_and_says_what_to_do(workspace):
    source = "int cuInit(){return 34;} int cuDriverGetVersion(){return 34;}"
    stub = STUB if STUB.exists() else shared_library(workspace, "stub", source)
    done = workspace.run(CASE, "--driver", stub)
    assert (done.returncode, done.record) == (2, None)
    assert "stub" in done.stdout.replace(str(stub), "") and "--driver" in done.stdout


def test_a_preloaded_interposer_is_tested_or_refused(workspace):
    idle = shared_library(workspace, "idle", "int unrelated(){return 0;}")
    done = workspace.run(CASE, *REFERENCE, "--preload", idle)
    assert (done.returncode, "served no driver function" in done.stdout) == (2, True)
    crashing = shared_library(workspace, "a b/bad", "int cuLaunchKernel_ptsz(){__builtin_trap();}")
    done = workspace.run(CASE, *REFERENCE, "--preload", crashing)
    [case] = done.record.cases
    assert (done.returncode, case.findings[0].call) == (1, "cuLaunchKernel_ptsz")
    assert set(case.verdicts) - {"."} == {"p", "c"}


def test_every_device_gets_a_record(workspace):
    args = ("run", CASE, *REFERENCE, "--quick", "--device", "all", "--out", "records")
    done = workspace.cuconform(*args, env={"CUCONFORM_REFERENCE_DEVICES": "2"})
    assert (done.returncode, len(list(workspace.folder.glob("records/*.json")))) == (0, 2)


def test_plain_lit_runs_a_shipped_case(workspace):
    done = workspace.lit("-v", layout.CASES / CASE, "-Ddriver=reference")
    assert (done.returncode, f"PASS: cuconform :: cases/{CASE}" in done.stdout) == (0, True)
    assert NOTICE in done.stdout.splitlines()[0] and NOTICE in done.stdout.splitlines()[-1]


def test_a_bundle_runs_with_nothing_but_python(workspace):
    done = workspace.cuconform("bundle", "--out", "b.tar.gz")
    assert (done.returncode, "glibc 2." in done.stdout) == (0, True), done.stdout
    node = workspace.folder / "a node"
    node.mkdir()
    subprocess.run(["tar", "xf", workspace.folder / "b.tar.gz", "-C", node], check=True)
    before = set(node.rglob("*"))
    piped = (layout.CASES / CASE).read_text().replace("RUN: %run", "RUN: %run --only args=extra")
    workspace.write("piped.test", piped)
    workspace.env = {"PATH": "/nowhere"}
    # -S hides every installed package.
    python = (os.environ.get("CUCONFORM_TEST_PYTHON", sys.executable), "-S")
    bin_ = node / "cuconform" / "bin"
    done = workspace.run(CASE, "piped.test", *REFERENCE, program=(*python, bin_ / "cuconform"))
    assert (done.returncode, done.record.summary.statuses) == (0, {"pass": 2}), done.stdout
    assert done.record.driver.path.startswith(str(node))
    args = ("-v", node / "cuconform" / "cases" / CASE, "-Ddriver=reference")
    done = workspace.cuconform(*args, program=(*python, bin_ / "lit"))
    assert (done.returncode, "PASS: " in done.stdout) == (0, True), done.stdout
    assert set(node.rglob("*")) == before


def test_a_driver_that_mirrors_mapped_memory_is_judged_behind_host_gates(workspace):
    # The first opens its gate while a call is blocked, and the second has a control with its own.
    blocked, apart = "sync/event-status.test", "order/non-blocking-flag.test"
    flags = ("--personality", "mirror", "--thin", "--allow-inconclusive", "--timeout-scale", "2")
    done = workspace.run(blocked, apart, *REFERENCE, *flags)
    statuses = {case.name: case.status for case in done.record.cases}
    assert (done.returncode, statuses[blocked]) == (0, "pass"), done.stdout
    assert statuses[apart] in ("pass", "inconclusive")


def test_a_mirror_that_is_late_fails_for_visibility_and_not_for_order(workspace):
    order = ["order/table.test", "entry/twins-unseen-capture.test"]
    late = "vis/host-after-wait.test"
    flags = ("--personality", "mirror", "--thin", "--timeout-scale", "2")
    done = workspace.run(
        *order, late, *REFERENCE, *flags, env={"CUCONFORM_REFERENCE_MIRROR_MS": "5"}
    )
    statuses = {case.name: case.status for case in done.record.cases}
    assert statuses == {**dict.fromkeys(order, "pass"), late: "fail"}, done.stdout
