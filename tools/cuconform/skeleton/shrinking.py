"""Shrinks a skeleton that fails on a driver."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress

from cuconform.fuzz.search import GpuFaulted, Listener, Plan, searching
from cuconform.fuzz.shrink import Shrinker, failures
from cuconform.options import EXPECT_NONE, RunOptions
from cuconform.record import Axes, CaseResult
from cuconform.skeleton import program
from cuconform.support.errors import CannotJudge


def shrink(text: str, options: RunOptions, plan: Plan, keep: Callable[[Shrinker], None]) -> None:
    """`keep` gets the shortest so far, even if this is interrupted."""
    program.from_case(text, {"size": "real"})  # refuses any other case
    stop, reference = threading.Event(), RunOptions(driver="reference", expect=[EXPECT_NONE])
    with searching(options, plan, Listener(), stop) as search, suppress(GpuFaulted):
        search.start()
        if not (found := failures(search.trial(text, {}))):
            raise CannotJudge("it does not fail on this driver, so there is nothing to shrink")
        variant = min((each.example for each in found), key=lambda axes: axes.get("size") == "real")
        skeleton = program.from_case(text, variant)
        if not (result := search.trial(skeleton.text(), {})) or not failures(result):
            raise CannotJudge("it did not fail again")
        with searching(reference, plan, Listener(), stop) as control:

            def trial(candidate: str, axes: Axes) -> CaseResult | None:
                """What is left may break a rule that the model does not know."""
                result, small = search.trial(candidate, axes), axes | {"size": "small"}
                is_wrong = failures(result) and failures(control.trial(candidate, small))
                return None if is_wrong else result

            shrinker = Shrinker(skeleton, result, trial)
            try:
                return shrinker.run(plan.seconds)
            finally:
                keep(shrinker)
    raise CannotJudge(f"the GPU faulted, so shrinking stopped; that case is in {plan.findings}")
