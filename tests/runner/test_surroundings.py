"""What a run inherits, and what it is given to read, changes no verdict and loses no record."""

import os
import resource
import shlex
import signal
import subprocess
import sys

import pytest

from cuconform import record

GOOD, WRONG = "say('ok')\n# CHECK: ok\n", "say('no')\n# CHECK: ok\n"
PIPED = "env A=1 %run %s | %check %s"


def ignore_children():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


@pytest.mark.parametrize(
    "run", ["%run %s | %check %s", PIPED, "%run %s && false && echo ok | %check %s"]
)
def test_a_failure_stays_one_with_sigchld_ignored(mocked, run):
    mocked.case(WRONG, run=run)
    assert mocked.run(".", preexec_fn=ignore_children).returncode == 1
    assert mocked.lit(".", preexec_fn=ignore_children).returncode == 1


@pytest.mark.parametrize("checker", ["true", "false"])
def test_a_checker_that_cannot_tell_is_refused(mocked, checker):
    mocked.case(WRONG)
    env = {"CUCONFORM_FILECHECK": checker}
    assert (mocked.run(".", env=env).returncode, mocked.lit(".", env=env).returncode) == (2, 2)


@pytest.mark.parametrize("ending", ["> /dev/full", "| true", ">&-", "<&- >&- 2>&-"])
def test_output_that_goes_nowhere_does_not_cost_the_record(mocked, ending):
    mocked.case(WRONG, run=PIPED)
    command = f"{shlex.quote(sys.executable)} -m cuconform run . --out r.json {ending}"
    done = mocked.cuconform(f"set -o pipefail; {command}", program=("bash", "-c"))
    assert done.returncode != 0 and "Traceback" not in done.stdout
    assert record.read(mocked.folder / "r.json").cases[0].verdicts == "f" * 24


def test_a_tmpdir_with_no_room_does_not_cost_the_record(mocked):
    # Filling a disk needs privileges, so this one only says that it is full.
    full = mocked.write("full/kept", "").parent
    mocked.write(
        "site/sitecustomize.py",
        """
        import shutil
        real = shutil.disk_usage
        shutil.disk_usage = lambda p: real(p)._replace(free=0) if "full" in str(p) else real(p)
        """,
    )
    mocked.case("# CHECK: {{/.*}}", run="%run %s > %t; printenv TMPDIR | grep -v full | %check %s")
    path = f"{mocked.folder}/site:{mocked.env['PYTHONPATH']}"
    done = mocked.run("a.test", env={"TMPDIR": str(full), "PYTHONPATH": path})
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("rules.toml", "a = " + "[" * 2000, "nested too deeply"),
        ("b.test", f"# RUN: %check %s\n# REQUIRES: {'(' * 5000}gpu\n# CHECK: a", "at most 50"),
    ],
    ids=["toml", "requires"],
)
def test_deep_nesting_is_refused_in_words(mocked, name, text, words):
    mocked.case(GOOD)
    mocked.write(name, text)
    done = mocked.run(".")
    assert (done.returncode, words in done.stdout, "Traceback" in done.stdout) == (2, True, False)


def test_a_huge_case_is_refused_under_a_memory_cap(mocked):
    os.truncate(mocked.case(GOOD), 3 << 30)
    done = mocked.cuconform(
        "lint", ".", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2)
    )
    assert (done.returncode, "over 16 MiB" in done.stdout) == (2, True), done.stdout


def test_a_name_cannot_forge_a_line(mocked):
    mocked.case(WRONG, "a\n1 case: 1 pass\n.test")
    done = mocked.run(".")
    assert (done.returncode, "\n1 case: 1 pass" in done.stdout) == (1, False)


def test_the_command_of_a_failure_has_the_settings_that_the_run_inherited(mocked):
    mocked.case("say(os.environ.get('CUDA_MODE', 'ok'))\n# CHECK: ok")
    [finding] = mocked.run(".", env={"CUDA_MODE": "it's off"}).record.cases[0].findings
    again = subprocess.run(finding.command, shell=True, env=mocked.env, capture_output=True)
    assert again.returncode == 1


# Sends a second signal at each call that the handler of the first makes.
TWICE = """
import signal, sys
from cuconform.support.inherited import Alarm, stopping_on_signals

with stopping_on_signals(stop := Alarm()):
    sys.setprofile(lambda *_: signal.raise_signal(signal.SIGTERM))
    signal.raise_signal(signal.SIGINT)
    sys.setprofile(None)
assert stop.is_set()
"""


def test_a_signal_inside_the_handler_of_another_cannot_deadlock(workspace):
    with workspace.start(program=(sys.executable, "-c", TWICE)) as process:
        try:
            assert process.wait(20) == 0
        finally:
            process.kill()
