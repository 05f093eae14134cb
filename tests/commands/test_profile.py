"""`--profile` marks what concerns a program, and changes no verdict."""

import json
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from cuconform.cases import functions, known
from cuconform.profiles import model, triggers
from cuconform.record import function_of
from cuconform.support import layout
from records import a_case, a_record, save

# As the first release with profiles wrote it. It must open for good.
SAMPLE = Path(__file__).with_name("released") / "profile.json"


def a_profile(workspace, name="p.json", **calls):
    counts = {symbol: model.Function(count) for symbol, count in calls.items()}
    return workspace.write(
        name, model.dumps(model.Profile("p", counts, ended="exited with code 0"))
    )


def failing_in(name, call):
    case = a_case(name, "fail")
    case.findings[0].call = call
    return case


@pytest.fixture
def upgrade(workspace):
    names = {"x/a.test": "cuRare", "x/b.test": "cuMemsetD8Async", "x/c.test": "cuLaunchKernel_ptsz"}
    save(workspace, "old/1.json", a_record(*map(a_case, names)))
    new = a_record(*(failing_in(*each) for each in names.items()), version="1000.2")
    save(workspace, "new/1.json", replace(new, functions=["cuLaunchKernel", "cuMemsetD8Async"]))
    a_profile(workspace, cuLaunchKernel=1200, cuMemsetD8Async_ptsz=3, cuMemAdvise_v2=1)


@pytest.mark.parametrize("command", ["diff old/1.json new/1.json", "diff old new", "fleet new"])
def test_failures_are_marked_and_ranked_and_all_still_count(upgrade, says, command):
    said = says(f"{command} --profile p.json", 1, "which no case here checks: cuMemAdvise\n")
    marks = re.findall(r"your program does this \(.*?\)|not seen in your program", said)
    assert marks[:3] == [
        "your program does this (1,200 calls of cuLaunchKernel)",
        "your program does this (3 calls of cuMemsetD8Async)",
        "not seen in your program",
    ]
    assert said.rindex("x/c.test") < said.rindex("x/b.test") < said.rindex("x/a.test")


@pytest.mark.parametrize("suffix", ["html", "md", "xml"])
@pytest.mark.parametrize("records", ["old/1.json new/1.json", "new/1.json", "new"])
def test_every_report_has_the_marks(upgrade, workspace, says, records, suffix):
    says(f"report {records} --profile p.json --out r.{suffix}", 0)
    text = (workspace.folder / f"r.{suffix}").read_text()
    assert "1,200 calls of cuLaunchKernel" in text and "not seen in your program" in text


def test_a_regression_that_no_program_meets_stays_one(upgrade, workspace, says):
    a_profile(workspace, "q.json", cuInit=1)
    says("diff old new --profile q.json", 1, "x/a.test", absent=["does this"])
    says("diff old new --profile q.json --profile p.json", 1, "cuLaunchKernel: 1,200 in p.json)")


def test_a_run_marks_its_failures(workspace):
    workspace.case("cuCtxSetLimit(999, 0)\nwhether 1 > 0\n# CHECK: 1 > 0: yes")
    a_profile(workspace, cuCtxSetLimit=2)
    done = workspace.run("a.test", "--driver", "reference", "--thin", "--profile", "p.json")
    assert done.returncode == 1
    assert "a.test [your program does this (2 calls of cuCtxSetLimit)]" in done.stdout


def test_known_defects_go_by_their_triggers(workspace, says):
    save(workspace, "fleet/1.json", a_record(a_case(), version="580.178.04"))
    a_profile(workspace, cuGraphNodeSetEnabled=4)
    met = "loses its arguments [your program does this (4 calls of cuGraphNodeSetEnabled)]"
    spared = "no miscompile of the driver's concerns your program"
    says("fleet fleet --profile p.json", 0, met, spared, absent=["A memset node"])
    says("fleet fleet -v --profile p.json", 0, "disabled still runs [not seen in your program]")
    says("fleet fleet --profile jax-training", 0, "miscompiles [your program does")


def test_each_known_defect_has_a_trigger_of_real_functions():
    header = [name for names in functions.by_area().values() for name in names]
    for defect in (entry.defect for entry in known.read(layout.KNOWN_FAILURES)):
        assert defect.trigger, defect.title
        for name in re.findall(r"\bcu[A-Z][\w*]*", " ".join(defect.trigger)):
            pattern = function_of(name, revised=False)
            assert any(fnmatchcase(each, pattern) for each in header), name


@pytest.mark.parametrize(
    ("trigger", "count"),
    [
        (["cuLaunchKernel"], 26812),
        (["cuGraphLaunch|cuGraphDestroy"], 67),
        (["cuGraphLaunch", "cuGraphExecUpdate"], 0),
        (["cuGraphLaunch", "cuGraphExecUpdate or cuStream* flags=0x1"], 51),
        (["cuMemcpyHtoDAsync from=pinned bytes<=64"], 8),
        (["cuMemcpyHtoDAsync from=pageable bytes<=64"], 0),
        (["cuMemcpyHtoD* bytes>=65536"], 5),
        (["cuOccupancyMaxActiveClusters !CU_LAUNCH_ATTRIBUTE_CLUSTER_*"], 0),
        ([triggers.COMPILES], 0),
    ],
)
def test_triggers_on_the_released_sample(trigger, count):
    triggers.check(trigger)
    assert triggers.count(model.read(str(SAMPLE)), trigger) == count


def test_the_released_sample_opens_whole():
    assert json.loads(model.dumps(model.read(str(SAMPLE)))) == json.loads(SAMPLE.read_text())


def test_each_example_program_has_its_shipped_profile():
    programs = Path(__file__).resolve().parents[2] / "docs/examples/programs"
    assert model.shipped() == sorted(path.stem for path in programs.glob("*.py"))
    assert all(model.read(name).succeeded for name in model.shipped())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a profile"),
        ('{"format": 1, "cases": []}', "not a profile"),
        ('{"format": 2, "program": "", "functions": {}}', "of format 1, not 2"),
        ('{"format": 1, "program": "", "functions": {}}', "holds no call"),
        ('{"format": 1, "program": "", "functions": {"cuInit": {"calls": "x"}}}', "not an integer"),
    ],
)
def test_a_bad_profile_is_refused_before_any_work(workspace, says, text, words):
    workspace.write("p.json", text)
    says("run --driver absent --profile p.json", 2, words)
    says("run --profile absent", 2, "there is no profile absent; those shipped are cupy-solver")
