"""The unit tests in each build, and the suite under the sanitizers."""

import platform
import shutil
import subprocess
import sys

import pytest

from project import BUILD, UNITY, build, run_unit_tests

# For each, a function that only instrumented code calls.
SANITIZERS = {"address,undefined": b"__asan_report_load", "thread": b"__tsan_func_entry"}
# TSan does not model fences, which can only add reports. GCC warns of that.
# Cases pass values that an enumeration lacks, as C allows.
FLAGS = "-g1 -Wno-tsan -fno-sanitize=enum"


def fixed_addresses():
    """GCC's sanitizers fail at random on kernels that randomise more address bits."""
    command = ["setarch", platform.machine(), "-R"]
    allowed = shutil.which("setarch") and not subprocess.run([*command, "true"]).returncode
    return command if allowed else []


@pytest.mark.full
@pytest.mark.parametrize("sanitizer", SANITIZERS)
def test_the_sanitizer_finds_nothing(sanitizer, workspace):
    options = (f"-Db_sanitize={sanitizer}", "-Db_lundef=false", f"-Dcpp_args={FLAGS}")
    folder = build(sanitizer.partition(",")[0], *UNITY, *options)
    for binary in ("cuconform-runner", "reference/libcuda.so.1"):
        assert SANITIZERS[sanitizer] in (folder / "harness" / binary).read_bytes()

    # A report goes to a file, so that one is seen even where a case expects a crash.
    settings = f"halt_on_error=1:log_path='{workspace.folder}/report'"
    env = dict.fromkeys(("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"), settings)
    env["CUCONFORM_BUILD"] = str(folder)
    wrapper = fixed_addresses()

    def run(*selection):
        flags = ("--driver", "reference", "--timeout-scale", "4", "--allow-inconclusive")
        program = (*wrapper, sys.executable, "-m", "cuconform")
        return workspace.run(*selection, *flags, program=program, env=env, timeout=None)

    try:
        run_unit_tests(folder, "--wrapper", " ".join(wrapper or ["env"]), env=env)
        done = last = run()
        failed = [case.name for case in done.record.cases if case.failed]
        # ASan holds freed memory back, which looks like a leak.
        if failed and all(name.startswith("cost/leaks-") for name in failed):
            env["ASAN_OPTIONS"] += ":quarantine_size_mb=0:thread_local_quarantine_size_kb=0"
            last = run(*failed)
    finally:
        reports = [path.read_text(errors="replace") for path in workspace.folder.glob("report.*")]
        assert not reports, reports[0]
    assert last.returncode == 0, last.stdout
    assert done.record.driver.path.startswith(str(folder))
    assert done.record.summary.statuses["pass"] > done.record.summary.cases / 2


def test_the_unit_tests_pass():
    run_unit_tests(BUILD)


@pytest.mark.full
def test_each_file_compiles_by_itself():
    assert (build("separate", "-Dunity=off") / "harness" / "cuconform-runner").is_file()
