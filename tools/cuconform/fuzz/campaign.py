"""One fuzzing run: programs go to long-lived runners, and failures come back as small cases."""

from __future__ import annotations

import time
from contextlib import closing, suppress

from cuconform import suite
from cuconform.fuzz import kernels, pipelines, programs
from cuconform.fuzz.search import GpuFaulted, Listener, Plan, searching
from cuconform.options import RunOptions
from cuconform.record import Record
from cuconform.support.errors import Stopped
from cuconform.support.inherited import Alarm, stopping_on_signals

# Each pauses wherever the run may end.
KINDS = {
    **dict.fromkeys(programs.GENERATORS, programs.run),
    "kernels": kernels.run,
    "pipelines": pipelines.run,
}
MOST_FINDINGS = {"kernels": 200}  # by default, where that is not the plan's


def run_campaign(options: RunOptions, plan: Plan, listener: Listener | None = None) -> Record:
    """Like `suite.run_suite`. The record has a case for each kind, and one for each finding."""
    began, stop = time.monotonic(), Alarm()
    incomplete = suite.INTERRUPTED
    opened = searching(options, plan, listener or Listener(), stop)
    with stopping_on_signals(stop), opened as search, suppress(Stopped):
        search.start()
        kind = plan.kinds[0]
        with suppress(GpuFaulted), closing(KINDS[kind](search, kind)) as steps:
            for _ in steps:
                ran = search.tallies[kind].programs
                if search.is_over() or ran >= (plan.programs or ran + 1):
                    break
        incomplete = ""
    seconds = time.monotonic() - began
    record = suite.record_of(search.session, search.loader, options, search.results(), seconds)
    record.incomplete = incomplete
    return record
