"""Verdicts on costs, from made-up samples. Only faults that sleep are really timed."""

import json
import random
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import pytest

from cuconform import record, suite
from cuconform.cases import selection
from cuconform.costs import reported, verdict
from cuconform.options import RunOptions, Selection
from cuconform.profiles import marks, model
from cuconform.record import Figure, function_of
from cuconform.runner import company
from cuconform.support import layout
from cuconform.upgrade import turns
from records import a_case, a_record, save

MIB = 2**20
CASE = "cost/a.test"


def a_time(*samples, name="launch", taken="a", calls=("cuLaunchKernel",), pace=1000):
    count = len(samples)
    fields = [*calls], CASE, "", [*samples], [pace] * count, taken * count
    return Figure(name, "ns", "time", "lower", 0, *fields)


def an_amount(value, kind="device memory", unit="B", better="lower"):
    return Figure("held", unit, kind, better, case=CASE, samples=[value])


def measured(workspace, name, *figures, processor="one", **fields):
    run = a_record(a_case(CASE), figures=[*figures], **fields)
    run.host.processor = processor
    save(workspace, name, run)


def noisy(chance, count, factor=1.0, shared=0.3):
    """As on a GPU's host: 4% of noise, and a core that at times is shared and much slower."""
    paces = [1600 if chance.random() < shared else 1000 for _ in range(count)]
    return [(factor * 3 * pace * chance.lognormvariate(0, 0.04), pace) for pace in paces]


def words(pairs, margins):
    return [verdict.judge(a_time(), old, new, margins).word for old, new in pairs]


@pytest.mark.parametrize(("count", "margins"), [(3, verdict.APART), (8, verdict.IN_TURN)])
def test_noise_is_seldom_a_change(count, margins):
    chance = random.Random(1)
    found = words(((noisy(chance, count), noisy(chance, count)) for _ in range(1000)), margins)
    assert found.count("worse") + found.count("better") <= 5 and found.count("same") > 900


def test_a_fifth_slower_is_shown_in_turns():
    chance = random.Random(2)
    pairs = ((noisy(chance, 8), noisy(chance, 8, 1.2)) for _ in range(300))
    assert words(pairs, verdict.IN_TURN).count("worse") >= 270


def test_slow_samples_that_the_pace_does_not_explain_hide_no_fifth():
    old = [(time, 1000) for time in (550, 577, 558, 1544, 549, 900)]
    new = [(time, 1000) for time in (899, 662, 655, 694, 674, 2138)]
    found = verdict.judge(a_time(), old, new, verdict.IN_TURN)
    assert found.word == "worse" and 1.15 < found.ratio < 1.25
    assert verdict.judge(a_time(), old, new, verdict.APART).word == "undecided"


def test_a_double_time_is_shown_though_few_samples_had_their_core():
    old = [(600, 1500), (950, 2400), (990, 2500), (940, 2350), (9000, 29000)]
    new = [(1900, 2400), (1950, 2500), (1880, 2300), (2000, 2550), (1930, 2450)]
    found = verdict.judge(a_time(), old, new, verdict.IN_TURN)
    assert found.word == "worse" and 1.5 < found.low < found.high < 3


