"""`cuconform diff` and `cuconform compare`."""

import json
import shutil
from dataclasses import replace

import pytest

from cuconform import record
from cuconform.options import RunOptions
from cuconform.runner import drivers
from cuconform.runner.events import Identity
from cuconform.support import layout
from cuconform.support.errors import CannotJudge
from cuconform.upgrade.changes import Kind
from cuconform.upgrade.diff import diff_records
from records import MATRIX, a_case, a_record, save

STEADY = a_case("x/steady.test")


def diff(old, new):
    runs = (a_record(STEADY, *filter(None, [case])) for case in (old, new))
    return diff_records(*runs, allow_inconclusive=True)


@pytest.mark.parametrize(
    ("before", "after", "kind", "code"),
    [
        ("pass", "fail", Kind.REGRESSION, 1),
        ("pass", "crash", Kind.REGRESSION, 1),
        ("unsupported", "timeout", Kind.REGRESSION, 1),
        ("pass", "unsupported", Kind.LOST, 1),
        ("pass", "inconclusive", Kind.LOST, 1),
        ("pass", None, Kind.LOST, 1),
        ("fail", None, Kind.LOST, 1),
        ("fail", "pass", Kind.FIX, 0),
        ("fail", "inconclusive", Kind.OTHER, 0),
        ("fail", "crash", Kind.REGRESSION, 1),
        ("fail", "timeout", Kind.REGRESSION, 1),
        ("crash", "fail", Kind.CHANGED, 0),
        ("unsupported", "pass", Kind.OTHER, 0),
        (None, "pass", Kind.ADDED, 0),
        (None, "fail", Kind.REGRESSION, 1),
    ],
)
def test_each_change_is_sorted_whether_of_a_case_or_of_some_variants(before, after, kind, code):
    whole = diff(*(status and a_case(status=status) for status in (before, after)))
    some = diff(
        *(
            a_case(status=lambda v, status=status: status if v["args"] == "extra" else "pass")
            for status in (before, after)
        )
    )
    for found in (whole, some):
        assert ([change.kind for change in found.changes], found.exit_code()) == ([kind], code)
    assert (some.changes[0].when, some.changes[0].count) == ([{"args": ["extra"]}], 24)


def test_a_case_that_already_failed_can_regress_in_other_variants():
    old, new = (
        a_case(status=lambda v, size=size: "fail" if v["size"] == size else "pass") for size in "12"
    )
    found = [(change.kind, change.when) for change in diff(old, new).changes]
    assert found == [(Kind.REGRESSION, [{"size": ["2"]}]), (Kind.FIX, [{"size": ["1"]}])]


def test_variants_are_paired_by_their_axes_and_an_edit_hides_nothing():
    def fails(axes):
        return "fail" if axes["size"] == "1" else "pass"

    found = diff(a_case(status=fails, sizes="123"), a_case(status=fails, sizes="21", hash="new"))
    lost, edited = found.changes
    assert (lost.kind, lost.when, lost.edited) == (Kind.LOST, [{"size": ["3"]}], True)
    assert edited.kind is Kind.EDITED


def test_an_observation_counts_only_when_strict_and_never_when_racy():
    found = diff(a_case(observe=lambda v: v["size"]), a_case(observe="1", seconds=9.0))
    (change,) = found.changes
    assert (change.before, change.after, change.when) == ("2", "1", [{"size": ["2"]}])
    assert (found.exit_code(), found.exit_code(strict=True)) == (0, 1)
    assert not diff(a_case(observe="1", racy=True), a_case(observe="2", racy=True)).changes


def test_a_diff_that_shows_nothing_is_no_pass():
    whole, cut = a_record(STEADY), a_record(STEADY, incomplete="interrupted", not_reached=["b"])
    undecided = a_record(a_case(status="inconclusive"))
    for old, new in ((whole, cut), (cut, whole), (a_record(), whole), (undecided, undecided)):
        assert diff_records(old, new).exit_code() == 2


