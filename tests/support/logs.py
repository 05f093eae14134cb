"""Logs of calls, as export has the runner write and read them."""

import threading
from contextlib import suppress

from cuconform.runner.process import Died, Launch, Runner
from cuconform.support import layout


def write_log(case, log, driver=None, **environment):
    """Of the case's first variant."""
    launch = Launch(["--driver", str(driver or layout.reference())], environment)
    with Runner(launch, log.parent, threading.Event()) as runner, suppress(Died):
        runner.send({"op": "run", "case": str(case), "variants": [0], "log": str(log)})
        runner.receive(60)
    return log


def programs_of(*logs):
    with Runner(Launch(), logs[0].parent, threading.Event()) as runner:
        for log in logs:
            runner.send({"op": "program", "log": str(log)})
            yield runner.receive(60)
