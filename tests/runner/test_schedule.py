"""Which runs may have several runners on the GPU at once."""

import os
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from cuconform import suite
from cuconform.cases import choice, ranking
from cuconform.cases.loader import Loader
from cuconform.judging import session
from cuconform.options import RunOptions
from cuconform.record import Driver
from cuconform.runner.supervisor import Supervisor
from cuconform.support import layout

NVIDIAS = "/lib/libcuda.so.580.1"
CASES = [layout.CASES / "device/error-names.test", layout.CASES / "memory/address-range.test"]


def takes(monkeypatch, seconds):
    monkeypatch.setattr(choice.Choice, "seconds", lambda _, case, count: seconds(case.name, count))


def niceness_by_runner(monkeypatch, cores, driver="reference"):
    found, judge = {}, session.Session.judge

    def noting(self, *args):
        found[self.supervisor] = os.nice(0)
        return judge(self, *args)

    monkeypatch.setattr(session.Session, "judge", noting)
    takes(monkeypatch, lambda *_: 10)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    run = suite.run_suite(RunOptions(paths=CASES, driver=driver))
    assert [case.status for case in run.cases] == ["pass", "pass"]
    return sorted(each > os.nice(0) for each in found.values())


@pytest.mark.parametrize(
    ("cores", "nicer"), [(1, [False]), (2, [False, False]), (16, [False, os.nice(0) < 19])]
)
def test_no_runner_is_starved_until_it_seems_to_hang(monkeypatch, cores, nicer):
    assert niceness_by_runner(monkeypatch, cores) == nicer


def test_a_library_that_answers_as_the_reference_may_admit_only_one_process(monkeypatch):
    assert niceness_by_runner(monkeypatch, 16, str(layout.reference())) == [False]


@pytest.mark.parametrize(
    "driver",
    [
        Driver("/lib/layer.so", libraries=["/lib/layer.so", NVIDIAS]),
        Driver(NVIDIAS, version="580.1", libraries=[NVIDIAS], preload=["/lib/layer.so"]),
    ],
)
def test_a_layer_over_nvidias_driver_is_in_one_process_at_a_time(monkeypatch, tmp_path, driver):
    launches = []

    def runner(launch, *_):
        launches.append(launch)
        raise InterruptedError

    monkeypatch.setattr(session, "Runner", runner)
    options = RunOptions(driver=str(layout.reference()), preload=[Path(__file__)])
    with closing(session.Session(options, tmp_path, threading.Event())) as own:
        own.devices.driver = driver
        assert not own.admits_company
        with pytest.raises(InterruptedError), own.keeping_driver_open():
            pass
    assert [(x.arguments, x.prepend) for x in launches] == [(["--driver", NVIDIAS], {})]


def test_quick_variants_stay_with_one_runner(monkeypatch):
    runners, judge = {}, session.Session.judge

    def noting(self, case, *args):
        runners[case.name] = self.supervisor
        return judge(self, case, *args)

    monkeypatch.setattr(session.Session, "judge", noting)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    takes(monkeypatch, lambda name, count: 10 if "library" in name else count / 1000)
    suite.run_suite(RunOptions(driver="reference", areas=["array", "module"]))
    assert len({runner for name, runner in runners.items() if "library" not in name}) == 1
    assert len(set(runners.values())) > 1


def test_a_defect_that_another_process_hides_is_tried_alone(tmp_path):
    names = ["graph/enable-twice.test", "compiler/found/bfi-long.test"]
    cases = Loader(tmp_path).load_all({layout.CASES / name: name for name in names})
    assert [case.name for case in cases if ranking.bears_company(case)] == names[1:]


def test_a_case_with_a_gate_never_runs_beside_another(monkeypatch):
    spans, run = [], Supervisor.run

    def noting(self, case, *arguments):
        began, outcomes = time.monotonic(), run(self, case, *arguments)
        spans.append((self, case.timed, began, time.monotonic()))
        return outcomes

    monkeypatch.setattr(Supervisor, "run", noting)
    takes(monkeypatch, lambda *_: 10)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    record = suite.run_suite(RunOptions(driver="reference", areas=["context", "module", "vmm"]))
    assert suite.exit_code(record) == 0 and not record.not_reached
    assert len({supervisor for supervisor, *_ in spans}) > 3
    [main] = {supervisor for supervisor, timed, *_ in spans if timed}
    others_end = max(end for supervisor, _, _, end in spans if supervisor is not main)
    assert all(began > others_end for _, timed, began, _ in spans if timed)