@pytest.mark.parametrize("sides", [("open", "open"), ("open", "whole"), ("none", "whole")])
def test_a_run_that_had_no_verdict_gives_none_in_a_diff_or_a_report(workspace, sides):
    statuses = {
        "open": ("pass", "inconclusive"),
        "whole": ("pass",) * 2,
        "none": ("unsupported",) * 2,
    }
    for side, name in zip(("old", "new"), sides):
        cases = (a_case(f"x/{n}.test", status) for n, status in enumerate(statuses[name]))
        save(workspace, f"{side}/r.json", a_record(*cases))
    for pair in (("old/r.json", "new/r.json"), ("old", "new")):
        done = workspace.cuconform("diff", *pair)
        assert done.returncode == 2 and "not judged: in the old run" in done.stdout
    assert "No verdict" in workspace.cuconform("report", "old/r.json", "new/r.json").stdout
    lenient = workspace.cuconform("diff", "old", "new", "--allow-inconclusive")
    assert lenient.returncode == (2 if "none" in sides else 0)


def test_an_old_run_that_gave_up_hides_only_what_still_fails():
    old = a_record(a_case(status="crash"), gave_up="it crashed")
    codes = [diff_records(old, a_record(a_case(status=s))).exit_code() for s in ("pass", "fail")]
    assert codes == [0, 2]


def test_a_variant_that_fails_for_another_reason_is_shown():
    old, same, other = (
        a_case(status="fail", why=why) for why in ("at 0x7f001000", "at 0x7f002000", "wrong bytes")
    )
    assert not diff(old, same).changes
    (change,) = diff(old, other).changes
    assert (change.kind, change.findings[0].cause) == (Kind.CHANGED, "wrong bytes")
    assert (diff(old, other).exit_code(), diff(old, other).exit_code(strict=True)) == (0, 1)


def test_what_is_added_and_fails_is_no_regression_if_it_is_expected_or_nothing_new():
    few = a_case(status=lambda v: "fail" if v["args"] == "params" else None)
    other = a_case(status="fail", why=lambda v: "it broke" if v["args"] == "params" else "worse")
    assert diff(None, a_case(status="fail", expected_failure="known")).exit_code() == 0
    assert [diff(few, new).exit_code() for new in (a_case(status="fail"), other)] == [0, 1]


@pytest.mark.parametrize(
    ("after", "level", "code"),
    [
        ("loss nan", "", 1),
        ("loss 0.5", "", 1),
        ("no loss", "must", 1),
        ("loss 0.250001", "", 0),
        ("loss 0.5", "undoc", 0),
        ("loss -inf", "undoc", 1),
    ],
)
def test_the_result_of_a_users_program_may_change_only_by_rounding(after, level, code):
    old, new = (a_record(a_program(observe=value)) for value in ("loss 0.25", after))
    new.rules = {"x.rule": record.Rule(level, "")} if level else {}
    found = diff_records(old, new)
    assert (len(found.changes), found.exit_code()) == (1, code)


def test_a_result_that_the_old_run_did_not_observe_is_no_regression():
    assert diff_records(a_record(a_program()), a_record(a_program(observe="inf"))).exit_code() == 0


def a_program(**how):
    case = a_case(status=lambda v: "pass" if v == {**MATRIX[0], "size": "1"} else None, **how)
    return replace(case, programs=[{}], matrix=[{}], verdicts="p")


def test_a_search_that_no_longer_finds_a_failure_has_lost_nothing():
    def search(status, variants, *findings):
        return a_record(record.CaseResult("fuzz/order", status, [], variants), *findings)

    finding = a_case("fuzz/order-1a2b3c4d.test", "fail")
    old = search("fail", 900, finding)
    mended = diff_records(old, search("pass", 800))
    assert ([c.kind for c in mended.changes], mended.exit_code()) == ([Kind.FIX] * 2, 0)
    assert diff_records(search("pass", 800), old).exit_code() == 1
    assert diff_records(a_record(STEADY, *old.cases), a_record(STEADY)).of_kind(Kind.LOST)[1:]


