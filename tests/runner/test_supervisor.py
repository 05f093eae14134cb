"""Runners that crash, exit and hang, and runs that are stopped."""

import resource
import signal
import threading
import time
from pathlib import Path

import pytest

from cuconform import record
from cuconform.cases import loader
from cuconform.runner import gpulock
from cuconform.runner.hazards import Hazards
from cuconform.runner.process import Died
from cuconform.support import layout
from cuconform.support.errors import Stopped

GOOD = "say('ok')\n# CHECK: ok\n"
HANG = f"log(os.getpid())\nwith call('cuCtxSynchronize'): time.sleep(600)\n{GOOD}"


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("fate", "words"),
    [("os.kill(os.getpid(), 9)", "crashed with SIGKILL"), ("os._exit(0)", "exited with code 0")],
)
def test_a_death_costs_only_the_variants_that_need_the_call(mocked, fate, words):
    mocked.case(f"with call('cuLaunchKernel'): axes['args'] == 'extra' and {fate}\n{GOOD}")
    mocked.case(f"print('noise')\n{GOOD}", "b.test")
    done = mocked.run(".")
    crashed, other = done.record.cases
    assert (done.returncode, other.status, crashed.verdicts) == (1, "pass", "p" * 12 + "c" * 12)
    [finding] = crashed.findings
    assert (finding.call, finding.when) == ("cuLaunchKernel", [{"args": ["extra"]}])
    assert finding.not_run == 9
    assert f"{words} in cuLaunchKernel" in done.stdout


def test_a_call_that_never_works_is_summed_up_in_one_line(mocked):
    for number in range(12):
        mocked.case(f"with call('cuGraphLaunch'): log(1); os._exit(1)\n{GOOD}", f"{number}.test")
    done = mocked.run(".")
    assert "crash: cuGraphLaunch exited with code 1 (288 variants in 12 cases" in done.stdout
    assert len(mocked.logged()) <= 10  # of which three are for a trace
    assert len(done.stdout.splitlines()) <= 40 and done.stdout.count("288 variants in 12") == 1


def test_a_crash_on_one_cases_data_spares_the_next_case():
    hazards = Hazards(1)
    for _ in range(3):
        hazards.note_death("big", Died("crash", "cuLaunchKernel args=extra", "crashed"), 0.1)
    assert list(hazards.avoided("big")) == ["cuLaunchKernel args=extra"]
    assert not hazards.avoided("small")


@pytest.mark.parametrize(("called", "avoided"), [([], "cuF "), (["cuF"], "cuF args=extra")])
def test_avoidance_widens_only_to_a_symbol_that_never_worked(called, avoided):
    hazards = Hazards(1)
    for case in "abc":
        hazards.note_death(case, Died("crash", "cuF args=extra", "crashed"), 0.1)
        hazards.note_survived(case, called)
    assert list(hazards.avoided("d")) == [avoided]


def test_a_driver_that_hangs_everywhere_is_given_up_within_two_minutes():
    hazards, spent = Hazards(1), 0
    for number in range(1000):
        label = f"cuFunction{number} lookup=dlsym"
        seconds = hazards.call_limit(label) + 0.5
        hazards.note_death(f"case{number // 24}", Died("timeout", label, "hung"), seconds)
        spent += seconds
        if hazards.hopeless:
            break
    assert spent < 120


def test_a_hang_is_named_and_leaves_no_process(mocked):
    mocked.case(HANG)
    done = mocked.run(
        ".", "--timeout-scale", "0.1", "--only", "stream=null", "--only", "args=extra"
    )
    assert (done.returncode, done.record.cases[0].status) == (1, "timeout")
    assert "hung in cuCtxSynchronize" in done.stdout
    assert not any(map(is_running, mocked.logged()))


def test_a_crash_in_cuinit_gives_a_whole_record(mocked):
    mocked.case(GOOD)
    done = mocked.run(".", env={"MOCK_INIT": "os._exit(3)"})
    assert (done.returncode, done.record.cases[0].verdicts) == (1, "c" * 24)
    assert "cuInit" in done.record.gave_up


