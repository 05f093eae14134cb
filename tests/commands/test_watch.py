"""`watch` runs a program unchanged, and its profile says what the program asked of the driver."""

import json
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cuconform.profiles import model
from cuconform.support import layout

SUPPORT = Path(__file__).resolve().parents[1] / "support"


def python(text):
    start = f"import sys; sys.path[:0] = [{str(SUPPORT)!r}]\nfrom watched import *\n"
    return [sys.executable, "-S", "-c", start + text]


def watch(workspace, command, driver="reference", **options):
    done = workspace.cuconform("watch", "--driver", driver, "--", *command, **options)
    path = workspace.folder / "profile.json"
    done.profile = model.read(str(path)) if path.exists() else None
    return done


def compiled(workspace, name, source, *flags):
    out = workspace.folder / name
    subprocess.run(["cc", workspace.write("source.c", source), *flags, "-o", out], check=True)
    return out


def test_the_profile_has_kinds_sizes_errors_and_memory_but_no_secret(workspace):
    program = """
store(7, 3000)
pinned, stream = made(cuda.cuMemAllocHost_v2, c_size_t(5000)), made(cuda.cuStreamCreate, 1)
large = made(cuda.cuMemAllocManaged, c_size_t(4096), 1)
for source, size in [(pinned, 3), (pinned, 4), (pinned, 1025), (b"secret data", 4)]:
    check(cuda.cuMemcpyHtoDAsync_v2(large, source, c_size_t(size), stream))
check(cuda.cuStreamSynchronize(stream) or cuda.cuMemFreeHost(pinned))
made(cuda.cuMemAllocHost_v2, c_size_t(100))
print(load(), cuda.cuCtxSetLimit(0, c_size_t(2048)), cuda.cuMemFree_v2(c_void_p(8)))
sys.exit(3)
"""
    done = watch(workspace, [*python(program), "--token", "secret"], env={"KEY": "secret"})
    assert done.returncode == 3 and done.stdout.startswith("7 0 1\n")
    functions = done.profile.functions
    assert functions["cuLaunchKernel"].kinds == {"stream=0": 3000}
    assert functions["cuMemcpyHtoDAsync_v2"].kinds == {
        "bytes=4 from=pinned stream=created to=managed": 2,
        "bytes=2048 from=pinned stream=created to=managed": 1,
        "bytes=4 from=pageable stream=created to=managed": 1,
    }
    assert functions["cuCtxSetLimit"].kinds == {"CU_LIMIT_STACK_SIZE": 1}
    assert functions["cuStreamCreate"].kinds == {"flags=0x1": 1}
    assert functions["cuMemFree_v2"].errors == {"INVALID_VALUE": 1}
    assert 0 < functions["cuLaunchKernel"].seconds < done.profile.seconds
    assert done.profile.peak_bytes.items() >= {"device": 4, "managed": 4096, "pinned": 5000}.items()
    assert "secret" not in (workspace.folder / "profile.json").read_text()
    assert "PTX reached the driver's compiler" in done.stdout


def test_threads_forks_and_programs_that_replace_it_are_all_counted(workspace):
    program = f"""
import threading
ask = lambda times: [cuda.cuDriverGetVersion(byref(c_uint())) for _ in range(times)]
threads = [threading.Thread(target=ask, args=[5000]) for _ in range(4)]
[each.start() for each in threads], [each.join() for each in threads]
if not os.fork():
    ask(10), os._exit(0)
os.wait()
os.execv(sys.executable, {python("cuda.cuDriverGetVersion(byref(c_uint()))")!r})
"""
    profile = watch(workspace, python(program)).profile
    assert (profile.calls_of("cuDriverGetVersion"), profile.processes) == (20011, 3)


def test_a_killed_program_leaves_its_profile_and_the_call_that_it_was_in(workspace):
    program = """
from ctypes import CFUNCTYPE
store(1, 5)
kill = CFUNCTYPE(None, c_void_p)(lambda _: os.kill(os.getpid(), 9))
cuda.cuLaunchHostFunc(None, kill, None), cuda.cuCtxSynchronize()
"""
    done = watch(workspace, python(program), env={"CUCONFORM_PERSONALITY": "lazy"})
    assert done.returncode == 128 + signal.SIGKILL
    assert (done.profile.calls_of("cuLaunchKernel"), done.profile.ended) == (
        5,
        "crashed with SIGKILL",
    )
    assert done.profile.unfinished == ["cuCtxSynchronize"]


def test_a_profile_is_left_even_if_watch_is_killed_too(workspace):
    command = ["watch", "--driver", "reference", "--", *python("store(1); sys.stdin.read()")]
    path = workspace.folder / "profile.json"
    options = {"stdin": subprocess.PIPE, "env": {"TMPDIR": str(workspace.folder)}}
    with workspace.start(*command, **options, start_new_session=True) as process:
        while process.poll() is None and not (path.exists() and "cuLaunch" in path.read_text()):
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    assert model.read(str(path)).ended == ""


