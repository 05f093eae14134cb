"""All the GPUs of a node at once: `run --device all` and `health`."""

import fcntl
import shutil
import signal
import subprocess
import sys
import time

import pytest

from cuconform import record
from cuconform.cases import known
from cuconform.node import health, metrics
from cuconform.node.gpus import GpuRun
from cuconform.support import layout
from records import a_case, a_record

GOOD = "say('ok')\n# CHECK: ok\n"
ONE_VARIANT = ("--only", "args=params", "--only", "stream=null", "--only", "lookup=dlsym")
THREE = {"MOCK_GPUS": "c a b"}
REFERENCE = ("--driver", "reference", "--timeout-scale", "10")
TINY = """
    # A kernel stores a word.
    # RULES: params.methods.same
    # RUN: %run %s | %check %s
    module params/store.ptx
    device out u32[1]
    launch store(out, u32 7)
    print out
    # CHECK: out = 7
"""


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def with_suite(space):
    """Gives the workspace an installation of its own, so that `health` runs its few cases."""
    package = space.folder / "installed" / "cuconform"
    shutil.copytree(layout.PACKAGE, package)
    shutil.copytree(layout.PTX, package / "data" / "ptx")
    space.write(package / "data/cases/known-failures.toml", "format = 1")
    rule = '["params.methods.same"]\nlevel = "must"\ntext = "It works."\nsource = "None"'
    space.write(package / "data/cases/rules.toml", rule)
    space.env["PYTHONPATH"] = str(package.parent)
    space.env.setdefault("CUCONFORM_BUILD", str(layout.binaries().parent))
    return package / "data" / "cases"


def mock_suite(mocked, **cases):
    folder = with_suite(mocked)
    for name, text in cases.items():
        head = "# A case.\n# RULES: params.methods.same\n# RUN: %run %s | %check %s\n"
        mocked.write(folder / f"{name}.test", head + text)
    return folder


def check_health(space, *flags, env=None):
    """The exit code, the one line, and the metrics."""
    command = [sys.executable, "-m", "cuconform", "health", "--metrics", "h.prom", *flags]
    environment = {**space.env, **(env or {})}
    done = subprocess.run(
        command, cwd=space.folder, env=environment, capture_output=True, text=True, timeout=120
    )
    [line] = done.stdout.splitlines()
    assert len(line.encode()) <= 80
    text = (space.folder / "h.prom").read_text()
    return done.returncode, line, dict(each.rsplit(" ", 1) for each in text.splitlines())


def test_every_gpu_is_in_a_case_at_the_same_moment(mocked):
    meet = "while len(set(open(os.environ['MOCK_LOG']))) < 3: time.sleep(0.01)"
    mocked.case(f"log(device)\n{meet}\n{GOOD}")
    done = mocked.cuconform("run", ".", "--device", "all", "--out", "out", *ONE_VARIANT, env=THREE)
    assert done.returncode == 0, done.stdout
    assert sorted("cab", key=lambda name: done.stdout.index(f"GPU-{name}")) == list("cab")
    assert len(list(mocked.folder.glob("out/*.json"))) == 3


