"""The list of failures by cause, and what a crash is reported with."""

import json

import pytest

from cuconform import record
from cuconform.diagnosis import leads
from cuconform.judging import accepted
from cuconform.support import layout
from records import verdict_of

GOOD = 'with call("cuLaunchKernel"): pass\nsay("ok")\n# CHECK: ok\n'


def calling(*symbols, bad="False"):
    calls = "".join(f'with call("{name}"): pass\n' for name in ("cuLaunchKernel", *symbols))
    return f'{calls}say("bad" if {bad} else "ok")\n# CHECK: ok\n'


def items(done):
    listed = done.stdout.partition("Failures by cause\n")[2].partition("\n\n")[0]
    return [line.strip() for line in listed.splitlines() if line.startswith("  fail: ")]


def healthy(mocked, *symbols):
    for number in range(6):
        mocked.case(calling(*symbols), f"good{number}.test")


def test_unrelated_faults_with_one_symptom_are_separate_items(mocked):
    healthy(mocked, "cuMemAlloc_v2")
    for name, more in (("long", ["cuMemAlloc_v2", "cuRare"]), ("short", []), ("mid", ["cuOdd"])):
        mocked.case(calling("cuMemsetD8_v2", *more, bad="True"), f"{name}.test")
    for name in ("one", "two"):
        mocked.case(calling(bad='axes["args"] == "extra"'), f"{name}.test")
    done = mocked.run(".")
    assert items(done) == [
        "fail: with cuMemsetD8_v2 (72 variants in 3 cases)",
        "fail: when args=extra (24 variants in 2 cases; such variants pass in 6)",
    ]
    assert "simplest  short.test: expected 'ok', got 'bad'" in done.stdout


def test_a_function_that_only_the_failing_variants_of_a_case_call_is_named(mocked):
    healthy(mocked)
    vary = json.dumps({"work": ["cuA", "cuB", "cuC"]})
    body = calling(bad='axes["work"] == "cuB"')
    mocked.case(f'vary = {vary}\nwith call(axes["work"]): pass\n{body}')
    assert items(mocked.run(".")) == ["fail: with cuB when work=cuB (24 variants in 1 case)"]


def test_a_clause_leaves_out_what_only_has_fixed(mocked):
    error = '{"message": "no", "call": "cuX", "code": "NOT_SUPPORTED"}'
    for name in ("a.test", "b.test"):
        mocked.case(f'if axes["args"] == "extra": event["error"] = {error}\n{GOOD}', name)
    [item] = items(mocked.run(".", "--only", "lookup=getproc"))
    assert item.startswith("fail: cuX returned NOT_SUPPORTED when args=extra (")


CRASH = """
print("output of", axes["args"], axes["stream"], axes["lookup"], flush=True)
with call("cuLaunchKernel"):
    if axes["args"] == "extra":
        print("cuconform-runner: backtrace of slot 0")
        print("/x/libcuda.so(launch+0x1f)[0x7f00]", flush=True)
        os.abort()
say("ok")
# CHECK: ok
"""


def test_a_crash_has_its_backtrace_and_its_own_output_alone(mocked):
    mocked.case(CRASH)
    [finding] = mocked.run(".").record.cases[0].findings
    assert finding.message.splitlines()[1:] == [
        "backtrace:",
        "  libcuda.so(launch+0x1f)",
        "its last output:",
        "output of extra null dlsym",
    ]


def test_a_silent_crash_has_no_output_of_an_earlier_case(mocked):
    mocked.case(f'print("chatter", flush=True)\n{GOOD}', "a.test")
    mocked.case(f'with call("cuX"): os.abort()\n{GOOD}', "b.test")
    done = mocked.run(".")
    assert "crashed with SIGABRT in cuX" in done.stdout
    assert "chatter" not in done.stdout


def test_a_variant_that_was_not_run_has_no_output(mocked):
    for name in "abcde":
        mocked.case(
            f'print("I am {name}", flush=True)\nwith call("cuX"): os.abort()\n{GOOD}',
            f"{name}.test",
        )
    cases = mocked.run(".").record.cases
    spared = [f for case in cases for f in case.findings if f.not_run == f.count]
    assert spared
    assert not any("I am" in finding.message for finding in spared)


def returning(call, code):
    return f'event["error"] = {{"message": "no", "call": "{call}", "code": "{code}"}}\n'


