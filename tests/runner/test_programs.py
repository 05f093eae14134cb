"""A user's own program as a case: it gets the driver, the interposer and the device under test."""

import shutil
import subprocess

import pytest

from cuconform.support import layout

REFERENCE = ("--driver", "reference")
# Says how many devices there are, and the first byte of the first one's UUID.
PROGRAM = """
#include <dlfcn.h>
#include <stdio.h>
#ifdef LINKED
int cuInit(), cuDeviceGetCount(), cuDeviceGetUuid_v2(), cuMemHostUnregister();
#define CALL(name) name
#else
#define CALL(name) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))
#endif
int main() {
  int count = 0;
  unsigned char uuid[16];
  if (CALL(cuInit)(0) || CALL(cuDeviceGetCount)(&count) || CALL(cuDeviceGetUuid_v2)(uuid, 0))
    return 1;
  CALL(cuMemHostUnregister)(uuid);
  printf("%d device, GPU-%02x%02x\\n", count, uuid[0], uuid[1]);
}
"""
CRASHES = "int cuMemHostUnregister() { return *(volatile int*)0; }"
ONE_DEVICE = "# CHECK: 1 device, {{.*}}"


def compile_c(workspace, name, source, *flags):
    path = workspace.write(f"{name}.c", source)
    subprocess.run(["cc", path, "-o", path.with_suffix(""), *map(str, flags), "-ldl"], check=True)
    return path.with_suffix("")


def program(workspace, linked=False, *flags):
    linking = ["-DLINKED", layout.reference(), *flags] if linked else []
    compile_c(workspace, "program", PROGRAM, *linking)
    workspace.case(ONE_DEVICE, run="%S/program | %check %s")


def library(workspace, name, source, *flags):
    return compile_c(workspace, name, source, "-shared", "-fPIC", "-Wl,--no-as-needed", *flags)


def faulty(fault):
    env = {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}
    return str(layout.built("faults/libcuda-faults.so")), env


@pytest.mark.parametrize("linked", [False, True])
def test_compare_sees_a_driver_that_crashes_only_the_program(workspace, linked):
    program(workspace, linked)
    for fault, code in (("", 0), ("crash:cuMemHostUnregister", 1)):
        driver, env = faulty(fault)
        args = ("compare", "reference", driver, "--cases", "a.test", "--reruns", "0")
        done = workspace.cuconform(*args, env=env)
        assert done.returncode == code, done.stdout
    assert (
        "program crashed with SIGSEGV"
        in workspace.run("a.test", "--driver", driver, env=env).stdout
    )


@pytest.mark.parametrize("visible", [{}, {"CUDA_VISIBLE_DEVICES": "3,0,2"}])
def test_a_program_sees_the_one_device_that_the_record_names(workspace, visible):
    program(workspace)
    workspace.case("# CHECK: observed gpu", run="%S/program | %check %s --observe gpu")
    workspace.case("device a u32[1] = 5\nprint a\n# CHECK: a = 5", "b.test", "%run %s|%check %s")
    env = {"CUCONFORM_REFERENCE_DEVICES": "4", **visible}
    done = workspace.run(".", *REFERENCE, "--device", "2", env=env)
    assert done.returncode == 0, done.stdout
    [seen] = done.record.cases[0].observations[0].values
    assert seen.value == f"1 device, {done.record.gpu.uuid[:8]}"


@pytest.mark.parametrize("setting", ["", "env LD_PRELOAD=%driver LD_LIBRARY_PATH=/mine"])
def test_a_program_gets_the_interposer_even_if_its_line_sets_the_loaders_variables(
    workspace, setting
):
    program(workspace, True)
    workspace.case(ONE_DEVICE, run=f"{setting} %S/program | %check %s")
    assert workspace.run("a.test", *REFERENCE).returncode == 0
    done = workspace.run("a.test", *REFERENCE, "--preload", library(workspace, "a b/bad", CRASHES))
    assert (done.returncode, "SIGSEGV" in done.stdout) == (1, True), done.stdout


def test_a_program_that_loads_another_libcuda_gives_no_verdict(workspace):
    other = workspace.folder / "other"
    other.mkdir()
    shutil.copy(layout.reference(), other)
    program(workspace, True, f"-Wl,--disable-new-dtags,-rpath,{other}")
    done = workspace.run("a.test", *REFERENCE, "--allow-inconclusive")
    assert done.returncode == 2
    assert f"loaded {other}/libcuda.so.1, which is not the driver under test" in done.stdout


@pytest.mark.parametrize(
    ("source", "linked", "status"),
    [(CRASHES, True, "fail"), ("int own;", True, "pass"), (CRASHES, False, "unsupported")],
)
def test_a_layer_that_links_to_libcuda_is_tested_or_says_why_not(workspace, source, linked, status):
    program(workspace, linked)
    real = layout.reference()
    layer = library(workspace, "layer", source, real, f"-Wl,-rpath,{real.parent}")
    done = workspace.run("a.test", "--driver", layer)
    assert done.record.cases[0].status == status, done.stdout