def test_variants_that_cannot_differ_are_paired_and_never_lost():
    def fewer(status, **narrowing):
        def kept(axes):
            return status if {"args": "extra", **narrowing}.items() <= axes.items() else None

        return a_case(status=kept, alike={"args": {"extra": "params"}}, hash="new")

    def kinds(old, new):
        return [change.kind for change in diff(old, new).changes if change.kind is not Kind.EDITED]

    params = a_case(status=lambda v: "pass" if v["args"] == "params" else None)
    for old in (a_case(), params):
        assert kinds(old, fewer("pass")) == kinds(fewer("pass"), old) == []
        assert kinds(old, fewer("fail")) == [Kind.REGRESSION]
        assert kinds(old, fewer("pass", lookup="dlsym")) == [Kind.LOST]


def test_the_two_variants_of_a_case_that_needs_processes_may_move_with_an_edit():
    def ends(last, status="pass", **fields):
        rows = MATRIX[0], MATRIX[last]
        return a_case(
            status=lambda v: status if any(r.items() <= v.items() for r in rows) else None, **fields
        )

    assert [c.kind for c in diff(ends(6), ends(23, hash="new")).changes] == [Kind.EDITED]
    assert diff(ends(6), ends(23, "fail", hash="new")).of_kind(Kind.REGRESSION)[0].count == 4
    assert diff(ends(6), ends(23)).of_kind(Kind.LOST)
    assert diff(ends(6), ends(1, hash="new")).of_kind(Kind.LOST)


def test_an_interposer_that_one_lookup_bypasses_is_warned_about():
    run = a_record(STEADY)
    run.driver.preload = ["/shim"]
    run.driver.served_by = {"dlsym": {"/shim": ["cuInit"]}, "getproc": {"/lib": ["cuInit"]}}
    (warning,) = diff_records(run, run).warnings
    assert "serves nothing when lookup=getproc" in warning


def test_other_gpus_and_settings_are_warned_about():
    old, new = a_record(STEADY), a_record(STEADY, model="Other")
    new.settings.environment["CUDA_LAUNCH_BLOCKING"] = "1"
    gpu, setting = diff_records(old, new).warnings
    assert "models differ" in gpu and "CUDA_LAUNCH_BLOCKING is unset, then 1" in setting
    old.driver.reference = True
    assert "old record is from the CPU reference" in diff_records(old, new).warnings[0]


@pytest.mark.parametrize(
    ("status", "variants", "code", "words"),
    [
        ("pass", 48, 0, "no difference"),
        ("fail", 48, 1, "pass -> fail"),
        ("pass", 2, 1, "lost coverage: x/a"),
    ],
)
def test_a_record_needs_only_the_required_fields(workspace, status, variants, code, words):
    case = {"name": "x/a.test", "status": status, "rules": [], "variants": variants}
    summary = {"cases": 0, "variants": 0, "seconds": 0.0}
    minimal = {"format": 1, "driver": {"path": "/a"}, "summary": summary, "cases": [case]}
    workspace.write("new.json", json.dumps(minimal))
    save(workspace, "old.json", a_record(a_case(observe="1")))
    done = workspace.cuconform("diff", "old.json", "new.json", "--strict")
    assert done.returncode == code and words in done.stdout


