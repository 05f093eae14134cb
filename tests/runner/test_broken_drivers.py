"""The real runner against drivers that crash, hang, lie and lack things."""

import re
import signal
import time
from pathlib import Path

import pytest

from cuconform import record
from cuconform.console import display
from cuconform.options import RunOptions
from cuconform.suite import exit_code, run_suite
from cuconform.support import layout
from cuconform.support.errors import CannotJudge
from records import verdict_of

PADDING, NONE, ORDER = "params/struct-padding.test", "params/none.test", "order/eight-streams.test"
SIMPLEST = {"lookup": ["dlsym"], "stream": ["null"], "args": ["params"], "launch": ["kernel"]}
MANUAL = (layout.ROOT / "docs" / "own-libcuda.md").read_text()
FEWEST = re.search(r"give results:\s+```(.*?)```", MANUAL, re.DOTALL)[1].split()


def settings(fault):
    return {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}


def wrapper():
    return str(layout.built("faults/libcuda-faults.so"))


def run(fault, *cases, **options):
    paths = [layout.CASES / name for name in cases]
    return run_suite(
        RunOptions(paths=paths, driver=wrapper(), environment=settings(fault), **options)
    )


def words(result):
    return verdict_of(result)


def assert_costs_only(result, status, affected):
    for case in result.cases:
        for axes, found in case.each_variant():
            assert found == (status if affected(axes) else "pass"), (case.name, axes)
    assert (exit_code(result), result.incomplete, result.gave_up) == (1, "", "")


def runners_of(folder):
    """The live runners whose environment names this folder."""
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            line, environment = entry.read_bytes(), entry.with_name("environ").read_bytes()
        except OSError:
            continue
        if b"cuconform-runner" in line and bytes(folder) in environment:
            found.append(entry.parent.name)
    return found


@pytest.mark.parametrize(
    ("kind", "status", "how"),
    [
        ("crash", "crash", "crashed with SIGSEGV"),
        ("abort", "crash", "crashed with SIGABRT"),
        ("exit", "crash", "exited with code 0"),
        ("poison", "fail", "spoilt the context"),
        ("not-supported", "fail", "returned NOT_SUPPORTED"),
        ("missing", "fail", ""),
    ],
)
def test_one_bad_function_costs_only_the_variants_that_need_it(kind, status, how):
    result = run(f"{kind}:cuLaunchKernelEx*", PADDING)
    assert_costs_only(result, status, lambda axes: axes["launch"] == "ex")
    causes = [finding.cause for finding in result.cases[0].findings]
    assert any("cuLaunchKernelEx" in cause and how in cause for cause in causes), causes


@pytest.mark.parametrize("function", ["cuInit", "cuLaunchKernel"])
def test_a_crash_has_a_backtrace_through_the_driver(function):
    _, _, frames = words(run(f"abort:{function}", NONE, only=SIMPLEST)).partition("backtrace:\n")
    assert "libcuda-faults.so(" in frames


def test_a_crash_in_lookups_spares_the_drivers_identity_and_the_dlsym_variants():
    result = run("crash:cuGetProcAddress*", PADDING)
    assert_costs_only(result, "crash", lambda axes: axes["lookup"] == "getproc")
    assert (result.driver.api_version, result.driver.reference) == (13000, True)


def test_a_crash_in_an_optional_query_is_reported_and_costs_nothing():
    result = run("crash:cuDeviceGetUuid*", PADDING, only=SIMPLEST)
    heading = [line.text for line in display.heading(result.driver, result.gpu)]
    assert "warning cuDeviceGetUuid_v2 crashed with SIGSEGV at start-up" in heading
    assert result.cases[0].status == "pass"


def test_poison_in_half_the_variants_costs_few_restarts():
    result = run("poison:cuLaunchKernel_ptsz", PADDING, NONE, ORDER, only={"lookup": ["dlsym"]})
    findings = [finding for case in result.cases for finding in case.findings]
    assert sum(finding.count - finding.not_run for finding in findings) <= 12
    assert "spoilt the context in cuLaunchKernel_ptsz" in words(result)
    for case in result.cases:
        assert all(s == "pass" for axes, s in case.each_variant() if "ptsz" not in axes["stream"])


@pytest.mark.parametrize("fault", ["print:*", "hang-at-exit:cuInit"])
def test_noise_and_a_hang_at_exit_cost_nothing(workspace, fault):
    env = {**settings(fault), "TMPDIR": str(workspace.folder)}
    done = workspace.run(PADDING, "--driver", wrapper(), env=env)
    assert (done.returncode, "[driver]" in done.stdout) == (0, False)
    assert not runners_of(workspace.folder)


