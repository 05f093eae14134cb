"""`compare A B -- COMMAND` judges a program with no case and no check lines."""

import sys

import pytest
from test_watch import compiled, python

from cuconform import record
from cuconform.support import layout
from cuconform.watching.output import Baseline

SAMPLES = "the king\nof all that is here", "the lord\nnot so", "speak\nwhich one of you was it"
NOISE = """
import random, tempfile, time
print("pid", os.getpid(), "at", time.time(), "in", tempfile.mktemp(), file=sys.stderr)
print("step_ms", random.random())
"""


def compare(workspace, command, *flags, fault="", **env):
    """The suite's one case calls none of what the faults spoil."""
    workspace.case("cuDeviceGetCount(&count)\nwhether count > 0\n# CHECK: count > 0: yes")
    env.update(CUCONFORM_FAULT=fault, CUCONFORM_FAULT_DRIVER=str(layout.reference()))
    drivers = "reference", layout.built("faults/libcuda-faults.so")
    only = "--cases", "a.test", "--thin", "--reruns", "1"
    return workspace.cuconform("compare", *drivers, *only, *flags, "--", *command, env=env)


def test_logs_and_timings_need_no_filter(workspace):
    done = compare(workspace, python(NOISE + "store(7); print('word', load())"))
    assert done.returncode == 0, done.stdout
    for words in ("vary by themselves: 2 of 3", "seconds in all", "MiB of host memory", "step_ms"):
        assert words in done.stdout
    assert "which no case here checks: " in done.stdout


def test_a_wrong_result_that_is_not_printed_is_still_told(workspace):
    program = python("store(7); load(); print('done')")
    done = compare(workspace, program, fault="does-nothing:cuLaunchKernel")
    assert done.returncode == 0, done.stdout
    assert "unseen in its output: cuMemcpyDtoH_v2 of 4 bytes gave data" in done.stdout


def test_falling_back_to_the_cpu_is_a_regression(workspace):
    program = python("cuda.cuCtxSetLimit(0, c_size_t(64)) or store(7); print(7)")
    done = compare(workspace, program, fault="not-supported:cuCtxSetLimit")
    assert done.returncode == 1 and "no longer gives the GPU any work" in done.stdout, done.stdout
    assert "first call whose answer differs: cuCtxSetLimit" in done.stdout


def test_a_wrong_result_of_a_child_is_a_regression_in_the_records_too(workspace):
    child = python(NOISE + "store(7); print('word', load(), os.environ['MY_TOKEN'])")
    command = ["sh", "-c", '"$@"; true', "sh", *child]
    flags = "--out", "records", "--report", "report.html"
    done = compare(
        workspace, command, *flags, fault="does-nothing:cuLaunchKernel", MY_TOKEN="hunter22"
    )
    assert done.returncode == 1, done.stdout
    assert "expected 'word 7 (withheld)', got 'word " in done.stdout
    assert "first call whose answer differs: cuMemcpyDtoH_v2 of 4 bytes gave data" in done.stdout
    old, new = sorted((workspace.folder / "records").iterdir())
    assert record.read(new).cases[-1].status == "fail" and "hunter22" not in new.read_text()
    assert workspace.cuconform("diff", old, new).returncode == 1
    assert "cuMemcpyDtoH_v2 of 4 bytes" in (workspace.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "return 801;",
            "differs: cuCtxSetLimit(limit=CU_LIMIT_STACK_SIZE, value=64) gave NOT_SUPP",
        ),
        ("return *(volatile int*)0;", "crashed with SIGSEGV in cuCtxSetLimit"),
        ("for (;;) pause();", "had not ended after 2 s in cuCtxSetLimit"),
    ],
)
def test_the_verdict_names_the_call(workspace, body, words):
    source = f"#include <unistd.h>\nint cuCtxSetLimit(void) {{ {body} }}"
    linked = "-Wl,--no-as-needed", workspace.folder / "rest.so", "-Wl,-rpath,$ORIGIN"
    named = layout.reference().read_bytes().replace(b"libcuda.so.1\0", b"rest.so\0\0\0\0\0\0")
    linked[1].write_bytes(named)
    broken = compiled(workspace, "broken.so", source, "-shared", "-fPIC", *linked)
    workspace.case("cuDeviceGetCount(&count)\nwhether count > 0\n# CHECK: count > 0: yes")
    flags = "--cases", "a.test", "--thin", "--reruns", "0", "--time-limit", "2"
    program = python("check(cuda.cuCtxSetLimit(0, c_size_t(64)))")
    done = workspace.cuconform("compare", "reference", broken, *flags, "--", *program)
    assert done.returncode == 1 and words in done.stdout, done.stdout


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (python("sys.exit('no data')"), "fails on the first driver too"),
        (["echo", "hello"], "never used the driver"),
        (
            [sys.executable, "-Sc", "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(1)"],
            "never used the driver",
        ),
        (
            [sys.executable, "-Sc", f"import ctypes; ctypes.CDLL({str(layout.reference())!r})"],
            "without the watcher",
        ),
    ],
)
def test_a_program_that_tests_nothing_gives_no_verdict(workspace, command, words):
    done = compare(workspace, command)
    assert done.returncode == 2 and words in done.stdout, done.stdout