def test_a_failed_call_is_grouped_by_its_result_before_what_the_cases_share(mocked):
    healthy(mocked)
    for name, call, code in (
        ("a", "cuX_v2", "INVALID_VALUE"),
        ("b", "cuX_v2_ptsz", "INVALID_VALUE"),
        ("c", "cuX_v2", "NOT_FOUND"),
        ("d", "cuCtxSynchronize", "ILLEGAL_ADDRESS"),
    ):
        mocked.case(returning(call, code) + calling("cuRare"), f"{name}.test")
    mocked.case('say("cuX_v2: INVALID_VALUE")\n# CHECK: cuX_v2: SUCCESS\n', "e.test")
    lacking = 'event["error"] = {"message": "no", "call": "cuY", "missing": "cuY"}\n'
    mocked.case(lacking + GOOD, "f.test")
    assert [(str(item), len(item.cases)) for item in leads.items(mocked.run(".").record)] == [
        ("the driver lacks cuY", 1),
        ("cuX_v2 returned INVALID_VALUE", 3),
        ("cuX_v2 returned NOT_FOUND", 1),
        ("cuCtxSynchronize returned ILLEGAL_ADDRESS with cuRare", 1),
    ]


def test_a_function_that_every_case_calls_is_no_lead(mocked):
    healthy(mocked)
    for name in "abcd":
        mocked.case(calling(bad="True"), f"{name}.test")
    [item] = leads.items(mocked.run(".").record)
    assert (str(item), len(item.cases)) == ("", 4)


def test_the_example_fails_as_most_of_its_group_do(mocked):
    healthy(mocked)
    mocked.case(calling("cuRare").replace('else "ok"', 'else "odd"'), "a.test")
    for name in "bc":
        mocked.case(calling("cuRare", f"cuMore{name}", bad="True"), f"{name}.test")
    [item] = leads.items(mocked.run(".").record)
    assert (item.functions, item.example.case.name) == (["cuRare"], "b.test")


def test_a_wait_that_dies_in_three_cases_running_is_still_tried_by_the_rest(mocked):
    wait = 'with call("cuCtxSynchronize"): {}\n' + GOOD
    for name, does in zip("abcde", ("pass", *["os._exit(1)"] * 3, "pass")):
        mocked.case(wait.format(does), f"{name}.test")
    statuses = [case.status for case in mocked.run(".").record.cases]
    assert statuses == ["pass", "crash", "crash", "crash", "pass"]


@pytest.mark.parametrize("remote", [False, True])
def test_known_defects_are_left_out_of_a_layers_list(remote):
    run = record.read(*layout.ROOT.glob("baselines/latest/h200-580.*.json"))
    run.driver.version, run.driver.libraries = "", run.driver.libraries * (not remote)
    [mixed] = [case for case in run.cases if case.name == "graph/enable-twice.test"]
    own = record.Finding("fail", "cuX returned UNKNOWN", call="cuX", kind="result", count=1)
    own.cells, own.symptoms = "0", [record.Symptom("0", error=own.cause)]
    mixed.findings.append(own)
    for case in run.cases:
        case.expected_failure, case.defects = "", []
    accepted.Expected().mark(run.driver, run.cases)
    rows = verdict_of(run).partition("Failures by cause\n")[2].splitlines()
    assert rows[0].startswith("  fail: cuX returned UNKNOWN")
    assert rows[1].startswith("  not listed: ") == remote and "fail: " not in rows[1]


def test_values_that_split_a_case_are_a_lead_however_short_the_run(mocked):
    mocked.case(GOOD, "good.test")
    mocked.case(calling(bad='axes["args"] == "extra"'))
    assert [str(item) for item in leads.items(mocked.run(".").record)] == ["when args=extra"]


def test_what_a_new_runner_calls_as_it_starts_is_not_blamed_for_a_sticky_error(workspace):
    env = {"CUCONFORM_FAULT": "no-padding", "CUCONFORM_FAULT_DRIVER": str(layout.reference())}
    case, faults = layout.CASES / "params/block-ends.test", layout.built("faults/libcuda-faults.so")
    findings = workspace.run("--driver", faults, "--thin", case, env=env).record.cases[0].failures
    named = {name for finding in findings for name in (finding.call, *finding.calls)}
    assert "cuLaunchKernel" in named and not named & {"cuInit", "cuDevicePrimaryCtxRetain"}