def test_a_linked_program_reaches_every_symbol_and_those_we_lack_are_named(workspace):
    driver = """
        int cuInit(int flags) { return flags; }
        int cuMemAlloc(void) { return 20; }
        int cuFromTheFuture(void) { return 300; }
        int cuGetProcAddress_v2(char* name, void** found) { return *found = cuFromTheFuture, 0; }
    """
    program = """
        #include <stdio.h>
        int cuInit(int), cuMemAlloc(), cuFromTheFuture(), cuGetProcAddress_v2(), (*found)();
        int main() {
          cuGetProcAddress_v2("cuFromTheFuture", &found, 99000, 0L, 0L);
          printf("%d\\n", cuInit(1) + cuMemAlloc() + cuFromTheFuture() + found());
        }
    """
    library = compiled(workspace, "x.so", driver, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1")
    done = watch(
        workspace, [compiled(workspace, "linked", program, library, "-Wl,-z,now")], library
    )
    assert done.stdout.startswith("621\n")
    assert (done.profile.unseen, done.profile.calls_of("cuInit")) == (["cuFromTheFuture"], 1)


def test_what_a_lookup_finds_is_watched(workspace):
    program = "import ctypes; ctypes.CFUNCTYPE(c_uint)(look_up(b'cuCtxSynchronize'))()"
    done = watch(workspace, python(program))
    assert (done.profile.calls_of("cuCtxSynchronize"), done.profile.unseen) == (1, [])
    assert "no miscompile of the driver's concerns" in done.stdout


def test_a_fatbin_reaches_the_compiler_unless_it_has_a_cubin_for_the_gpu(workspace):
    driver = """
        int cuModuleLoad(void) { return 0; }
        int cuModuleLoadData(void) { return 0; }
        int cuDeviceGetAttribute(int* value, int which) { return *value = which == 75 ? 8 : 6, 0; }
    """
    library = compiled(workspace, "x.so", driver, "-shared", "-fPIC")

    def fatbin(cubin):
        entries = b"".join(struct.pack("<HHIQ12xI40x", k, 0, 64, 8, cubin) for k in (1, 2))
        return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries

    for cubin in (80, 86, 89, 90, 75):
        (workspace.folder / f"{cubin}.fatbin").write_bytes(fatbin(cubin))
    program = """
import ctypes, glob
cuda = ctypes.CDLL("libcuda.so")
for name in glob.glob(b"*.fatbin"):
    cuda.cuModuleLoad(None, name), cuda.cuModuleLoadData(None, open(name, "rb").read())
"""
    functions = watch(workspace, [sys.executable, "-Sc", program], library).profile.functions
    assert [each.kinds for each in functions.values()] == [{"code=binary": 2, "code=ptx": 3}] * 2


def test_a_process_that_goes_round_the_watcher_is_a_gap(workspace):
    other = f"import ctypes; ctypes.CDLL({str(layout.reference())!r})"
    done = watch(workspace, python(f"os.spawnl(0, sys.executable, 'python', '-Sc', {other!r})"))
    assert done.profile.gaps and f"loaded {layout.reference()} without the watcher" in done.stdout


def test_signals_reach_the_program_as_they_would_without_watch(workspace):
    program = """
import signal
print(signal.getsignal(signal.SIGHUP) == signal.SIG_IGN, flush=True)
os.kill(os.getppid(), signal.SIGTERM), signal.pause()
"""
    ignore = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    done = watch(workspace, python(program), **ignore)
    assert (done.returncode, done.stdout[:4]) == (128 + signal.SIGTERM, "True")


def test_a_driver_that_leads_back_to_the_watcher_is_told_so(workspace):
    done = watch(workspace, python(""), layout.built("faults/libcuda-faults.so"))
    assert done.returncode == 1 and "leads back to the watcher" in done.stdout


def test_it_refuses_what_gives_no_profile_and_loses_no_file(workspace, says):
    says("watch --driver reference", 2, "after --")
    says("watch --driver reference -- no-such-program", 2, "cannot run no-such-program")
    says("watch --driver reference -- true --out", 2, "never called the driver")
    assert not (workspace.folder / "profile.json").exists()
    workspace.write("mine.json", json.dumps({"format": 1}))
    says("watch --driver reference --out mine.json -- touch ran", 2, "is not a profile")
    assert not (workspace.folder / "ran").exists()


@pytest.mark.full
def test_memory_stays_flat_over_a_million_calls(workspace):
    program = """
import resource
def peak(rounds):
    for _ in range(rounds):
        check(cuda.cuCtxSetCurrent(context) or cuda.cuStreamQuery(None))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(-peak(1000) + peak(500_000))
"""
    assert int(watch(workspace, python(program)).stdout.split()[0]) < 512


def test_questions_that_are_waved_through_are_all_counted_and_answered(workspace):
    asks = "sum(not cuda.cuCtxGetCurrent(byref(found)) for _ in range(5000))"
    program = python(f"found = c_void_p(); print({asks}, bool(found))")
    done = workspace.cuconform("watch", "--driver", "reference", "--", *program)
    assert done.stdout.startswith("5000 True\n")
    assert model.read(str(workspace.folder / "profile.json")).calls_of("cuCtxGetCurrent") == 5000
