"""`cuconform run --expect` and `cuconform expect`."""

import random
from pathlib import Path

import pytest

from cuconform.cases import known
from cuconform.judging import accepted
from cuconform.record import Settings
from cuconform.support.errors import CannotJudge
from records import a_case, a_record, save

HERE = Path(__file__).parent


def entries(workspace, text):
    return known.read(workspace.write("known.toml", f"format = 1\n[[failure]]\n{text}"))


def extra_fails(axes):
    return "fail" if axes["args"] == "extra" else "pass"


@pytest.mark.parametrize(
    ("keys", "excused", "stale"),
    [
        ('case = "x/*"\nwhen = {args = "extra"}', True, False),
        ('rule = "x"\nwhen = {args = "extra"}\ndriver = ">=999, <=1000"', True, False),
        ('case = "x/a.test"\ncuda = "12.4"', True, True),
        ('case = "x/a.test"\nintermittent = true', True, False),
        ('case = "x/a.test"\nwhen = {args = "extra", size = 1}', False, False),
        ('case = "x/a.test"\nwhen = {args = "extra"}\nstatus = "crash"', False, False),
        ('case = "x/a.test"\nwhen = {argz = "extra"}', False, False),
        ('case = "x/a.test"\ndriver = ">1000.1"', False, False),
        ('case = "x/a.test"\ncuda = "<12.4"', False, False),
        ('case = "x/a.test"\nrule = "y"', False, False),
    ],
)
def test_an_entry_excuses_exactly_what_it_names(workspace, keys, excused, stale):
    case = a_case(status=extra_fails)
    accepted.apply(entries(workspace, f'{keys}\nreason = "why"'), a_record().driver, case)
    assert (not case.failed, bool(case.unexpected_pass)) == (excused, stale)


def test_a_driver_without_a_version_is_in_no_range():
    assert known.in_range("580.95.05", "<580.178") and not known.in_range("", "<580.178")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('case = "a"', "needs a 'reason'"),
        ('reason = "r"', "needs a 'case' or a 'rule'"),
        ('case = "a"\nreason = "r"\nwehn = {a = "b"}', "did you mean 'when'"),
        ('case = "a"\nreason = "r"\nwhen = []', "empty 'when'"),
        ('case = "a"\nreason = "r"\ndriver = "~580"', "range '~580'"),
        ('case = "a"\nreason = "r"\ndriver = 580', "'driver' is not a string"),
        ('case = "a"\nreason = "r"\nstatus = "pass"', "'status' other than"),
        ('case = "a"\nreason = "r"\n[[defect]]\ntitle = "t"\nharm = "some"', "'harm' other than"),
        (
            '[[defect]]\ntitle = "t"\nharm = "crash"\nfailure = {case = "a", status = "fail"}',
            "defect 1 has a failure without .* what it 'prints'",
        ),
        ("case = ", "cannot read"),
    ],
)
def test_a_bad_entry_is_refused_with_its_file_and_cause(workspace, text, cause):
    with pytest.raises(CannotJudge, match=rf"known\.toml: .*{cause}"):
        entries(workspace, text)


def test_the_format_is_versioned_and_the_shipped_file_follows_it(workspace):
    for text, cause in (("", "lacks 'format = 1'"), ("format = 2", "newer")):
        with pytest.raises(CannotJudge, match=cause):
            known.read(workspace.write("known.toml", text))
    for entry in known.read(known.SHIPPED):
        assert (known.SHIPPED.parent / entry.case).is_file()
        assert entry.defect.seen and entry.defect.avoid, entry.case
        assert not set("*?") & set("".join([entry.case, entry.error, *entry.prints])), entry.case


def test_a_written_file_covers_failures_with_no_pattern_and_no_others(workspace):
    chance = random.Random(1)
    case = a_case(
        'x/[a]"\x7fé.test', lambda _: chance.choice(["pass", "fail", "crash"]), sizes="1234"
    )
    run = a_record(case)
    assert not case.findings[0].when
    save(workspace, "r.json", run)
    assert workspace.cuconform("expect", "r.json", "--out", "k.toml").returncode == 0
    accepted.apply(known.read(workspace.folder / "k.toml"), run.driver, case)
    assert (case.expected_failure, case.unexpected_pass) == ("it broke", "")
    assert workspace.cuconform("expect", "r.json", "--out", "k.toml").returncode == 2


def written(workspace, run):
    save(workspace, "r.json", run)
    done = workspace.cuconform("expect", "r.json", "--out", "k.toml", "--force")
    assert done.returncode == 0, done.stdout

    def excuses(case):
        accepted.apply(known.read(workspace.folder / "k.toml"), run.driver, case)
        return not case.failed

    return excuses


