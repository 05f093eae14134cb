"""The verdict fits one screen, in its order, and says of a failure only what is true."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from cuconform.console import commands, display, screen
from cuconform.judging import broken
from cuconform.record import CaseResult, Finding, Repeat, Rule, symptoms
from cuconform.upgrade import summary, wording
from cuconform.upgrade.changes import Change, Kind
from cuconform.upgrade.terms import Terms
from records import a_case, a_record, save

BASELINES = Path(__file__).parents[2] / "baselines"
OLD, NEW = BASELINES / "h200-580.178.04.json", BASELINES / "h200-595.45.04.json"
TITLES = ["Gets worse", "Gets better", "Other changes", "Wrong in both", "Not tested"]


@pytest.fixture(autouse=True, params=[100])
def columns(request, monkeypatch, workspace):
    monkeypatch.setenv("COLUMNS", str(request.param))
    workspace.env["COLUMNS"] = str(request.param)
    return request.param


def rows(text, columns):
    return sum(-(-max(len(line), 1) // columns) for line in text.splitlines())


def wrecked(count, status, **where):
    """With long names and reasons, and a case for each way to change."""
    ways = ["fail", "crash", "timeout", "unsupported", "inconclusive", "pass"]
    cases = [
        a_case(
            f"area{n % 7}/{'long-name-' * (n % 30)}{n}.test",
            status or ways[n % 6],
            observe=f"{status} {n}",
            sizes="1",
            why=f"cause {n} " + "word " * 500,
            purpose="Why. " * 200,
        )
        for n in range(count)
    ]
    return a_record(*cases, **where)


@pytest.mark.parametrize("columns", [80, 100], indirect=True)
def test_any_verdict_fits_and_its_last_line_counts_what_is_hidden(workspace, says, columns):
    for gpu in range(6):
        save(workspace, f"old/{gpu}.json", wrecked(60, "pass", gpu=gpu, model=f"Model {gpu}"))
        save(workspace, f"new/{gpu}.json", wrecked(60 - gpu, "", gpu=gpu, model=f"Model {gpu}"))
    for command, counted in (
        ("diff old/0.json new/0.json", "regressions: 30; lost coverage: 20"),
        ("diff old new", "6 regressed"),
        ("fleet new --nodes n[1-9000]x[1-2]", "6 failing"),
    ):
        said = says(command, 1, "-v shows")
        assert 30 < rows(said, columns) <= 40 and counted in said.splitlines()[-1], said
        assert "-v shows" not in says(f"{command} -v", 1, "-55.test" * ("fleet" not in command))


@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_many_verdicts_share_one_screen_and_the_gravest_is_in_full(count, columns):
    well, unwell = (summary.of_run(wrecked(12, status), Terms()) for status in ("pass", ""))
    said = display.plain(screen.lines([*[well] * (count - 1), unwell], verbose=False))
    assert rows(said, columns) <= 40 and "6 cases failed" in said and "Failures by cause" in said


def test_a_run_and_a_comparison_of_a_broken_driver_fit(mocked, columns):
    mocked.env["COLUMNS"] = str(columns)
    on_b = "'/b' in os.environ.get('LD_LIBRARY_PATH', '')"
    for number in range(14):
        mocked.case(f"say('no {number}' if {on_b} else 'ok')\n# CHECK: ok", f"s/{number}.test")
    for name in "ab":
        mocked.write(f"{name}/libcuda.so.1", "")
    for command in ("run s --driver b --out r.json", "compare a b --cases s --out o --reruns 0"):
        done = mocked.cuconform(*command.split(), "--thin", env={"LD_LIBRARY_PATH": ""})
        assert done.returncode == 1 and 30 < rows(done.stdout, columns) <= 40, done.stdout


def test_595_reads_truly_and_the_reports_open_the_same_way(says):
    both = ("got 'told ran once'", "expected 'skipped ran 0 times', got 'skipped ran once'")
    wrong = ["sync.stream.wait", "CUDA_VERSION", "LD_LIBRARY_PATH", "--only"]
    said = says(f"diff {OLD} {NEW}", 1, *both, "sync.callback.after_fault", absent=wrong)
    assert said.startswith("Regression from 580.178.04 to 595.45.04: 2 things get worse.\n")
    assert re.search("Wrong in both.*\n  wrong data: A small upload", said)
    assert said in says(f"report {OLD} {NEW} --format markdown --out /dev/stdout", 0)
    page = says(f"report {OLD} {NEW} --out /dev/stdout", 0, said.partition("\n")[0])
    for text in (said, page):
        assert sorted(TITLES, key=text.index) == TITLES


@pytest.mark.parametrize(
    ("profile", "words"), [("jax-training", "1 touches"), ("pytorch-training", "none touches")]
)
def test_the_answer_says_whether_the_program_is_touched(says, profile, words):
    assert words in says(f"diff {OLD} {NEW} --profile {profile}", 1).partition("\n")[0]


def test_what_gets_worse_goes_by_harm(workspace, says):
    def run(**statuses):
        cases = [a_case(f"x/{name}.test", status) for name, status in statuses.items()]
        for case in cases[1:2] if "fail" in statuses.values() else []:
            case.findings[0].kind = "result"
        return a_record(*cases)

    save(workspace, "old.json", run(a="pass", b="pass", c="pass", d="pass"))
    save(workspace, "new.json", run(a="unsupported", b="fail", c="crash", d="fail"))
    harms = re.findall(r"^  ([a-z ]+): x/", says("diff old.json new.json", 1), re.M)
    assert harms[:4] == ["wrong result", "crash or hang", "refusal", "lost coverage"]


@pytest.mark.parametrize(
    ("checks", "lines", "first", "more"),
    [
        ("a, b, c", "x, b, y", ("a", "x"), [("c", "y")]),
        ("a, a, a, b", "a, x, a, y", ("a", "x"), [("b", "y")]),
        ("a, b, c, d", "b, c, y", ("a", "b"), [("d", "y")]),
        ("a, b, c", "x, b, c, y", ("a", "x"), [("", "y")]),
        ("a, b, c", "x, b", ("a", "x"), [("c", "")]),
        ("a, {{[0-9]+}}, n = [[N]]", "x, 12, n = 3", ("a", "x"), []),
    ],
)
def test_every_wrong_line_is_found_and_no_right_one(checks, lines, first, more):
    finding = Finding("fail", "", kind="lines", expected=first[0], actual=first[1])
    finding.checks = [f"CHECK: {each}" for each in checks.split(", ")]
    finding.transcript = lines.split(", ")
    assert symptoms.wrong_lines(finding) == [first, *more]
    finding.checks = [each.replace("CHECK", "CHECK-DAG") for each in finding.checks]
    assert symptoms.wrong_lines(finding) == [first]


def test_a_wrong_line_before_an_error_is_shown_and_those_never_reached_are_not():
    finding = Finding("fail", "cuInit returned X", kind="result", transcript=["x"])
    finding.checks = ["CHECK: a", "CHECK: b"]
    assert wording.reason(finding) == "cuInit returned X; expected 'a', got 'x'"


@pytest.mark.parametrize(
    ("actual", "left"),
    [("out = 1", "a b"), ("second waited", "a b x.independent"), ("cuMemFree: SUCCESS", "b")],
)
def test_only_the_rules_that_can_have_broken_are_named(actual, left):
    rules = {"a": Rule("must", ""), "b": Rule("must", "", "`cuMemFree`"), "c": Rule("undoc", "")}
    rules["x.independent"] = Rule("should", "")
    finding = Finding("fail", "", kind="lines", expected="?", actual=actual)
    case = CaseResult("a.test", "fail", list(rules), 1, findings=[finding])
    assert broken.suspects(case, rules) == left.split()


def test_an_again_line_has_only_what_bears_on_the_failure():
    environment = {"CUDA_VERSION": "13", "CUDA_LAUNCH_BLOCKING": "1", "LD_LIBRARY_PATH": "/mine"}
    repeat = Repeat("a.test", [], {"args": "extra", "size": "2", "peer": "1"}, environment)
    finding = Finding("fail", "", when=[{"size": ["2", "3"]}], repeat=repeat)
    again = commands.again_command(finding)
    assert again.startswith("CUDA_LAUNCH_BLOCKING=1 LD_LIBRARY_PATH=/mine ")
    assert again.endswith(" run a.test --only size=2 --only peer=1")
    assert "args=extra" in commands.again_command(replace(finding, when=[]))


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("cuFoo: SUCCESS", "cuFoo: UNKNOWN", "cuFoo is now refused with UNKNOWN, and used to"),
        ("cuFoo: UNKNOWN", "cuFoo: SUCCESS", "cuFoo now succeeds, and was refused with UNKNOWN"),
        ("1", "2", "size is now '2', and was '1'"),
    ],
)
def test_a_changed_observation_says_what_it_means(before, after, words):
    assert words in wording.meaning(Change(Kind.OBSERVATION, "a.test", before, after, "size"))


def test_a_changed_answer_is_marked_by_the_function_that_gave_it(says):
    old, new = (next(BASELINES.glob(f"latest/h200-{n}.*")) for n in (580, 595))
    said = says(f"diff {old} {new} --profile {BASELINES}/programs/model.json -v", 0)
    assert "is now refused" in said and "calls of cuThreadExchangeStreamCaptureMode" not in said


def test_a_rollout_tells_of_a_new_defect_that_it_did_not_run(workspace, says):
    for side, version in (("old", "580.178.04"), ("new", "595.45.04")):
        save(workspace, f"{side}/r.json", a_record(a_case(), version=version))
    says("diff old new", 0, "Gets worse", "a host function", "not run: 2 defects")
    says("diff new old", 0, "A graph update keeps", absent=["a host function"])


def test_a_known_defect_that_hides_for_once_is_not_called_fixed():
    old = Terms().read(OLD)
    old.cases = [case for case in old.cases if case.name == "graph/conditional-spoilt.test"]
    lucky = CaseResult(old.cases[0].name, "pass", [], old.cases[0].variants)
    for version, is_fixed in (("595.45.04", False), ("600.1", True)):
        new = a_record(lucky, version=version)
        verdict = summary.of_diff(old, new, Terms().diff(old, new), Terms())
        assert ("fixed, crash or hang" in display.plain(screen.flat(verdict.parts))) == is_fixed


def test_a_rule_whose_own_variants_all_pass_did_not_break():
    case = a_case(status=lambda axes: "fail" if axes["args"] == "params" else "pass")
    case.rules = ["param.array.values", "param.extra.values"]
    assert broken.suspects(case, {}) == ["param.array.values"]


def test_a_long_name_does_not_push_the_mark_off_the_screen(workspace, says):
    for side, status in (("old", "pass"), ("new", "fail")):
        save(workspace, f"{side}.json", a_record(a_case("compiler/" + "x-" * 200, status)))
    says("diff old.json new.json --profile jax-training", 1, "[your program does this")


def diff_text(old, new):
    verdict = summary.of_diff(old, new, Terms().diff(old, new), Terms())
    return display.plain(screen.lines([verdict], verbose=False))


def test_many_regressions_with_one_cause_show_it_and_leave_out_what_failed_before():
    def run(status):
        cases = [a_case(f"x/{n}.test", status, sizes="1") for n in range(60)]
        cases += [a_case(f"y/{n}.test", "fail", sizes="1", why="long ago") for n in range(9)]
        for case in cases:
            for finding in case.failures:
                finding.kind, finding.call = "result", "cuOld" if case.area == "y" else "cuNew"
                finding.cause = f"{finding.call} returned UNKNOWN"
        return a_record(*cases)

    text = diff_text(run("pass"), run("fail"))
    assert "cuNew returned UNKNOWN (1,440 variants in 60 cases" in text
    assert "cuOld returned UNKNOWN (" not in text and rows(text, 100) <= screen.ROWS


@pytest.mark.parametrize("before", ["pass", "fail"])
def test_a_programs_output_is_called_the_same_only_if_it_was_compared(before):
    old, new = (a_record(a_case("your program", status)) for status in (before, "pass"))
    assert ("Your program ends well" in diff_text(old, new)) == (before == "pass")


def test_the_command_from_a_released_record_runs_a_case_that_faults_the_gpu():
    text = diff_text(*(Terms().read(path) for path in (OLD, NEW)))
    assert re.search(r"again .* sync/callback-after-fault.test .*--gpu-faults", text)
