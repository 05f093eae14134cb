"""What is not the driver's doing is no failure of the driver, and no pass either."""

import os

import pytest

from cuconform.support import layout

GOOD = "say('ok')\n# CHECK: ok\n"
MISTAKE = f"log(1)\nevent['mistake'] = dict(message='no such job', line=4)\n{GOOD}"
REFERENCE = ("--driver", "reference")
FAULTING = "launch/sticky-fault"


@pytest.mark.parametrize("run", ["%run %s | %check %s", "env A=1 %run %s | %check %s"])
def test_a_mistake_that_the_runner_owns_up_to_gives_no_verdict(mocked, run):
    mocked.case(f"# XFAIL: *\n{MISTAKE}", run=run)
    for number in range(30):
        mocked.case(GOOD, f"good{number}.test")
    done = mocked.run(".", "--allow-inconclusive", "--out", "r.json")
    assert (done.returncode, done.record.cases[0].status) == (2, "inconclusive")
    assert "not the driver's failure: a.test, line 4: no such job" in done.stdout
    assert len(mocked.logged()) == 24  # and no retry
    assert mocked.cuconform("diff", "record.json", "record.json").returncode == 2


def test_plain_lit_takes_a_mistake_for_no_result(mocked):
    mocked.case(MISTAKE)
    done = mocked.lit(".", "-Dallow-inconclusive")
    assert (done.returncode, "UNRESOLVED" in done.stdout) == (1, True)


def test_plain_lit_is_not_green_when_no_case_ran(mocked):
    mocked.case(f"# REQUIRES: reference\n{GOOD}")
    mocked.case(f"event['unsupported'] = 'too old'\n{GOOD}", "b.test")
    done = mocked.lit(".")
    assert (done.returncode, "no case ran" in done.stdout) == (2, True)
    mocked.case(GOOD, "c.test")
    assert mocked.lit(".", "-j1", "--order=lexical").returncode == 0


@pytest.mark.parametrize(
    ("run", "words"),
    [
        ("no-such-program | %check %s", "command not found"),
        ("echo 'ok | %check %s", "cannot parse"),
        ("%check %s < %S/absent", "absent"),
        ("%run %s --only args=none | %check %s", "%run: "),
        ("echo ok | %check %s --no-such-flag", "%check: "),
        ("cc -x c %s -o %t && %t | %check %s", "cc exited with code 1"),
    ],
)
def test_a_mistake_in_a_run_line_gives_no_verdict(mocked, run, words):
    mocked.case(GOOD, run=run)
    done = mocked.run(".")
    assert (done.returncode, words in done.record.cases[0].mistake) == (2, True), done.stdout


@pytest.mark.parametrize(
    ("refused", "code", "status"),
    [("*sm_90*", 0, "unsupported"), ("*", 0, "unsupported"), ("*mine.cu*", 2, "inconclusive")],
)
def test_an_nvcc_that_fails_is_never_the_drivers_failure(mocked, refused, code, status):
    script = f'#!/bin/sh\ncase "$*" in {refused}) echo "nvcc fatal : no" >&2; exit 1;; esac\n'
    nvcc = mocked.write(".bin/nvcc", script)
    nvcc.chmod(0o755)
    mocked.case(GOOD, run="nvcc -arch=%arch %S/mine.cu -o %t && %t | %check %s")
    mocked.case(GOOD, "b.test")
    done = mocked.run(".", env={"PATH": f"{nvcc.parent}:{os.environ['PATH']}"})
    assert (done.returncode, done.record.cases[0].status) == (code, status)
    assert "nvcc fatal : no" in done.stdout


@pytest.mark.parametrize("status", ["crash", "timeout"])
def test_the_fate_of_a_second_process_is_the_verdict(mocked, status):
    mocked.case(f"event['error'] = dict(message='it died', verdict='{status}')\n{GOOD}")
    [case] = mocked.run(".").record.cases
    assert (case.verdicts, case.findings[0].cause) == (status[0] * 24, "it died")
    assert case.findings[0].not_run == 21


@pytest.mark.parametrize(
    ("profile", "flags", "status"),
    [
        ("", [], "pass"),
        ("", ["--no-gpu-faults"], "unsupported"),
        ("mps", [], "unsupported"),
        ("mps", ["--gpu-faults"], "pass"),
    ],
)
def test_a_deliberate_fault_is_left_out_under_mps_or_on_request(workspace, profile, flags, status):
    env = {"CUCONFORM_REFERENCE_PROFILE": profile} if profile else {}
    cases = (FAULTING, "sync/callback-after-fault", "--quick")
    done = workspace.run(*cases, *REFERENCE, *flags, env=env)
    assert [case.status for case in done.record.cases] == [status] * 2, done.stdout
    assert (done.record.gpu.mps, done.record.gpu.compute_mode) == (bool(profile), "default")


def test_a_mig_slice_is_named_and_chosen_by_its_own_uuid(workspace):
    env = {"CUCONFORM_REFERENCE_PROFILE": "mig", "CUCONFORM_REFERENCE_DEVICES": "2"}
    args = ("params/none", "--quick", *REFERENCE, "--device")
    gpu = workspace.run(*args, "1", env=env).record.gpu
    assert gpu.mig and gpu.uuid.startswith("MIG-")
    chosen = workspace.run(*args, gpu.uuid, env=env).record
    assert chosen.gpu.uuid == chosen.settings.environment["CUDA_VISIBLE_DEVICES"] == gpu.uuid
    # A scheduler's choice of devices is never widened.
    assert workspace.run(*args, gpu.uuid, env={**env, "CUDA_VISIBLE_DEVICES": "0"}).returncode == 2


@pytest.mark.parametrize(
    ("run", "code"),
    [
        ("%python %S/absent.py | %check %s", 2),
        ("timeout 5 absent-program | %check %s", 2),
        ("bash -c absent-program | %check %s", 2),
    ],
)
def test_whose_failure_a_run_line_is(mocked, run, code):
    done = mocked.run(mocked.case("# CHECK: ok", run=run))
    assert done.returncode == code, done.stdout


def test_the_compute_mode_is_recorded(workspace):
    env = {"CUCONFORM_REFERENCE_PROFILE": "exclusive-process"}
    env["CUCONFORM_REFERENCE_HOST"] = str(workspace.folder)
    done = workspace.run("params/none", "--quick", *REFERENCE, env=env)
    assert done.record.gpu.compute_mode == "exclusive-process"


def test_a_symbol_that_nobody_has_is_not_another_address(workspace):
    case = "resolve cuInit at own and as cuNoSuch\n# CHECK: cuInit: two addresses"
    done = workspace.run(workspace.case(case), *REFERENCE, "--thin")
    assert (done.returncode, "a symbol 'cuNoSuch'" in done.stdout) == (2, True)


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ("entry/twins-priority", "not-supported:cuStreamGetPriority*"),
        ("params/info-far", "hides-errors:cuFuncGetParamInfo"),
    ],
)
def test_what_no_document_promises_is_only_observed(workspace, case, fault):
    before = workspace.run(case, *REFERENCE).record.cases[0]
    env = {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}
    done = workspace.run(case, "--driver", layout.built("faults/libcuda-faults.so"), env=env)
    assert done.returncode == 0, done.stdout
    assert done.record.cases[0].observations != before.observations


def test_a_batch_that_the_caller_must_not_make_binds_no_driver(workspace):
    run = workspace.run("entry/twins-batches-null-3d", "entry/twins-batches-legacy", *REFERENCE)
    assert {rule.level for rule in run.record.rules.values()} == {"undoc"}
    assert [[each.name for each in c.observations] for c in run.record.cases] == [["result"]] * 2