def test_each_ordered_pair_runs_once_with_the_node_to_itself_and_makes_no_gpu_odd(mocked):
    mocked.case(f"devices = 2\nlog(f'{{device}}{{peer}}')\n{GOOD}")
    mocked.case(f"isolated = True\ntime.sleep(device / 5)\nlog('alone')\n{GOOD}", "b.test")
    done = mocked.cuconform("run", ".", "--device", "all", "--out", "out", *ONE_VARIANT, env=THREE)
    assert (done.returncode, "waiting" in done.stdout) == (0, False), done.stdout
    assert mocked.logged() == ["alone"] * 3 + ["01", "02", "10", "12", "20", "21"]
    done = mocked.cuconform("fleet", "out", "--strict")
    assert (done.returncode, "0 odd" in done.stdout) == (0, True), done.stdout
    done = mocked.cuconform("diff", min(mocked.folder.glob("out/*")), "out")
    assert (done.returncode, "3 clean" in done.stdout) == (0, True), done.stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_a_signal_reaches_the_run_of_every_gpu(mocked, number):
    mocked.case(f"log(os.getpid())\ntime.sleep(600)\n{GOOD}")
    process = mocked.start("run", ".", "--device", "all", "--out", "out")
    wait_for(lambda: len(mocked.logged()) == 2)
    process.send_signal(number)
    process.communicate(timeout=60)

    def is_gone(pid):
        return subprocess.getoutput(f"cat /proc/{pid}/cmdline 2>/dev/null") == ""

    wait_for(lambda: all(map(is_gone, mocked.logged())))
    if number == signal.SIGTERM:
        runs = [record.read(path) for path in mocked.folder.glob("out/*.json")]
        assert (process.returncode, [run.incomplete for run in runs]) == (2, ["interrupted"] * 2)


def test_a_gpu_that_another_process_owns_hides_no_other_and_is_not_forgotten(workspace):
    workspace.write(with_suite(workspace) / "a.test", TINY)
    workspace.env.update(
        CUCONFORM_REFERENCE_PROFILE="exclusive-process",
        CUCONFORM_REFERENCE_HOST=str(workspace.folder),
        CUCONFORM_REFERENCE_DEVICES="3",
        CUCONFORM_NODE="named-by-the-scheduler",
    )
    own = (
        "import ctypes as c; cu = c.CDLL(input()); context = c.byref(c.c_void_p())\n"
        "print(cu.cuInit(0), cu.cuDevicePrimaryCtxRetain(context, 0), flush=True); input()"
    )
    run = ("run", *REFERENCE, "--quick", "--device", "all", "--out", "out")
    with workspace.start(own, program=(sys.executable, "-c"), stdin=subprocess.PIPE) as owner:
        print(layout.reference(), file=owner.stdin, flush=True)
        assert owner.stdout.readline() == "0 0\n"
        code, line, samples = check_health(workspace, *REFERENCE)
        assert (code, "0: the GPU is unavailable" in line) == (2, True), line
        codes = [samples[f'cuconform_health_gpu_exit_code{{gpu="{n}"}}'] for n in range(3)]
        assert codes == ["2", "0", "0"]
        assert workspace.cuconform(*run).returncode == 2
        done = workspace.cuconform("fleet", "out")
        assert (done.returncode, "could not be tested: the GPU is unavailable" in done.stdout) == (
            2,
            True,
        )
        owner.communicate("\n")
    assert workspace.cuconform(*run).returncode == 0
    done = workspace.cuconform("fleet", "out")
    assert (done.returncode, "named-by-the-scheduler:0" in done.stdout) == (0, True), done.stdout


def test_health_tells_a_correct_driver_from_a_faulty_one(workspace):
    workspace.write(with_suite(workspace) / "a.test", TINY)
    code, line, samples = check_health(workspace, *REFERENCE)
    assert (code, line.startswith("healthy: 2 CPU reference devices passed 1 case ")) == (0, True)
    assert samples['cuconform_health_gpu_cases{gpu="0",status="pass"}'] == "1"
    fault = {"CUCONFORM_FAULT": "crash:cuLaunchKernel"}
    fault["CUCONFORM_FAULT_DRIVER"] = str(layout.reference())
    faulty = ("--driver", layout.built("faults/libcuda-faults.so"))
    code, line, samples = check_health(workspace, *faulty, env=fault)
    assert (code, samples["cuconform_health_exit_code"]) == (1, "1")
    assert line == "unhealthy: reference 0,1: crash in a.test"