def test_a_core_that_was_shared_all_along_is_not_worse():
    chance = random.Random(3)
    pairs = ((noisy(chance, 3, shared=0), noisy(chance, 3, shared=1)) for _ in range(300))
    assert "worse" not in words(pairs, verdict.APART)


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        (a_time(3000, 3100, 3200), a_time(6000, 6200, 6400), 1, "3.10 µs -> 6.20 µs [x2 (1.44 to"),
        (a_time(540, 550, 560), a_time(1100, 1150, 1170), 0, "costs: 1 worse"),  # by under 1 µs
        (a_time(6000, 6200, 6400), a_time(3000, 3100, 3200), 0, "costs: 1 better"),
        (a_time(3000, 3100, 3200), a_time(3100, 6200, 6400), 0, "costs: 1 undecided"),
        (a_time(3000), a_time(6000), 0, "costs: 1 undecided"),
        (a_time(3000), a_time(1e6), 1, "Regression in cost"),
        (an_amount(100 * MIB), an_amount(116 * MIB), 1, "100 MiB -> 116 MiB"),
        (an_amount(100 * MIB), an_amount(115 * MIB), 0, "costs: 1 worse"),
        (an_amount(500 * MIB), an_amount(520 * MIB), 0, "costs: 1 worse"),
        (an_amount(0), an_amount(16 * MIB), 1, "0 B -> 16.0 MiB"),
        (an_amount(80 << 30, "", better="higher"), an_amount(79 << 30, "", better="higher"), 1, ""),
        (an_amount(0, "descriptors", ""), an_amount(100, "descriptors", ""), 1, "0 -> 100"),
        (an_amount(16, "", "registers"), an_amount(32, "", "registers"), 0, "costs: 1 worse"),
    ],
)
def test_only_what_a_user_would_feel_gives_exit_1(workspace, says, old, new, code, said):
    measured(workspace, "old.json", old)
    measured(workspace, "new.json", new)
    says("diff old.json new.json", code, said)


def test_the_last_line_counts_each_felt_cost_of_a_case(workspace, says):
    for name, time in (("old.json", 3000), ("new.json", 9000)):
        measured(workspace, name, *(a_time(time, time, time, name=each) for each in "ab"))
    says("diff old.json new.json", 1, "costs that a user would feel: 2")


@pytest.mark.parametrize(("sitting", "said"), [("one", "1 worse"), ("another", "1 same")])
def test_only_turns_of_one_sitting_get_narrow_margins(workspace, says, sitting, said):
    measured(workspace, "old.json", a_time(*range(3000, 3080, 10), taken="t"), sitting="one")
    measured(workspace, "new.json", a_time(*range(3600, 3680, 10), taken="t"), sitting=sitting)
    says("diff old.json new.json", 0, said)


@pytest.mark.parametrize(
    ("taken", "fields", "code", "why"),
    [
        ("a", {"processor": "another"}, 0, "the processors differ"),
        ("a", {"model": "Another GPU"}, 0, "the GPUs differ"),
        ("b", {"busy": "another process had the GPU"}, 2, "another process had the GPU"),
    ],
)
def test_unlike_or_busy_machines_are_undecided(workspace, says, taken, fields, code, why):
    measured(workspace, "old.json", a_time(3000, 3100, 3200))
    measured(workspace, "new.json", a_time(1e6, 1e6, 1e6, taken=taken), **fields)
    says("diff old.json new.json", code, why, "costs: 1 undecided", absent=["worse"])
    says("diff old.json new.json --allow-inconclusive", 0)


@pytest.mark.parametrize(("earlier", "code", "said"), [(9e3, 0, "undecided"), (3e4, 1, "worse")])
def test_slow_turns_count_only_if_earlier_samples_agree(workspace, says, earlier, code, said):
    for name, first, turn in (("old.json", 9e3, 9e3), ("new.json", earlier, 3e4)):
        figure = replace(a_time(*[first] * 3, turn, turn), taken="aaatt")
        measured(workspace, name, figure, sitting="one")
    says("diff old.json new.json -v", code, f"{said}: ")


def test_a_felt_change_that_earlier_samples_barely_bear_out_gets_more_turns():
    old = replace(a_time(3100, 3150, 3200, 2000, 2000), taken="aaatt")
    new = replace(a_time(*[3400] * 5), taken="aaatt")
    assert turns._is_open(old, new, a_record())


def test_a_gross_change_with_one_quick_sample_is_told_of(workspace, says):
    measured(workspace, "old.json", a_time(2000, 2000, 2000))
    measured(workspace, "new.json", a_time(2000, 2e4, 2e4))
    says("diff old.json new.json", 0, "1 of the costs cannot be judged: most samples are")


