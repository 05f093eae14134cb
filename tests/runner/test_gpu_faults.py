"""Nothing makes a real GPU fault unless it is given --gpu-faults."""

import pytest

from cuconform.support import layout

GOOD = "say('ok')\n# CHECK: ok"
FAULTING = f"log('fault')\n{GOOD}"


@pytest.fixture
def gpu(mocked):
    mocked.case(GOOD)
    mocked.case(f"# REQUIRES: gpu-faults\n{FAULTING}", "b.test")
    mocked.case(f"# UNSUPPORTED: !gpu-faults\n{FAULTING}", "c.test")
    mocked.case(f"# REQUIRES: gpu-faults, sm-999\n{FAULTING}", "d.test")
    return mocked


@pytest.mark.parametrize("env", [{}, {"MOCK_MPS": "1"}])
def test_the_record_marks_what_only_the_flag_would_run(gpu, env):
    done = gpu.run(".", env=env)
    assert (done.returncode, gpu.logged()) == (0, []), done.stdout
    assert [case.needs_gpu_faults for case in done.record.cases] == [False, True, True, False]
    done = gpu.run(".", "--gpu-faults", env=env)
    assert [case.status for case in done.record.cases] == [*["pass"] * 3, "unsupported"]
    assert not any(case.needs_gpu_faults for case in done.record.cases)


@pytest.mark.parametrize(
    "command", ["run b.test", "export b.test --out b.cpp", "compare system system --cases b.test"]
)
def test_naming_a_faulting_case_is_no_permission(gpu, command):
    done = gpu.cuconform(*command.split())
    assert (done.returncode, gpu.logged()) == (2, []), done.stdout
    assert "--gpu-faults" in done.stdout


@pytest.mark.parametrize(
    ("parameters", "code", "faults"),
    [([], 0, False), (["-Dgpu-faults=no"], 2, False), (["-Dgpu-faults=1"], 0, True)],
)
def test_plain_lit_needs_a_clear_yes(gpu, parameters, code, faults):
    done = gpu.lit(".", *parameters)
    assert (done.returncode, bool(gpu.logged())) == (code, faults), done.stdout


@pytest.mark.parametrize(("flags", "code"), [([], 2), (["--gpu-faults"], 0)])
def test_mutate_needs_the_flag_on_any_other_device_than_the_reference(workspace, flags, code):
    other = workspace.folder / "libcuda.so.1"
    reference = layout.reference().read_bytes()
    other.write_bytes(reference.replace(b"cuconform reference", b"some other hardware"))
    args = ("params/none", "--driver", other, "--fault", "does-nothing:cuLaunchKernel", *flags)
    done = workspace.cuconform("mutate", *args)
    assert (done.returncode, "--gpu-faults" in done.stdout) == (code, bool(code)), done.stdout