@pytest.mark.parametrize(
    ("env", "ending"),
    [
        ({"SLURM_JOB_GPUS": "1"}, "healthy: 1 CPU reference device "),
        (
            {"SLURM_JOB_GPUS": "0,1,2"},
            "unhealthy: reference 2: the driver lacks it, though the job",
        ),
        ({"SLURM_JOB_GPUS": "1,2", "CUDA_VISIBLE_DEVICES": "1,2"}, "unhealthy: reference 1: the"),
        ({"SLURM_JOB_GPUS": "2"}, "unhealthy: reference 0: NO_DEVICE from cuInit, though the job"),
        (
            {"SLURM_JOB_GPUS": "0", "CUCONFORM_REFERENCE_DEVICES": "x"},
            "unhealthy: reference 0: INVALID_VALUE from cuInit",
        ),
    ],
)
def test_a_prolog_checks_the_gpus_of_its_job_and_misses_none(workspace, env, ending):
    workspace.write(with_suite(workspace) / "a.test", TINY)
    shutil.copytree(layout.PACKAGE / "deploy", workspace.folder / "deploy")
    programs = {"cuconform": f'exec "{sys.executable}" -m cuconform "$@"', "scontrol": ":"}
    for name, text in {**programs, "logger": 'echo "$@" >>mock.log'}.items():
        workspace.write(f"bin/{name}", f"#!/bin/sh\n{text}\n").chmod(0o755)
    env = {**env, "PATH": f"{workspace.folder}/bin:{workspace.env['PATH']}"}
    done = workspace.cuconform(*REFERENCE, program=["deploy/prolog.sh"], env=env)
    [line] = workspace.logged()
    assert (done.returncode, f": {ending}" in line) == (ending.startswith("un"), True), line


def test_a_slurm_task_is_held_to_its_own_share_of_the_gpus(workspace, says):
    workspace.write(with_suite(workspace) / "a.test", TINY)
    workspace.env.update(SLURM_PROCID="0", SLURM_JOB_GPUS="0,1,2,3")
    assert check_health(workspace, *REFERENCE, env={"CUDA_VISIBLE_DEVICES": "1"})[0] == 0
    run = ("run", *REFERENCE, *ONE_VARIANT, "--device", "all", "--out", "out")
    assert workspace.cuconform(*run, env={"CUDA_VISIBLE_DEVICES": "0,1,2"}).returncode == 1
    says("fleet out", 1, "1 failing")
    assert workspace.cuconform(*run).returncode == 0
    says("fleet out", 0, "2 GPUs")


def test_each_visible_slice_is_checked(workspace):
    workspace.write(with_suite(workspace) / "a.test", TINY)
    workspace.env["CUCONFORM_REFERENCE_PROFILE"] = "mig"
    slices = [workspace.run(*REFERENCE, *ONE_VARIANT, "--device", n).record.gpu.uuid for n in "01"]
    env = {"SLURM_JOB_GPUS": "4,5", "CUDA_VISIBLE_DEVICES": ",".join(slices)}
    code, _, samples = check_health(workspace, *REFERENCE, env=env)
    assert (code, {samples[f'cuconform_health_gpu_exit_code{{gpu="{s}"}}'] for s in slices}) == (
        0,
        {"0"},
    )


def test_health_names_the_gpu_that_fails_and_makes_none_fault(mocked):
    faulting = f"# REQUIRES: gpu-faults\nlog('fault')\n{GOOD}"
    mock_suite(mocked, a="say('no' if device == 1 else 'ok')\n# CHECK: ok", b=faulting)
    assert check_health(mocked, env=THREE)[:2] == (1, "unhealthy: GPU 1: fail in a.test")
    assert (check_health(mocked, "--device", "2", env=THREE)[0], mocked.logged()) == (0, [])


def test_a_miscompile_fails_a_run_and_drains_no_node(mocked):
    mock_suite(mocked, **{"params/a": GOOD, "compiler/b": "say('wrong')\n# CHECK: ok\n"})
    run = mocked.cuconform("run", "--quick", program=[sys.executable, "-m", "cuconform"])
    assert (run.returncode, check_health(mocked)[0]) == (1, 0), run.stdout