def test_samples_from_a_busy_machine_refute_no_slowdown(workspace, says):
    for name, first, turn in (("old.json", 9e4, 9e3), ("new.json", 9e4, 3e4)):
        figure = replace(a_time(*[first] * 3, turn, turn), taken="bbbtt")
        measured(workspace, name, figure, sitting="one")
    says("diff old.json new.json -v", 1, "worse: ")


def test_one_quiet_sample_among_busy_ones_does_not_hide_an_alarm(workspace, says):
    old = a_time(3000, 3100, 3200)
    old.taken = "abb"
    measured(workspace, "old.json", old)
    measured(workspace, "new.json", a_time(1e6, 1e6, 1e6, taken="b"))
    says("diff old.json new.json", 2, "the machine was busy")


@pytest.mark.parametrize(("used", "busy"), [("0 MiB", ""), ("612 MiB", "had the GPU"), ("N/A", "")])
def test_memory_in_use_shows_another_process(workspace, monkeypatch, used, busy):
    workspace.write("nvidia-smi", f"#!/bin/sh\necho {used}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(workspace.folder))
    run = a_record()
    figures = [an_amount(MIB), an_amount(MIB, "host memory")]
    why = company.Company(run.driver, run.gpu).label(figures, "a")
    assert busy in why and [each.taken for each in figures] == ["b" if busy else "a", "a"]


@pytest.mark.parametrize(
    ("old", "calls", "code", "said"),
    [
        (500, {"cuLaunchKernel_ptsz": 10**6}, 1, "makes 1,000,000, which adds up to 500 ms"),
        (500, {"cuLaunchKernel": 100}, 0, "your program makes 100"),
        (5000, {"cuLaunchKernel": 100}, 0, "your program makes 100"),
        (5000, {"cuLaunchKernel": 10**4}, 1, "adds up to 10.0 ms"),
        (5000, {"cuInit": 1}, 0, "not seen in your program"),
    ],
)
def test_a_profile_weighs_a_time(workspace, says, old, calls, code, said):
    measured(workspace, "old.json", a_time(old, old, old))
    measured(workspace, "new.json", a_time(2 * old, 2 * old, 2 * old))
    functions = {name: model.Function(count, count * 1e-6) for name, count in calls.items()}
    workspace.write("mine.json", model.dumps(model.Profile("mine", functions, seconds=10)))
    says("diff old.json new.json --profile mine.json", code, said)


def test_only_an_unseen_call_of_the_same_function_may_hide_a_cost(workspace, says):
    measured(workspace, "old.json", a_time(5000, 5000, 5000))
    slower = a_time(10000, 10000, 10000)
    measured(workspace, "new.json", slower)
    for unseen, code in (("cuLinkCreate", 0), (f"{slower.calls[0]}_v9", 1)):
        profile = model.Profile("mine", {"cuInit": model.Function(1, 1e-6)}, unseen=[unseen])
        workspace.write("mine.json", model.dumps(profile))
        says("diff old.json new.json --profile mine.json", code)
        mark = marks.Programs({"mine": profile}).mark(slower.calls)
        assert mark.rank == (marks.UNKNOWN if code else marks.UNSEEN)


def test_a_fleet_names_the_node_that_is_slow_among_its_like(workspace, says):
    for number in range(4):
        measured(workspace, f"old/{number}.json", a_time(3000, 3100, 3200), node=f"n{number}")
        factor = 3 if number == 2 else 1 + number / 20
        times = a_time(3000 * factor, 3100 * factor, 3200 * factor)
        measured(workspace, f"new/{number}.json", times, node=f"n{number}")
    measured(workspace, "old/x.json", a_time(9e3, 9e3, 9e3), node="other", processor="slower")
    says("fleet old", 0, absent=["its like"])
    said = says("fleet new", 1, "costs more than its like")
    assert next(line for line in said.splitlines() if "its like," in line).endswith(": n2:0")
    (workspace.folder / "old/x.json").unlink()
    says("diff old new", 1, "1 GPU: n2:0", "3 clean, 1 regressed")


def test_bad_samples_make_a_record_unreadable(workspace, says):
    measured(workspace, "fleet/a.json", a_time(1))
    measured(workspace, "fleet/b.json", a_time("fast"), node="n2")
    says("fleet fleet", 2, "b.json: not a valid record")


def test_reports_show_them_as_text(workspace, says):
    name = "<script>x"
    measured(workspace, "old.json", a_time(3000, 3000, 3000, name=name))
    measured(workspace, "new.json", a_time(12000, 12000, 12000, name=name))
    for out in ("r.html", "r.xml", "r.md"):
        says(f"report old.json new.json --out {out}", 0, "Regression in cost")
        assert "12.0 µs" in (workspace.folder / out).read_text()
    page = (workspace.folder / "r.html").read_text()
    assert '<u style="left: 70.0%">' in page and name not in page


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("measured decoding: 1520.5 tokens/s", ("decoding", "tokens/s", "higher", 0)),
        ("measured a step: 3e-1 ms within 5%\r", ("a step", "ms", "lower", 0.05)),
        ("measured loss: 2.31 within 1%", ("loss", "", "equal", 0.01)),
        ("measured accuracy: .9 higher", ("accuracy", "", "higher", 0)),
        ("measured loss: nan", None),
        ("measured loss: 1e400", None),
    ],
)
def test_a_programs_line(line, fields):
    found = reported.parse(line)
    assert (found and (found.name, found.unit, found.better, found.tolerance)) == fields