def test_a_hang_is_named_and_spares_the_rest():
    only = {**SIMPLEST, "launch": ["kernel", "graph", "ex"]}
    result = run("hang:cuGraphLaunch", PADDING, only=only, timeout_scale=0.2)
    assert_costs_only(result, "timeout", lambda axes: axes["launch"] == "graph")
    assert "hung in cuGraphLaunch" in words(result)


@pytest.mark.parametrize("fault", ["crash:*", "exit:cuInit", "abort:cuDevicePrimaryCtxRetain"])
def test_a_driver_that_cannot_start_ends_the_run_with_a_whole_record(fault):
    result = run(fault, PADDING, NONE)
    assert (result.summary.statuses, exit_code(result)) == ({"crash": 2}, 1)
    assert "Gave up, as nothing gets through this driver" in words(result)


def test_launches_that_do_nothing_pass_no_case_that_needs_a_kernel():
    cases = (PADDING, ORDER, "params/both-methods.test", "vis/pipeline.test")
    result = run("no-effect:cuLaunch*Kernel*,cuGraphLaunch*", *cases, quick=True)
    assert [set(case.verdicts) - {"."} for case in result.cases] == [{"f"}] * len(cases)


def test_a_partial_driver_gets_a_line_for_each_thing_that_it_lacks():
    result = run("partial", PADDING, ORDER, "params/vectors.test", "graph/snapshot.test")
    causes = words(result).partition("Failures by cause\n")[2].partition("\nFailures")[0]
    assert len(causes.splitlines()) <= 4, causes
    assert "lacks the per-thread symbols cuLaunchKernel_ptsz" in causes
    assert "cuGraphCreate" in causes
    assert "cuLaunchKernel returned NOT_SUPPORTED when args=extra" in causes
    assert "p" in result.cases[-1].verdicts


def test_order_is_still_judged_where_mapped_memory_is_not_live():
    only = {"lookup": ["dlsym"], "stream": ["null"], "args": ["params"]}
    [case] = run("mapped-memory-not-live", "order/default-stream.test", only=only).cases
    assert "p" in case.verdicts and not case.failed
    assert "mapped memory is not live" in case.observations[0].values[0].value


def test_the_documented_entry_points_are_enough():
    assert exit_code(run("only:" + ",".join(FEWEST), PADDING, only=SIMPLEST)) == 0


def test_each_documented_entry_point_is_needed():
    for needed in FEWEST:
        fault = "only:" + ",".join(name for name in FEWEST if name != needed)
        try:
            said = words(run(fault, PADDING, only=SIMPLEST))
        except CannotJudge as error:
            said = str(error)
        assert needed in said


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_stuck_driver_and_diff_refuses_the_record(workspace, number):
    env = {**settings("hang:cuLaunchKernel"), "TMPDIR": str(workspace.folder)}
    args = ("run", ORDER, "--driver", wrapper(), "--out", "r.json", "--timeout-scale", "100")
    with workspace.start(*args, env=env) as process:
        assert "driver" in process.stdout.readline()
        while not any(b"cuLaunchKernel" in f.read_bytes() for f in status_files(workspace.folder)):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        assert process.wait(60) == 2
    assert record.read(workspace.folder / "r.json").incomplete == "interrupted"
    assert not runners_of(workspace.folder)
    assert workspace.cuconform("diff", "r.json", "r.json").returncode == 2


def status_files(folder):
    lines = (Path("/proc", pid, "cmdline").read_text().split("\0") for pid in runners_of(folder))
    return [Path(words[words.index("--status") + 1]) for words in lines]


def test_missing_symbols_come_first_even_if_no_case_calls_them(workspace):
    flags = ("--driver", wrapper(), layout.CASES / NONE, "--thin")
    done = workspace.run(*flags, env=settings("missing:cuMemcpy3DPeer*"))
    assert "\nlacks   cuMemcpy3DPeer, cuMemcpy3DPeerAsync, cuMemcpy3DPeer_ptds" in done.stdout
    done = workspace.run(*flags, "-v", env=settings("missing:cuTexRef*"))
    assert "more symbols, which -v lists" in done.stdout
    assert "\nlacks   cuTexRefGetFlags\n" in done.stdout and done.returncode == 0