@pytest.mark.parametrize(
    ("settings", "others"),
    [
        (Settings(only={"args": ["extra"]}), None),
        (Settings(thin=True), None),
        (Settings(quick=True), None),
        (Settings(), "unsupported"),
        (Settings(), "inconclusive"),
    ],
)
def test_a_written_entry_excuses_no_variant_that_was_not_seen_to_fail(workspace, settings, others):
    seen = a_case(status=lambda axes: "fail" if axes["args"] == "extra" else others)
    excuses = written(workspace, a_record(seen, settings=settings))
    assert excuses(a_case(status=extra_fails)) and not excuses(a_case(status="fail"))


def test_a_written_entry_excuses_no_other_failure_of_its_variants(workspace):
    excuses = written(workspace, a_record(a_case(status="fail", why="[a] at 0x7f001000")))
    assert excuses(a_case(status="fail", why="[a] at 0x7f552000"))
    assert not excuses(a_case(status="fail", why="wrong bytes"))
    assert not excuses(a_case(status="fail", why="a at 0x7f001000"))
    assert not excuses(a_case(status="crash", why="[a] at 0x7f001000"))


def test_what_a_driver_prints_is_no_wildcard(workspace):
    excuses = written(workspace, a_record(a_case(status="fail", why="[*] * ?")))
    tried = ("[*] * ?", "[*] x ?", "[*] * x", "* * ?")
    assert [excuses(a_case(status="fail", why=why)) for why in tried] == [True] + [False] * 3


def test_no_entries_are_written_from_a_run_that_did_not_finish(workspace):
    for ending in ({"incomplete": "interrupted"}, {"not_reached": ["b"]}, {"gave_up": "it hung"}):
        save(workspace, "r.json", a_record(a_case(status="fail"), **ending))
        done = workspace.cuconform("expect", "r.json")
        assert done.returncode == 2 and "did not finish" in done.stdout


@pytest.mark.parametrize("name", ["shipped", "written"])
def test_the_files_of_the_first_release_keep_their_meaning(name):
    released = known.read(HERE / f"released/known-failures-{name}.toml")
    run = a_record(version="595.45.04")
    for status, why, excused in (("fail", "a", True), ("fail", "b", True), ("crash", "a", False)):
        case = a_case("sync/callback-after-fault.test", status, why=why)
        accepted.apply(released, run.driver, case)
        assert case.failed != excused


@pytest.mark.parametrize(
    ("name", "keys", "excused"),
    [
        ("params/scalars.test", 'line = 12\ncause = "it broke"', True),
        ("params/scalars.test", 'line = 14\ncause = "it broke"', False),
        ("params/scalars.test", "line = 12", False),
        ("mine.test", 'line = 12\ncause = "it broke"', False),
    ],
)
def test_an_entry_outlasts_our_own_small_edits_of_a_case(workspace, name, keys, excused):
    case = a_case(name, "fail")
    case.findings[0].line = 10
    accepted.apply(entries(workspace, f'case = "*"\n{keys}\nreason = "r"'), a_record().driver, case)
    assert case.failed != excused


def test_a_known_failure_keeps_a_run_green_until_it_spreads(mocked):
    def run(broken, *flags, says="no"):
        mocked.case(f"say('{says}' if {broken} else 'ok')\n# CHECK: ok")
        return mocked.run("a.test", *flags)

    assert run("axes['args'] == 'extra'").returncode == 1
    mocked.cuconform("expect", "record.json", "--out", "k.toml")
    same = run("axes['args'] == 'extra'", "--expect", "k.toml")
    assert (same.returncode, same.record.cases[0].status) == (0, "fail")
    assert (
        run("axes['args'] == 'extra'", "--expect", "k.toml", "--only", "lookup=getproc").returncode
        == 0
    )
    assert run("axes['args'] == 'extra'", "--expect", "k.toml", says="worse").returncode == 1
    assert run("True", "--expect", "k.toml").returncode == 1
    fixed = run("False", "--expect", "k.toml")
    assert fixed.returncode == 0 and "XPASS a.test: 12 variants passed" in fixed.stdout


def test_an_entry_excuses_no_other_text_in_any_of_its_variants(mocked):
    def run(said, *flags):
        mocked.case(f"say({said})\n# CHECK: ok\n")
        return mocked.run("a.test", *flags).returncode

    assert run("'old'") == 1
    mocked.cuconform("expect", "record.json", "--out", "known.toml")
    expect = ("--expect", "known.toml")
    assert run("'old'", *expect, "--only", "args=extra") == 0
    assert run("'new'", *expect, "--only", "args=extra") == 1
    assert run("'new' if axes['args'] == 'extra' else 'old'", *expect) == 1


def test_work_that_overtook_is_a_finding_apart_from_work_that_waited(mocked):
    mocked.case(
        "say('w ' + ('overtook' if axes['args'] == 'extra' else 'waited'))\n# CHECK: w done\n"
    )
    [case] = mocked.run("a.test").record.cases
    assert sorted(finding.actual for finding in case.findings) == ["w overtook", "w waited"]
