"""From events to verdicts and exit codes, with a runner that answers on cue."""

import json
import subprocess

import pytest

GOOD = 'say("out = 5")\n# CHECK: out = 5\n'


def test_one_wrong_variant_among_24_fails_and_is_named(mocked):
    mocked.case("""
        # RULES: param.extra.values
        say("out = 6" if list(axes.values()) == ["extra", "thread", "getproc"] else "out = 5")
        # CHECK: out = 5
    """)
    done = mocked.run(".")
    assert done.returncode == 1
    assert "fails when args=extra and stream=thread and lookup=getproc (1 of 24" in done.stdout
    assert "expected  out = 5\n    actual    out = 6" in done.stdout
    assert "A correctly packed `extra` buffer" in done.stdout
    [case] = done.record.cases
    assert sorted(case.verdicts) == ["f"] + ["p"] * 23
    again = subprocess.run(
        case.findings[0].command, shell=True, env=mocked.env, capture_output=True, text=True
    )
    assert (again.returncode, "1 case, 1 variant " in again.stdout) == (1, True)


def test_prefixes_and_vary_values_choose_each_variants_checks(mocked):
    mocked.case("""
        vary = {"the-word": ["a.b", "{{c}}", "[[d]]"]}
        say(axes["the-word"] + " " + axes["args"])
        # PARAMS: [[the-word]] params
        # EXTRA: [[the-word]] extra
    """)
    done = mocked.run(".")
    assert (done.returncode, done.record.summary.variants) == (0, 72), done.stdout


def test_bom_crlf_tabs_and_odd_paths(mocked):
    path = mocked.write("my cäses/it's %s.test", "")
    text = (
        '\ufeff# Größe.\r\n#\tRUN:\t%run %s | %check %s \r\nsay("é = 5")\r\n# CHECK:\té = 5 \t\r\n'
    )
    path.write_bytes(text.encode())
    [case] = mocked.run("my cäses").record.cases
    assert (case.name, case.status, case.purpose) == ("it's %s.test", "pass", "Größe.")


@pytest.mark.parametrize(
    ("second", "first", "status"),
    [
        ("'overtook' if patience == 2 else 'waited'", "'waited'", "pass"),
        ("'overtook' if patience else 'undecided'", "'waited'", "pass"),
        ("'waited'", "'waited'", "fail"),
        ("'undecided'", "'waited'", "inconclusive"),
        ("'undecided' if patience else 'waited'", "'waited'", "inconclusive"),
        # An undecided line waives no other, and no retry hides what the first try proved.
        ("'undecided'", "'overtook'", "fail"),
        ("'overtook' if patience else 'waited'", "'waited' if patience else 'overtook'", "fail"),
    ],
)
def test_patience(mocked, second, first, status):
    mocked.case(f"""
        say("first " + ({first}))
        say("second " + ({second}))
        # CHECK: first waited
        # CHECK: second overtook
    """)
    done = mocked.run(".", "--only", "stream=null", "--only", "args=extra")
    assert [status for _, status in done.record.cases[0].each_variant()] == [status] * 2
    assert done.returncode == {"pass": 0, "fail": 1, "inconclusive": 2}[status]


@pytest.mark.parametrize("word", ["undecided", "waited"])
def test_retries_stop_after_three_variants_gained_nothing(mocked, word):
    mocked.case(f"log(patience)\nsay('second {word}')\n# CHECK: second overtook")
    mocked.run(".")
    assert (mocked.logged().count("1"), mocked.logged().count("2")) == (3, 3)


@pytest.mark.parametrize(("expected", "tries"), [("waited", "0"), ("overtook", "012")])
def test_counted_lines_are_tried_again_only_if_they_may_be_what_is_wrong(mocked, expected, tries):
    body = "log(patience)\nsay('work waited')\nsay('work waited')\nsay('sum = 1')"
    mocked.case(f"{body}\n# CHECK-COUNT-2: work {expected}\n# CHECK: sum = 2")
    assert mocked.run(".").returncode == 1
    assert set(mocked.logged()) == set(tries)