def test_health_run_and_lit_agree_on_a_known_defect(mocked):
    cases = mock_suite(mocked, a="say('no')\n# CHECK: ok", b=GOOD)
    defect = """
        format = 1
        [[defect]]
        title = "Old news"
        harm = "wrong-answer"
        seen = ["580.1"]
        absent = ["590.1"]
        failure = [{ case = "a.test", status = "fail", prints = "no" }]
        """
    mocked.write(cases / known.SHIPPED.name, defect)
    mocked.env["MOCK_DRIVER"] = "/lib/libcuda.so.580.2"
    code, _, samples = check_health(mocked)
    assert (code, samples['cuconform_health_gpu_cases{gpu="1",status="known"}']) == (0, "1")
    done = mocked.run()
    assert done.returncode == 0 and "Accepted: 1 known defect of NVIDIA's 580.2" in done.stdout
    assert mocked.run("--expect", "none").returncode == 1
    mocked.case("say('no')\n# CHECK: ok")
    assert [mocked.lit("a.test", *f).returncode for f in ([], ["-Dexpect=none"])] == [0, 1]
    mocked.env["MOCK_DRIVER"] = "/lib/libcuda.so.600.1"
    done = mocked.run()
    assert (check_health(mocked)[0], done.returncode) == (1, 1)
    assert "in a release that should not have it" in done.stdout


def test_health_waits_for_no_lock_and_for_no_slow_gpu(mocked):
    mock_suite(mocked, a=f"time.sleep(float(os.environ.get('NAP', 0)))\n{GOOD}")
    with mocked.write("cuconform-GPU-mock1.lock", "").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        code, line, _ = check_health(mocked, "--time-limit", "1000")
    assert (code, line) == (2, "no verdict: GPU 1: another run of cuconform has locked the GPU")
    for stuck in ({"NAP": "600"}, {"MOCK_INIT": "time.sleep(600)"}):
        code, line, _ = check_health(mocked, "--time-limit", "1", env=stuck)
        assert (code, line.endswith(": the time limit was reached")) == (2, True), line


def test_a_prolog_ends_before_slurm_gives_up_the_job(mocked):
    mock_suite(mocked, a=f"time.sleep(600)\n{GOOD}")
    settings = mocked.write("slurm.conf", "batchstarttimeout=2\n#BatchStartTimeout=600\n")
    env = {"SLURM_SCRIPT_CONTEXT": "prolog_slurmd", "SLURM_CONF": str(settings)}
    code, _, samples = check_health(mocked, env=env)
    assert (code, float(samples["cuconform_health_duration_seconds"]) < 20) == (2, True)


def test_metrics_are_replaced_whole_and_never_left_green(mocked):
    mock_suite(mocked, a=GOOD)
    assert check_health(mocked)[2]["cuconform_health_exit_code"] == "0"
    with (mocked.folder / "h.prom").open() as being_read:
        code, line, samples = check_health(mocked, "--driver", "no such é" + "x" * 99)
        assert "cuconform_health_exit_code 0\n" in being_read.read()
    assert (code, samples["cuconform_health_exit_code"], line[-3:]) == (2, "2", "...")
    done = mocked.cuconform("health", "--metrics", "nowhere/h.prom")
    assert (done.returncode, "no verdict: cannot write nowhere/h.prom" in done.stdout) == (2, True)


def test_a_driver_s_text_stays_in_its_label():
    run = a_record(a_case(), model='a"} 1\nforged{b="\\\udc80')
    text = metrics.render(0, [health.judge(GpuRun("0", run))], 1.0)
    assert r'model="a\"} 1\\nforged{b=\"\\\\udc80",' in text
    if shutil.which("promtool"):
        subprocess.run(["promtool", "check", "metrics"], input=text.encode(), check=True)
