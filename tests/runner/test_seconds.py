"""`run --seconds`. Nothing here asserts how long a run took."""

import pytest

from cuconform.record.exits import CUT_OFF
from cuconform.support import layout

GOOD = 'say("ok")\n# CHECK: ok\n'


def test_with_time_enough_each_variant_runs_once(mocked):
    for name in ("x/a", "x/b", "y/a"):
        mocked.case(
            f'vary = {{"n": ["1", "2", "3"]}}\nlog(("{name}", axes))\n{GOOD}', f"{name}.test"
        )
    done = mocked.run(".", "--seconds", 600)
    assert [case.verdicts for case in done.record.cases] == ["p" * 72] * 3
    assert len(set(mocked.logged())) == len(mocked.logged()) == 3 * 72
    assert (done.returncode, done.record.settings.seconds) == (0, 600)


def test_areas_take_turns_and_a_failure_of_a_late_round_counts(mocked):
    for name in ("x/a", "x/b", "x/c"):
        mocked.case(f'log("x")\n{GOOD}', f"{name}.test")
    late = 'axes == {"args": "extra", "stream": "thread", "lookup": "dlsym"}'
    mocked.case(f'log("y")\nsay("bad" if {late} else "ok")\n# CHECK: ok\n', "y/a.test")
    done = mocked.run(".", "--seconds", 600)
    assert mocked.logged().index("y") < mocked.logged().count("x") / 6
    assert (done.returncode, done.record.cases[-1].verdicts.count("f")) == (1, 1)


def test_a_case_that_hangs_is_cut_off_and_is_no_pass(mocked):
    mocked.case(f"time.sleep(1000)\n{GOOD}", "a/hang.test")
    for number in range(9):
        mocked.case(GOOD, f"b/good{number}.test")
    done = mocked.run(".", "--seconds", 15)
    hang, *others = done.record.cases
    assert (done.returncode, hang.findings[0].cause) == (2, CUT_OFF)
    assert [case.status for case in others] == ["pass"] * 9


def test_a_budget_in_which_nothing_ran_is_no_pass(mocked):
    mocked.case(GOOD, "x/a.test")
    done = mocked.run(".", "--seconds", "0.001")
    assert done.returncode == 2
    assert "--seconds ran out before x had a turn" in done.stdout


@pytest.mark.parametrize("text", ["0", "nan", "1m"])
def test_a_bad_budget_is_refused(mocked, text):
    done = mocked.cuconform("run", "--seconds", text)
    assert done.returncode == 2
    assert "not a positive number of seconds" in done.stdout


@pytest.mark.parametrize(
    ("cases", "seconds"), [(["context/cache", "context/ids"], 8), (["context"], 30)]
)
def test_a_hang_in_a_call_is_named_however_many_cases_pass(workspace, cases, seconds):
    env = {"CUCONFORM_FAULT": "hang:cuCtxGetId", "CUCONFORM_FAULT_DRIVER": str(layout.reference())}
    wrapper = layout.built("faults/libcuda-faults.so")
    done = workspace.run(*cases, "--driver", wrapper, "--seconds", seconds, env=env)
    assert done.returncode == 2
    assert "may hang in cuCtxGetId" in done.stdout


@pytest.mark.parametrize(
    ("hang", "run"),
    [
        ("with call('cuMemFree'): time.sleep(1000)", "%run %s | %check %s"),
        ("time.sleep(1000)", "%run %s | %check %s"),
        ("time.sleep(1000)", "env A=1 %run %s | %check %s"),
    ],
)
@pytest.mark.full
def test_no_flag_turns_a_hang_into_a_pass(mocked, hang, run):
    mocked.case(GOOD, "good.test")
    mocked.case(f"{hang}\n{GOOD}", "hangs.test", run)
    done = mocked.run(".", "--seconds", 6, "--allow-inconclusive")
    assert (done.returncode, "hangs.test may hang" in done.stdout) == (2, True), done.stdout


@pytest.mark.full
def test_a_call_that_hangs_as_time_runs_out_is_seen_to(mocked):
    late = "if os.path.getsize(os.environ['MOCK_LOG']) > 10:"
    mocked.case(f"log(1)\n{late}\n  with call('cuMemFree'): time.sleep(1000)\n{GOOD}")
    done = mocked.run(".", "--seconds", 5, "--allow-inconclusive", "--timeout-scale", 3)
    assert (done.returncode, "may hang in cuMemFree" in done.stdout) == (2, True), done.stdout


@pytest.mark.parametrize("flag", ["--quick", "--thin"])
def test_no_shorter_run_leaves_out_what_the_user_named(mocked, flag):
    for number in range(40):
        mocked.case(GOOD, f"x/good{number}.test")
    for name in "ab":
        mocked.case("say('bad')\n# CHECK: ok", f"x/{name}.test", "env A=1 %run %s | %check %s")
    done = mocked.run(".", "x/good7.test", "x/good8.test", flag, "--only", "args=extra")
    ran = {case.name: case.status for case in done.record.cases}
    assert (ran["x/a.test"], ran["x/b.test"]) == ("fail", "fail")
    assert (ran["x/good7.test"], ran["x/good8.test"]) == ("pass", "pass")


def test_a_named_program_that_time_leaves_out_gives_no_verdict(mocked):
    mocked.case(GOOD, "a.test")
    mocked.case(f"time.sleep(1.5)\n{GOOD}", "b.test", "env A=1 %run %s | %check %s")
    done = mocked.run("a.test", "b.test", "--seconds", 1.5)
    assert done.returncode == 2 and "b.test" in done.record.not_reached, done.stdout