def test_a_full_gpu_is_no_failure_and_no_pass(mocked):
    mocked.case(f"event.update(inconclusive='the GPU is full', abandoned=True)\n{GOOD}")
    done = mocked.run(".")
    assert (done.returncode, done.record.cases[0].status) == (2, "inconclusive")
    assert mocked.run(".", "--allow-inconclusive").returncode == 0


def test_an_error_fails_whatever_the_transcript_says(mocked):
    error = {"message": "\x1b[2J", "line": 3, "call": "cuInit", "code": "NOT_SUPPORTED"}
    mocked.case(f"event['error'] = {error}\n{GOOD}")
    done = mocked.run(".")
    assert done.returncode == 1
    assert "\x1b" not in done.stdout


def test_features_and_xfail(mocked):
    mocked.case(f"# REQUIRES: gpu && sm-90, cuda-12.4\n{GOOD}", "has.test")
    mocked.case(f"# REQUIRES: cuda-12.5 || sm-100\n{GOOD}", "lacks.test")
    mocked.case(f"# UNSUPPORTED: !reference\n{GOOD}", "unsupported.test")
    mocked.case("# XFAIL: gpu\nsay('1')\n# CHECK: 2", "xfail.test")
    done = mocked.run(".")
    assert [c.status for c in done.record.cases] == ["pass", "unsupported", "unsupported", "fail"]
    assert done.returncode == 0
    assert mocked.run("lacks.test").returncode == 2
    assert mocked.run(mocked.case(f"# XFAIL: *\n{GOOD}")).returncode == 1


def test_observations_are_grouped_by_value(mocked):
    mocked.case(f"event['observations'] = [dict(name='code', value=axes['lookup'][0])]\n{GOOD}")
    [observation] = mocked.run(".").record.cases[0].observations
    assert [(seen.value, seen.count, seen.when) for seen in observation.values] == [
        ("d", 12, [{"lookup": ["dlsym"]}]),
        ("g", 12, [{"lookup": ["getproc"]}]),
    ]


@pytest.mark.parametrize(
    "selection",
    [["empty"], [".", "--only", "args=xtra"], [".", "--area", "x"], [".", "--rule", "param"]],
)
def test_selecting_no_case_exits_2(mocked, selection):
    mocked.case(GOOD)
    (mocked.folder / "empty").mkdir()
    done = mocked.run(*selection)
    assert (done.returncode, done.record) == (2, None)
    assert "no case was selected" in done.stdout


def test_thin_touches_every_case_and_axis_value(mocked):
    for name in ("x/a.test", "x/b.test", "y/a.test"):
        mocked.case(f'vary = {{"n": ["1", "2", "3"]}}\n{GOOD}', name)
    for name in ("x/isolated.test", "z/isolated.test"):
        mocked.case(f"isolated = True\n{GOOD}", name)
    cases = mocked.run(".", "--thin").record.cases
    assert [c.name for c in cases] == ["x/a.test", "x/b.test", "y/a.test", "z/isolated.test"]
    touched = {pair for case in cases for axes, _ in case.each_variant() for pair in axes.items()}
    assert len(touched) == 2 + 6 + 2 + 3
    assert sum(case.variants for case in cases) < 20


def test_quick_touches_every_area_and_each_value_that_cases_share(mocked):
    varied = {"x/a": "1 2", "x/b": "1 2 3 4 own", "x/c": "3 4", "y/a": "1", "y/b": "2"}
    for name, values in varied.items():
        mocked.case(f'vary = {{"n": {json.dumps(values.split())}}}\n{GOOD}', f"{name}.test")
    mocked.case(f'vary = {{"load": ["ptx", "file", "cubin"]}}\n{GOOD}', "x/loads.test")
    mocked.case(f"isolated = True\n{GOOD}", "z/isolated.test")
    assert len(mocked.run(".", "--quick").record.cases) == 7
    for number in range(30):
        mocked.case(GOOD, f"x/plain{number}.test")
    done = mocked.run(".", "--quick")
    cases = done.record.cases
    assert [c.name for c in cases] == ["x/b.test", "x/loads.test", "y/a.test", "z/isolated.test"]
    touched = {pair for case in cases for axes, _ in case.each_variant() for pair in axes.items()}
    assert len(touched - {("n", "own")}) == 2 + 6 + 2 + 4 + 3
    assert done.record.settings.quick