def test_folders_are_paired_by_gpu_and_not_by_file_name(workspace):
    for gpu in range(3):
        status = "fail" if gpu == 0 else "pass"
        save(workspace, f"old/{gpu}.json", a_record(a_case(status=status), gpu=gpu))
        save(workspace, f"new/{2 - gpu}.json", a_record(a_case(status=status), gpu=gpu))

    def check(code, words):
        done = workspace.cuconform("diff", "old", "new")
        assert done.returncode == code and words in done.stdout, done.stdout

    check(0, "3 GPUs paired: 3 clean")
    save(workspace, "new/0.json", a_record(a_case(status="crash"), gpu=2))
    check(1, "1 GPU: n1:2\n  Regression")
    save(workspace, "new/0.json", a_record(a_case(), gpu=1))
    check(2, "records of one GPU")
    workspace.write("new/0.json", '{"format": 1, "dri')
    check(2, "new/0.json: truncated")
    (workspace.folder / "new/0.json").unlink()
    check(1, "no new record: n1:2")


def test_compare_tells_steady_differences_from_intermittent_ones(mocked):
    on_b = "'/b' in os.environ.get('LD_LIBRARY_PATH', '')"
    once = f"{on_b} and not os.path.exists('seen') and not open('seen', 'w').close()"
    for name, broken in (("same", "False"), ("always", on_b), ("once", once)):
        mocked.case(
            f"log('{name}')\nsay('no' if {broken} else 'ok')\n# CHECK: ok", f"s/{name}.test"
        )
    for name in "ab":
        mocked.write(f"{name}/libcuda.so.1", "")
    quiet = {"LD_LIBRARY_PATH": ""}
    done = mocked.cuconform("compare", "a", "b", "--cases", "s", "--out", "out", env=quiet)
    assert done.returncode == 1, done.stdout
    assert "(24 variants) [steady: seen again in 2 of 2 reruns]" in done.stdout
    assert "(1 variant) [intermittent: seen again in 0 of 2 reruns]" in done.stdout
    assert "kernel module stayed the same" in done.stdout
    assert mocked.logged().count("same") == 48
    assert mocked.logged().count("once") < 60  # only the variant that differed runs again
    runs = [record.read(path) for path in sorted((mocked.folder / "out").iterdir())]
    assert [run.summary.statuses for run in runs] == [{"pass": 3}, {"fail": 2, "pass": 1}]


def test_compare_checks_every_driver_before_it_runs_one(mocked):
    mocked.case("log('ran')\nsay('ok')\n# CHECK: ok")
    for words in (["system"], ["system", "missing.so"]):
        assert mocked.cuconform("compare", *words, "--cases", "a.test").returncode == 2
    assert not mocked.logged()


def test_compare_gives_no_verdict_on_a_folder_whose_jit_was_not_loaded(mocked):
    mocked.case("say('ok')\n# CHECK: ok")
    for name in ("libcuda.so.1", "libnvidia-ptxjitcompiler.so.1"):
        mocked.write(f"new/{name}", "")
    done = mocked.cuconform("compare", "system", "new", "--cases", "a.test")
    assert done.returncode == 2 and "JIT library was never loaded" in done.stdout


def test_a_folder_that_loads_the_jit_of_another_release_is_refused(workspace):
    library = workspace.write("new/libcuda.so.1", "")
    own = workspace.write("new/libnvidia-ptxjitcompiler.so.1", "")
    event = Identity(str(library), 13000, libraries=[str(own)])
    options = RunOptions(driver=str(library.parent))
    assert drivers.identity(event, options)[0].libraries == [str(own)]
    with pytest.raises(CannotJudge, match="not its own JIT"):
        drivers.identity(Identity(str(library), 13000, libraries=[f"/usr/lib/{own.name}"]), options)


def test_compare_applies_an_interposer_to_the_second_side_alone(workspace):
    shutil.copy(layout.reference(), workspace.folder / "shim.so")
    flags = ("--preload", "shim.so", "--cases", "params/scalars.test", "--quick", "--out", "out")
    done = workspace.cuconform("compare", "reference", *flags)
    assert done.returncode == 0, done.stdout
    runs = [record.read(path) for path in sorted((workspace.folder / "out").iterdir())]
    assert [len(run.driver.preload) for run in runs] == [0, 1]
