"""`cuconform fuzz --kind kernels` and `--kind pipelines`."""

import re
from collections import Counter
from types import SimpleNamespace

import pytest

from cuconform import record
from cuconform.compiler import cures
from cuconform.fuzz import kernels
from cuconform.fuzz.search import Plan, Tally
from cuconform.support import layout


def faulty(fault):
    return {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}


def library():
    return layout.built("faults/libcuda-faults.so")


def search(workspace, *flags, fault=""):
    flags = ("--kind", "kernels", "--programs", 300, "--out", "record.json", *flags)
    done = workspace.cuconform("fuzz", "--driver", library(), *flags, env=faulty(fault))
    done.record = record.read(workspace.folder / "record.json") if done.returncode < 2 else None
    return done


def test_the_reference_agrees_with_the_oracle(workspace):
    done = search(workspace)
    assert done.returncode == 0, done.stdout
    assert done.record.cases[0].variants > 250


def test_a_miscompile_becomes_a_short_case_and_can_be_steered_round(workspace):
    fault = "miscompile-branch-signed"
    done = search(workspace, fault=fault)
    assert done.returncode == 1 and "level 0 is right" in done.stdout
    [path] = findings(workspace)
    assert "It is right with hidden operands of min/max.int" in path.read_text()
    assert path.read_text().count(";") < 16
    assert workspace.run(path, "--driver", library(), env=faulty(fault)).returncode == 1
    assert workspace.run(path, "--driver", "reference").returncode == 0
    exported = workspace.cuconform("export", path, "--driver", "reference", "--out", "a.cpp")
    assert exported.returncode == 0, exported.stdout
    again = search(workspace, "--avoid", "fuzz-findings", fault=fault)
    assert again.returncode == 0 and again.record.cases[0].variants > 200


def test_a_finding_names_the_cures_of_both_its_instructions(workspace):
    search(workspace, "--seed", 138, "--programs", 10, fault="miscompile-pair-abs")
    [path] = findings(workspace)
    assert re.findall("It is right with (.*)[.]", path.read_text()) == [
        "hidden operands of abs.int",
        "hidden results of mul/mad/fma.int beside abs.int",
    ]


def test_another_guise_of_a_known_defect_is_kept_but_is_no_finding(workspace):
    workspace.write("old.test", "# It is right with hidden operands of min/max.int beside fns.\n")
    done = search(workspace, "--avoid", "old.test", fault="miscompile-branch-signed")
    assert done.returncode == 1 and "no finding" in done.stdout
    assert "has the cures of old.test" in done.record.cases[0].findings[0].cause
    [path] = (workspace.folder / "fuzz-findings/repeats").iterdir()
    assert workspace.run(path, "--driver", "reference").returncode == 0


def test_a_search_starts_from_the_miscompiles_that_a_run_accepts(workspace):
    flags, fault = ("--seed", 1, "--programs", 10), "miscompile-pair-saturation"
    done = search(workspace, *flags, "--expect", "shipped-any", fault=fault)
    assert re.search(r"steer round \d\d known miscompiles", done.stdout)
    assert done.returncode == 0 and done.record.cases[0].status == "pass"
    done = search(workspace, *flags, fault=fault)
    assert done.returncode == 1 and "steer round" not in done.stdout


def test_no_cure_excuses_a_kernel_that_is_wrong_only_once(monkeypatch):
    tally, followed = Tally(variants=Counter(fail=1)), []
    search = SimpleNamespace(plan=Plan(), tallies={"kernels": tally})
    monkeypatch.setattr(kernels, "_follow_up", lambda *given: followed.append(given[-1]))
    defects = {"old.test": [cures.parsed("hidden operands of add")]}
    kernels._explain(search, SimpleNamespace(wrong=lambda _: {}), defects, {"k3": "thread 0"})
    assert followed == ["k3"] and tally.variants == {"fail": 1}


def test_a_known_defect_that_only_the_avoided_cures_bring_out_is_no_finding():
    tally = Tally(variants=Counter(fail=1))
    search = SimpleNamespace(plan=Plan(), tallies={"kernels": tally})
    own, shipped = map(cures.parsed, ("hidden operands of int", "hidden results of int"))
    written = kernels.write_kernels(range(3, 4), 0, [own], 90)
    batches = SimpleNamespace(
        wrong=lambda entries: {"k3": "thread 0"} if entries == written else {}
    )
    defects = {"own.test": [own], "compiler/found/old.test": [shipped]}
    kernels._explain(search, batches, defects, {"k3": "thread 0"})
    assert tally.variants == {"pass": 1}


def test_a_wrong_pipeline_becomes_one_plain_case(workspace):
    fault, flags = "miscompile-copies-one-short", ("--kind", "pipelines", "--programs", 80)
    done = search(workspace, *flags, fault=fault)
    assert done.returncode == 1 and done.record.cases[0].variants == 80
    [path] = [path for path in findings(workspace) if path.suffix == ".test"]
    assert re.search(r"copy='async', live=0,.* ahead=3,", " ".join(done.stdout.split()))
    assert workspace.run(path, "--driver", library(), env=faulty(fault)).returncode == 1
    assert workspace.run(path, "--driver", "reference").returncode == 0


def test_a_search_that_avoids_everything_is_no_pass(workspace):
    workspace.write("all.test", "# A kernel computes what its PTX says, with: \n")
    assert "no case ran" in (done := search(workspace, "--avoid", "all.test")).stdout
    assert done.returncode == 2


def findings(workspace):
    return list((workspace.folder / "fuzz-findings").iterdir())


def test_a_kernel_that_crashes_the_compiler_is_found_in_its_batch(workspace):
    done = search(workspace, "--max-findings", 1, "--programs", 100, fault="miscompile-crash")
    assert done.returncode == 1, done.stdout
    [path] = findings(workspace)
    assert path.read_text().splitlines()[0].endswith("with: sad.i32")
    assert done.record.cases[1].status == "crash"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--kind", "kernels", "--avoid", "absent"], "absent: cannot read it"),
        (["--kind", "kernels", "--avoid", "."], "holds no finding"),
        (["--avoid", "."], "--avoid is for --kind kernels"),
    ],
)
def test_bad_flags_are_named(workspace, flags, cause):
    done = workspace.cuconform("fuzz", "--driver", "reference", *flags)
    assert done.returncode == 2 and cause in done.stdout
