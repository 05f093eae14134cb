"""One fuzzing run: programs go to long-lived runners, and failures come back as small cases."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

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


@contextmanager
def running(options: RunOptions, plan: Plan, listener: Listener) -> Iterator[Record]:
    """Gives the record before the processes end, since a GPU takes seconds to let them all go."""
    began, stop, incomplete = time.monotonic(), Alarm(), suite.INTERRUPTED
    with stopping_on_signals(stop), searching(options, plan, listener, stop) as search:
        with suppress(Stopped):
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
        yield record