def test_each_isolated_variant_has_its_own_process(mocked):
    mocked.case(f"log(os.getpid())\n{GOOD}")
    mocked.case(f"log(os.getpid())\n{GOOD}", "b.test")
    mocked.case(f"isolated = True\nlog(os.getpid())\n{GOOD}", "alone.test")
    assert mocked.run(".").returncode == 0
    assert sorted(map(mocked.logged().count, set(mocked.logged()))) == [1, 1, 48]


def test_an_isolated_failure_has_its_trace_without_a_further_process(mocked):
    body = "isolated = True\nlog(os.getpid())\nwith call('cuInit'): say('1')\n# CHECK: 2"
    mocked.case(body)
    [finding] = mocked.run(".").record.cases[0].findings
    assert finding.trace == ["cuInit lookup=dlsym args=params"]
    assert len(mocked.logged()) == 2


NVIDIA = {"MOCK_DRIVER": "/libcuda.so.580.1.2"}


@pytest.mark.parametrize(
    ("env", "keepers"), [(NVIDIA, 1), ({}, 0), ({**NVIDIA, "MOCK_MPS": "1"}, 0)]
)
def test_only_nvidias_driver_without_mps_is_kept_open_between_processes(mocked, env, keepers):
    for name in ("a.test", "b.test"):
        mocked.case(f"isolated = True\n{GOOD}", name)
    assert mocked.run(".", env=env).returncode == 0
    assert len(mocked.logged()) == keepers
    assert not any(map(is_running, mocked.logged()))


@pytest.mark.parametrize(
    ("env", "copies"), [({}, "4"), ({"CUDA_DEVICE_MAX_CONNECTIONS": "1"}, "-")]
)
def test_a_users_number_of_queues_holds_for_copies_too(mocked, env, copies):
    mocked.case(f"say(os.environ.get('CUDA_DEVICE_MAX_COPY_CONNECTIONS', '-'))\n# CHECK: {copies}")
    assert mocked.run(".", env=env).returncode == 0


def test_no_runner_starts_to_read_cases_once_the_run_is_stopped(tmp_path, monkeypatch):
    started, stop = [], threading.Event()
    monkeypatch.setattr(loader, "Runner", lambda *args: started.append(args))
    stop.set()
    with pytest.raises(Stopped):
        loader.Loader(tmp_path, stop).load_each({layout.CASES / "params/none.test": "none"})
    assert started == []