@pytest.mark.parametrize(
    ("flags", "seen"), [((), "3,2,1"), (("--device", "1", "--peer", "0"), "2,3")]
)
def test_the_program_gets_the_gpus_that_the_run_was_given(workspace, flags, seen):
    program = python("open('seen', 'w').write(os.environ['CUDA_VISIBLE_DEVICES'])")
    compare(
        workspace, program, *flags, CUDA_VISIBLE_DEVICES="3,2,1", CUCONFORM_REFERENCE_DEVICES="4"
    )
    assert (workspace.folder / "seen").read_text() == seen


@pytest.mark.parametrize(
    ("first", "second", "new", "line"),
    [
        ("a 1\nb 2", "a 1\nb 2", "a 1\nb 3", 2),
        ("a 1\nb 2", "a 1\nb 2", "a 1", 2),
        ("a 1\nb 2", "a 1\nb 2", "b 2\na 1", 1),
        ("a 1\nb 2", "b 2\na 1", "a 1\nb 2\nb 2", 3),
        ("ok", "ok", "wrong", 1),
        ("x -1", "x -1", "x 1", 1),
        ("sum 9fe1", "sum 9fe1", "sum 9fe2", 1),
        ("loss 0.5 in 3.1 s", "loss 0.5 in 3.2 s", "loss 0.6 in 3.1 s", 1),
        ("loss 0.501", "loss 0.502", "loss nan", 1),
        ("loss 0.501", "loss 0.502", "loss 57.0", 1),
        ("42\n0.51", "42\n0.73", "43\n0.6", 1),
        ("[10:01:02] sum 5", "[10:01:09] sum 5", "[10:01:05] sum 6", 1),
        ("in /tmp/abc: 5", "in /tmp/x1z: 5", "in /tmp/qrs: 6", 1),
        (
            "rank 0 has 5\nrank 1 has 6",
            "rank 1 has 6\nrank 0 has 5",
            "rank 1 has 7\nrank 0 has 5",
            1,
        ),
        ("wrote 5 bytes", "wrote 5 bytes", "wrote 6 bytes", 1),
        ("loss 0.5 tokens/s 31", "loss 0.5 tokens/s 38", "loss 0.6 tokens/s 33", 1),
        ("loss 0.5 ms 3.1", "loss 0.5 ms 3.8", "loss 0.6 ms 3.3", 1),
        ("speed 3.1415 m/s", "speed 3.1415 m/s", "speed 3.2415 m/s", 1),
        ("dt 0.012345", "dt 0.012345", "dt 0.012346", 1),
        ("dt 0.1", "dt 0.1", "dt nan", 1),
        ("loss 1.1", "loss 1.3", "loss 2.5e30", 1),
        ("loss 0.5 ms 3.1", "loss 0.5 ms 3.8", "loss 0.5 ms 90.3", 0),
        ("used 620.25 MiB", "used 620.25 MiB", "used 700.25 MiB", 0),
        ("5 MiB 8 MiB", "5 MiB 8 MiB", "6 MiB 9 MiB", 0),
        ("id 123456", "id 654321", "id 123e45", 0),
        ("loss 0.501", "loss 0.502", "loss 0.499", 0),
        ("n 0 = 0.03\nn 1 = 0.00", "n 0 = 0.02\nn 1 = 0.00", "n 0 = 0.91\nn 1 = 0.01", 0),
        ("n 0 = 1.001\nn 1 = 2.001", "n 0 = 1.002\nn 1 = 2.001", "n 0 = 1.0\nn 1 = 2.002", 0),
        ("n 0 = 1.001\nn 1 = 2.001", "n 0 = 1.002\nn 1 = 2.001", "n 0 = 1.0\nn 1 = 2.101", 2),
        ("id 9c19 ok", "id 4cbe ok", "id beea ok", 0),
        ("sum 5", "sum 5", "sum None", 1),
        ("took 0.1", "took 0.1", "took 0.2", 0),
        ("3ms, 5 MiB, 7 it/s", "3ms, 5 MiB, 7 it/s", "4ms, 6 MiB, 9 it/s", 0),
        ("outside_MiB 620", "outside_MiB 620", "outside_MiB 700", 0),
        ("in /tmp/abc: 5", "in /tmp/xyz: 5", "in /tmp/q2s: 5", 0),
        ("at 0x7f12ab", "at 0x7fcd00", "at 0x7e0000", 0),
        ("t 11\nt 12\nt 11", "t 11\nt 11\nt 13", "t 12\nt 12\nt 12", 0),
        (
            "rank 0 has 5\nrank 1 has 6",
            "rank 1 has 6\nrank 0 has 5",
            "rank 1 has 6\nrank 0 has 5",
            0,
        ),
        ("10%\r100%\ndone", "20%\r50%\r100%\ndone", "100%\ndone", 0),
        ("the cat sat", "a dog", "no bird flew by", 0),
        ("cold cache\nok", "ok", "cold cache\nok", 0),
        ("driver 580.178.04", "driver 580.178.04", "driver 595.45.04", 0),
    ],
)
def test_which_line_differs(first, second, new, line):
    found = Baseline([first, second]).differences(new, {("580.178.04", "595.45.04")})
    assert [each.line for each in found[:1]] == [line] * bool(line)


def test_sampled_text_that_fits_a_template_by_chance_is_no_difference():
    first, second, new = (f"loaded\n{text}\ndone" for text in SAMPLES)
    assert not Baseline([first, second]).differences(new, set())