REPORTER = """
import ctypes, os
ctypes.CDLL("libcuda.so.1").cuInit(0)
is_new = "libcuda-faults" in open("/proc/self/maps").read()
print("measured loss:", os.environ["LOSS"] if is_new else 2.0, "within 1%")
"""


@pytest.mark.parametrize("as_case", [True, False], ids=["a case", "a command"])
@pytest.mark.parametrize(
    ("loss", "code"), [("2.01", 0), ("2.1", 1), pytest.param("nan", 1, marks=pytest.mark.full)]
)
def test_a_programs_numbers_are_held_to_their_tolerance(workspace, as_case, loss, code):
    workspace.write("reporter.py", REPORTER)
    if as_case:
        workspace.case("# CHECK: measured loss", run="%python %S/reporter.py | %check %s")
    else:
        workspace.case("cuDeviceGetCount(&count)\nwhether count > 0\n# CHECK: count > 0: yes")
    command = [] if as_case else ["--", sys.executable, "reporter.py"]
    drivers = "reference", layout.built("faults/libcuda-faults.so")
    env = {"CUCONFORM_FAULT_DRIVER": str(layout.reference()), "LOSS": loss}
    flags = "--cases", "a.test", "--reruns", "0"
    done = workspace.cuconform("compare", *drivers, *flags, *command, env=env)
    assert done.returncode == code, done.stdout
    assert loss != "2.1" or "loss: 2 -> 2.1" in done.stdout


def test_drivers_take_turns_at_what_differs(workspace):
    """On a busy machine it has no verdict, and on an idle one it is a regression."""
    text = "measure init: cuInit(0)\n"
    text += "weigh block: cuMemAlloc(&p, 4M)\n# CHECK: measured init\n# CHECK: measured block"
    workspace.case(text)
    env = {"CUCONFORM_FAULT": "slow:cuInit", "CUCONFORM_FAULT_DRIVER": str(layout.reference())}
    drivers = "reference", layout.built("faults/libcuda-faults.so")
    done = workspace.cuconform("compare", *drivers, "--cases", "a.test", "--out", "out", env=env)
    assert done.returncode in (1, 2), done.stdout
    old, new = sorted((workspace.folder / "out").iterdir())
    time = record.read(new).figures[0]
    assert len(time.samples) >= 2 and min(time.samples) >= 1e6
    assert workspace.cuconform("diff", old, new).returncode == done.returncode