def test_a_driver_still_finds_its_own_parts_beside_it(workspace):
    program(workspace)
    (workspace.folder / "parts").mkdir()
    part = library(workspace, "parts/part", "int part;", "-Wl,-soname,part")
    real = layout.reference().read_bytes().replace(b"libcuda.so.1\0", b"libreal.so.1\0")
    (part.parent / "libreal.so.1").write_bytes(real)
    flags = (part, part.parent / "libreal.so.1", "-Wl,-rpath,$ORIGIN/parts")
    done = workspace.run("a.test", "--driver", library(workspace, "driver", "int own;", *flags))
    assert done.returncode == 0, done.stdout


def test_a_program_waits_for_the_lock_of_its_device(mocked):
    held = "%python -c 'import fcntl, sys; fcntl.flock(open(sys.argv[1]), 6)'"
    run = f"not {held} %S/cuconform-GPU-mock1.lock && printenv CUDA_VISIBLE_DEVICES | %check %s"
    run += " && %run %s"
    mocked.case("# CHECK: GPU-mock1", run=run)
    done = mocked.run(".", "--device", "1")
    assert (done.returncode, list(mocked.folder.glob("*mock0.lock"))) == (0, []), done.stdout
    assert (mocked.folder / "cuconform-GPU-mock1.lock").exists()


LOADS = """%python -c 'import ctypes; ctypes.CDLL("libcuda.so.1")'"""


@pytest.mark.parametrize(
    ("run", "code"),
    [
        ("%python -c 'print(\"ok\")' | %check %s", 2),
        ("echo ok | %check %s", 2),
        ("echo no | %check %s", 2),
        ("echo 'int a;' | cc -x c -c - -o %t && nm %t | sed s/.*/ok/ | %check %s", 0),
        (f"{LOADS} && echo ok | %check %s", 0),
        ("%python -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1])' %driver; echo ok|%check %s", 0),
        (f"{LOADS} && echo no | %check %s ; rm -f %t", 1),
        (f"{LOADS}; %python -c 'import os; os.abort()' ; echo ok | %check %s", 1),
        (f"{LOADS}; false ; echo ok | %check %s", 0),
    ],
)
def test_only_lines_that_load_the_driver_or_only_compile_give_a_verdict(workspace, run, code):
    done = workspace.run(workspace.case("# CHECK: ok", run=run), *REFERENCE, "--allow-inconclusive")
    assert done.returncode == code, done.stdout


def test_a_driver_that_only_an_interposer_loads_is_not_tested(workspace):
    linked = library(workspace, "shim", CRASHES, layout.reference())
    workspace.case("# CHECK: ok", run="%python -c 'print(\"ok\")' | %check %s")
    done = workspace.run("a.test", *REFERENCE, "--preload", linked, env={"LD_DEBUG": "unused0"})
    assert (done.returncode, "no driver was tested" in done.stdout) == (2, True), done.stdout


def test_compare_says_why_a_program_never_reached_the_driver(workspace):
    workspace.write("train.py", "import no_such_torch")
    workspace.case("# CHECK: ok", run="%python %S/train.py | %check %s")
    done = workspace.cuconform("compare", "reference", "reference", "--cases", "a.test")
    assert done.returncode == 2 and "No regression" not in done.stdout
    assert "ModuleNotFoundError: No module named 'no_such_torch'" in done.stdout


def test_a_driver_that_lacks_a_linked_symbol_fails(workspace):
    program(workspace, True)
    real = layout.reference().read_bytes()
    driver = workspace.folder / "libcuda.so.1"
    driver.write_bytes(real.replace(b"cuMemHostUnregister\0", b"cuMemHostUnregistex\0"))
    done = workspace.run("a.test", "--driver", driver)
    assert (done.returncode, "undefined symbol" in done.stdout) == (1, True), done.stdout


@pytest.mark.parametrize(("then", "status"), [("return 1;", "unsupported"), ("", "pass")])
def test_what_the_reference_lacks_is_no_failure_of_a_program(workspace, then, status):
    asks = f"if (CALL(cuGetExportTable)(&count, uuid)) {{ {then} }}\n  CALL(cuMemHostUnregister)"
    compile_c(workspace, "program", PROGRAM.replace("CALL(cuMemHostUnregister)", asks))
    workspace.case(ONE_DEVICE, run="%S/program | %check %s")
    done = workspace.run("a.test", *REFERENCE)
    assert (done.record.cases[0].status, "runtime API" in done.stdout) == (status, bool(then))


def test_a_program_has_the_users_environment_and_the_runner_its_own(mocked):
    names = "CUDA_CACHE_DISABLE CUDA_DEVICE_MAX_CONNECTIONS CUDA_DEVICE_MAX_COPY_CONNECTIONS"
    says = f"log([os.environ.get(name) for name in '{names}'.split()])\n# CHECK: 0"
    mocked.case(says, run=f"%run %s > %t; printenv {names} | wc -l > %t; %check %s < %t")
    done = mocked.run("a.test")
    assert (done.returncode, set(mocked.logged())) == (0, {"['1', '16', '4']"}), done.stdout
    done = mocked.run("a.test", env={"CUDA_CACHE_DISABLE": "0"})
    assert done.record.cases[0].findings[0].actual == "1"