@pytest.mark.parametrize("run", ["%run %s | %check %s", "env A=1 %run %s | %check %s"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_an_incomplete_record_and_no_process(mocked, number, run):
    mocked.case(HANG, run=run)
    with mocked.start("run", ".", "--out", "r.json", "--timeout-scale", "100") as process:
        wait_for(mocked.logged)
        process.send_signal(number)
        assert process.wait(60) == 2
    written = record.read(mocked.folder / "r.json")
    assert (written.incomplete, written.not_reached) == ("interrupted", ["a.test"])
    wait_for(lambda: not any(map(is_running, mocked.logged())))


@pytest.mark.parametrize(
    "run",
    [
        "%run %s | %check %s",
        "env A=1 %run %s | %check %s",
        "%python %S/stubborn.py | %check %s",
    ],
)
@pytest.mark.parametrize("lit", [False, True])
def test_nothing_outlives_a_killed_command(mocked, run, lit):
    mocked.write(
        "stubborn.py",
        """
        import os, signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork() == 0:
            os.setsid()
            print(os.getpid(), os.getppid(), sep="\\n", file=open(os.environ["MOCK_LOG"], "a"))
        time.sleep(600)
        """,
    )
    mocked.lit("--version")  # writes lit.cfg.py
    mocked.case(HANG, run=run)
    mocked.case(GOOD, "b.test")  # so that lit has several workers
    with (
        mocked.start(".", "-j2", program=mocked.LIT) if lit else mocked.start("run", ".") as process
    ):
        wait_for(mocked.logged)
        process.kill()
    wait_for(lambda: not any(map(is_running, mocked.logged())))


def test_a_second_run_waits_for_the_gpu(mocked, monkeypatch):
    monkeypatch.setenv("CUCONFORM_LOCK_DIR", str(mocked.folder))
    mocked.case(f"log(1)\n{GOOD}")
    with gpulock.holding("GPU-mock0", threading.Event(), print):
        process = mocked.start("run", ".")
        assert "waiting for another run" in process.stdout.readline()
        assert not mocked.logged()
    process.communicate(timeout=60)
    assert process.returncode == 0


def test_an_unwritable_out_is_found_before_running(mocked):
    mocked.case(f"log(1)\n{GOOD}")
    done = mocked.cuconform("run", ".", "--out", "nowhere/r.json")
    assert (done.returncode, mocked.logged()) == (2, [])
    assert "cannot write nowhere/r.json" in done.stdout


def test_a_failed_write_keeps_the_older_record(mocked):
    mocked.write("a.test", f"# {'long ' * 4000}\n# RUN: %run %s | %check %s\n{GOOD}")
    old = mocked.write("r.json", older := '{"format":1,"driver":{},"summary":{},"cases":[]}')

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    done = mocked.cuconform(
        "run", ".", "--out", old, preexec_fn=little_room, env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert (done.returncode, old.read_text()) == (2, older)
    assert f"cannot write {old}" in done.stdout
    assert not list(mocked.folder.glob(".*.tmp"))


def test_a_spoilt_context_gets_a_new_runner_but_not_for_ever(mocked):
    error = {"message": "sticky", "line": 3, "call": "cuCtxSynchronize", "code": "LAUNCH_FAILED"}
    spoil = f"log(os.getpid())\nevent.update(restart=True, error={error})"
    mocked.case(f'vary = {{"n": ["1", "2"]}}\n{spoil}\n{GOOD}')
    mocked.case(GOOD, "b.test")
    spoilt, other = mocked.run(".").record.cases
    assert (spoilt.verdicts, spoilt.findings[0].not_run, other.status) == ("f" * 48, 23, "pass")
    assert len(set(mocked.logged())) == len(mocked.logged())


def test_an_interrupted_lit_is_not_green(mocked):
    mocked.lit("--version")  # writes lit.cfg.py
    mocked.case(HANG)
    with mocked.start(".", program=mocked.LIT) as process:
        wait_for(mocked.logged)
        process.terminate()
        assert (process.wait(60), "Traceback" in process.stdout.read()) == (2, False)
    assert not any(map(is_running, mocked.logged()))


def test_out_never_overwrites_a_case(mocked):
    case = mocked.case(GOOD)
    assert mocked.cuconform("run", "--out", case, ".").returncode == 2
    assert GOOD in case.read_text()


def test_three_expired_gates_end_a_program_and_spare_the_next(mocked):
    expire = "time.sleep(0.25); event.update(inconclusive='the gate expired', abandoned=True)"
    mocked.case(f'vary = {{"n": ["1", "2"]}}\nif axes["n"] == "1": {expire}\n{GOOD}')
    [case] = mocked.run(".").record.cases
    assert (case.verdicts, case.findings[0].not_run) == ("i" * 24 + "p" * 24, 21)


@pytest.mark.parametrize(
    ("driver", "jit", "first"),
    [
        ("compat", False, True),
        ("compat/libcuda.so.1", True, True),
        ("compat/libcuda.so.1", False, False),
    ],
)
def test_a_drivers_own_jit_library_comes_first(mocked, driver, jit, first):
    folder = mocked.write("compat/libcuda.so.1", "").parent
    if jit:
        mocked.write("compat/libnvidia-ptxjitcompiler.so.1", "")
    mocked.case(f"log(os.environ['LD_LIBRARY_PATH'])\n{GOOD}")
    mocked.run(".", "--driver", driver, env={"LD_LIBRARY_PATH": "/mine"})
    assert set(mocked.logged()) == {f"{folder}:/mine" if first else "/mine"}