def test_a_crash_in_a_later_sample_fails_the_case(workspace):
    text = 'vary call in "cuInit(0)" "cuDeviceGetCount(&n)" "cuCtxGetLimit(&n, STACK_SIZE)"\n'
    path = workspace.case(text + "measure call: $call\n# CHECK: measured call")
    env = {"CUCONFORM_FAULT_DRIVER": str(layout.reference())}
    driver = str(layout.built("faults/libcuda-faults.so"))
    side = RunOptions(paths=[path], driver=driver, environment=env)
    old, new = suite.run_suite(side), suite.run_suite(side)
    for figure in new.figures:
        figure.samples = [1e9]
    env = {**env, "CUCONFORM_FAULT": "crash:cuCtxGetLimit"}
    assert turns.take_turns([side, replace(side, environment=env)], [old, new])
    [case] = new.cases
    assert old.cases[0].status == "pass" and new.summary.statuses == {"crash": 1}
    assert case.itemized and case.verdicts.count("p") == 2
    assert [finding.call for finding in case.findings] == ["cuCtxGetLimit"]


def test_a_driver_with_nothing_in_doubt_takes_no_turn(workspace):
    path = workspace.case("measure call: cuInit(0)\n# CHECK: measured call")
    side = RunOptions(paths=[path], driver="reference")
    old = suite.run_suite(side)
    like, unlike = deepcopy(old), deepcopy(old)
    unlike.figures[0].samples = [1e9]
    assert turns.take_turns([side] * 3, [old, like, unlike])
    assert [len(run.figures[0].samples) > 1 for run in (old, like, unlike)] == [True, False, True]


@pytest.mark.parametrize(("slower_is_new", "goes_on"), [(True, True), (False, False)])
def test_only_a_loss_gets_a_fourth_turn(slower_is_new, goes_on):
    sides = a_time(3000, 3500, 3650, taken="t"), a_time(3600, 3600, 3600, taken="t")
    assert turns._is_open(*sides[:: 1 if slower_is_new else -1], a_record()) == goes_on


LOOKUP_LAYER = """
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>
static int slow(int* count) { return usleep(1000), *count = 1, 0; }
int cuGetProcAddress_v2(const char* name, void** found, int version, long flags, void* status) {
  __typeof__(&cuGetProcAddress_v2) next = dlsym(RTLD_NEXT, "cuGetProcAddress_v2");
  int result = next(name, found, version, flags, status);
  if (!strcmp(name, "cuDeviceGetCount")) *found = slow;
  return result;
}
"""


def test_a_layer_that_only_hooks_the_lookup_is_timed(workspace):
    source, layer = workspace.write("layer.c", LOOKUP_LAYER), workspace.folder / "layer.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", layer, "-ldl"], check=True)
    path = workspace.case("measure call: cuDeviceGetCount(&n)\n# CHECK: measured call")
    [figure] = workspace.run(path, "--driver", "reference", "--preload", layer).record.figures
    assert figure.samples[0] >= 1e6


def test_the_area_measures_what_the_frameworks_call(workspace):
    run = workspace.run("--driver", "reference", "--area", "cost").record
    assert {case.status for case in run.cases} == {"pass"} and len(run.figures) >= 150
    timed = {name for figure in run.figures for name in figure.calls}
    timed.add("cuGetExportTable")  # which the reference lacks
    for path in (layout.CASES / "profiles").glob("*.json"):
        called = json.loads(path.read_text())["functions"]
        assert {function_of(symbol, revised=False) for symbol in called} <= timed


@pytest.mark.parametrize("short", [{"quick": True}, {"thin": True}, {"seconds": 5}])
def test_shorter_runs_leave_the_area_out(short):
    assert not any(name.startswith("cost/") for name in selection.find(Selection(**short)).values())