def test_names_stay_apart_and_follow_the_root(mocked):
    for name in ("one/a.test", "two/a.test", "suite/area/a.test"):
        mocked.case(GOOD, name)
    mocked.write("suite/rules.toml", "")
    cases = mocked.run("one", "two", "suite/area/a.test", "one/a.test").record.cases
    assert [case.name for case in cases] == ["area/a.test", "one/a.test", "two/a.test"]


def test_fail_fast_leaves_an_incomplete_record(mocked):
    mocked.case("say('1')\n# CHECK: 2")
    mocked.case(f"isolated = True\n{GOOD}", "b.test")
    done = mocked.run(".", "--fail-fast")
    assert (done.returncode, done.record.not_reached) == (1, ["b.test"])
    assert done.record.incomplete


ON_THE_DRIVER = "env OUT=5 %run %s > %t"  # lines that never use it get no verdict


@pytest.mark.parametrize(
    ("run", "status", "variants"),
    [
        ("env OUT=5 %run %s > %t && %check %s < %t", "pass", 24),
        ("env OUT=6 %run %s | %check %s", "fail", 24),
        ("env OUT=undecided %run %s | %check %s", "fail", 24),
        ("echo out 5 | %check %s", "pass", 1),
        ("echo out 57 | not %check %s", "pass", 1),
        ("false && echo out 5 | %check %s", "fail", 1),
        ("true || %check %s", "fail", 1),
    ],
)
def test_other_run_lines_go_to_lits_shell(mocked, run, status, variants):
    mocked.case(
        "say('out ' + os.environ['OUT'])\n# CHECK: out 5", "a b/a.test", f"{ON_THE_DRIVER}; {run}"
    )
    done = mocked.run(".")
    assert [(c.status, c.variants) for c in done.record.cases] == [(status, variants)], done.stdout


def test_a_pipeline_can_be_observed_but_not_an_empty_one(mocked):
    for name, source in (("lines", "printf 'a\\nb\\n'"), ("nothing", "true")):
        run = f"{ON_THE_DRIVER}; {source} | %check %s --observe x"
        mocked.case("# CHECK: observed x", f"{name}.test", run)
    lines, nothing = mocked.run(".").record.cases
    assert (lines.status, nothing.status) == ("pass", "fail")
    assert [(o.name, [v.value for v in o.values]) for o in lines.observations] == [("x", ["a; b"])]


def test_a_pipeline_that_exits_0_can_still_be_inconclusive(mocked):
    mocked.case("say('b undecided')\n# CHECK: b waited", run="env A=1 %run %s | %check %s")
    assert mocked.run(".").record.cases[0].status == "inconclusive"


def test_plain_lit_gives_the_same_verdicts(mocked):
    mocked.case("say(os.environ['CUDA_X'])\n# CHECK: passed on", "pass.test")
    mocked.case("say(axes['args'])\n# CHECK: params", "fail.test")
    mocked.case("say('b undecided')\n# CHECK: b waited", "open.test")
    mocked.case("say('1')", "unchecked.test")
    done = mocked.lit("-v", "-j3", ".", env={"CUDA_X": "passed on"})
    assert done.returncode == 1
    for expected in (
        "PASS: cuconform :: pass.test",
        "FAIL: cuconform :: fail.test",
        "fails when args=extra (12 of 24",
        "INCONCLUSIVE: cuconform :: open.test",
        "UNRESOLVED: cuconform :: unchecked.test",
        "no CHECK line",
    ):
        assert expected in done.stdout
    assert not list(mocked.folder.glob(".lit*"))
