"""A failure is the same one only if all that it shows is the same."""

import pytest

from cuconform.record.symptoms import are_alike, is_graver, symptom_of

CHECKS = ["CHECK: took {{[0-9]+}} ms", "CHECK: sum = 7", "CHECK-COUNT-2: ok"]
KNOWN = "took 5 ms|sum = 10001|ok|ok"


@pytest.mark.parametrize(
    ("lines", "error", "verdict"),
    [
        ("took 912 ms|sum = 10001|ok|ok", "", "same"),
        ("took 5 ms|sum = 10002|ok|ok", "", "changed"),
        ("took 5 ms|sum = nan|ok|ok", "", "graver"),
        ("took 5 ms|sum = 10001|ok|bad", "", "graver"),
        ("took 5 ms|sum = 7|bad|ok", "", "graver"),
        ("took 5 ms|sum = 10001|ok|ok|more", "", "graver"),
        ("took 5 ms|sum = 10001|ok", "", "graver"),
        ("took ages|sum = 10001|ok|ok", "", "graver"),
        (KNOWN, "cuMemFree returned INVALID_VALUE", "graver"),
    ],
)
def test_only_what_the_checks_leave_open_may_vary(lines, error, verdict):
    old, new = symptom_of(KNOWN.split("|"), CHECKS, ""), symptom_of(lines.split("|"), CHECKS, error)
    found = "same" if are_alike(old, new) else "graver" if is_graver(new, old) else "changed"
    assert found == verdict


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        (["p = 0x7f1234560000"], ["p = 0x00007e9876540000"], True),
        (["p = 139715286171648"], ["p = 139615286171648"], True),
        (["out = 0x3f9caa38"], ["out = 0x3f9caa39"], False),
        (["out = 0x00000000f92d4a57"], ["out = 0x00000000f92d4a58"], False),
        (["warning", "took 5 ms", "sum = 7", "ok", "ok"], [], True),
        (["x"] * 300, ["x"] * 150 + ["y"] + ["x"] * 149, False),
    ],
)
def test_addresses_may_vary_and_values_may_not(one, other, alike):
    other = other or [line.replace("5", "6") for line in one]
    assert are_alike(symptom_of(one, CHECKS, ""), symptom_of(other, CHECKS, "")) == alike


def test_a_written_entry_is_tied_to_each_line_of_each_variant(mocked):
    def run(first, second, *flags):
        mocked.case(f"say({first})\nsay({second})\n# CHECK: sum = 7\n# CHECK: ok\n")
        return mocked.run("a.test", *flags).returncode

    first, expect = "'sum = 1000' + str(len(axes['args']))", ("--expect", "known.toml")
    assert run(first, "'ok'") == 1
    mocked.cuconform("expect", "record.json", "--out", "known.toml")
    assert run(first, "'ok'", *expect, "--only", "args=extra") == 0
    assert run("'sum = 10006'", "'ok'", *expect) == 1
    assert run(first, "'bad' if axes['stream'] == 'thread' else 'ok'", *expect) == 1


PROGRAM = """
    import ctypes, os, sys, time
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    print("started", os.environ["SUM"], sep="\\n", flush=True)
    print(f"error after {time.time()} s in {os.getcwd()}", file=sys.stderr, flush=True)
    code = int(os.environ["CODE"])
    sys.exit(code) if code >= 0 else os.kill(os.getpid(), -code)
    """


@pytest.mark.parametrize("printed", [pytest.param("7", marks=pytest.mark.full), "8"])
def test_how_a_program_ends_is_part_of_its_failure(workspace, printed):
    workspace.write("program.py", PROGRAM)
    workspace.case("# CHECK: started\n# CHECK: 7", run="%python %S/program.py | %check %s")

    def run(code, *flags):
        variables = {"SUM": printed, "CODE": str(code)}
        return workspace.run("a.test", "--driver", "reference", *flags, env=variables).returncode

    assert run(1) == 1
    (workspace.folder / "record.json").rename(workspace.folder / "old.json")
    workspace.cuconform("expect", "old.json", "--out", "known.toml")
    for code, verdicts, words in (
        (1, (0, 0), "no difference"),
        (3, (1, 0), "changed failures: 1"),
        (-11, (1, 1), "SIGSEGV"),
        (139, (1, 1), "Regression"),
    ):
        ran = run(code, "--expect", "known.toml")
        diff = workspace.cuconform("diff", "old.json", "record.json")
        assert (ran, diff.returncode) == verdicts and words in diff.stdout, diff.stdout


def test_a_program_that_gets_nowhere_with_either_driver_gives_no_verdict(workspace):
    workspace.write("program.py", "import ctypes\nctypes.CDLL('libcuda.so.1')\nimport no_torch")
    workspace.case("# CHECK: ok", run="%python %S/program.py | %check %s")
    workspace.run("a.test", "--driver", "reference")
    done = workspace.cuconform("diff", "record.json", "record.json")
    assert done.returncode == 2 and "No module named 'no_torch'" in done.stdout, done.stdout
