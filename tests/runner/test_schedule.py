"""Several runners at once, and which cases have the GPU to themselves."""

import os
import time

from cuconform import suite
from cuconform.judging import schedule
from cuconform.options import RunOptions
from cuconform.runner.supervisor import Supervisor


def test_a_case_with_a_gate_never_runs_beside_another(monkeypatch):
    spans, run = [], Supervisor.run

    def noting(self, case, *arguments):
        began, outcomes = time.monotonic(), run(self, case, *arguments)
        spans.append((self, case.timed, began, time.monotonic()))
        return outcomes

    monkeypatch.setattr(Supervisor, "run", noting)
    monkeypatch.setattr(schedule, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    record = suite.run_suite(RunOptions(driver="reference", areas=["context", "module", "vmm"]))
    assert suite.exit_code(record) == 0 and not record.not_reached
    assert len({supervisor for supervisor, *_ in spans}) == 3
    [main] = {supervisor for supervisor, timed, *_ in spans if timed}
    others_end = max(end for supervisor, _, _, end in spans if supervisor is not main)
    assert all(began > others_end for _, timed, began, _ in spans if timed)
