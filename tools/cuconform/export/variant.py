"""Runs one variant, logs its calls, and gives the program that repeats them."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Callable, NamedTuple
from uuid import uuid4

from cuconform import suite
from cuconform.cases.loader import Case, Loader, require_cases
from cuconform.checking.checks import Check, resolve
from cuconform.export import expectations, helpers, source
from cuconform.options import RunOptions
from cuconform.record import Axes, Finding, Record, function_of
from cuconform.record.axes import format_axes
from cuconform.runner import drivers, events, gpulock
from cuconform.runner.description import PEER
from cuconform.runner.process import Died, Launch, Runner
from cuconform.support.errors import CannotJudge
from cuconform.support.scratch import scratch_folder

Notify = Callable[[str], None]

_MOST_QUOTED = 3  # rules


class Chosen(NamedTuple):
    case: Case
    variant: int
    axes: Axes
    defines: Mapping[str, str]
    checks: tuple[Check, ...]
    record: Record
    failure: Finding | None


class Logged(NamedTuple):
    event: events.Variant
    program: events.Exported


def _choose(options: RunOptions, scratch: Path, notify: Notify) -> Chosen:
    """The first variant that fails, or else the first."""
    names = require_cases(options.paths, notify)
    if len(names) != 1:
        raise CannotJudge(f"export takes one case, and {options.paths[0]} holds {len(names)}")
    [case] = Loader(scratch).load_all(names)
    if not case.description or not case.directives.stock:
        raise CannotJudge(f"{case.name} cannot be exported: it has RUN lines of its own")
    record = suite.run_suite(options)
    if not record.cases:
        raise CannotJudge(f"{case.name} did not run: {record.incomplete}")
    [result] = record.cases
    failure = next(iter(result.failures), None)
    calls = case.description.matching({"part": ["calls"], **options.only})  # not a skeleton's costs
    matching = calls or case.description.matching(options.only)
    if failure:
        example = {axis: [value] for axis, value in failure.example.items()}
        matching = case.description.matching(example)
    elif result.status != "pass":
        first = result.findings[0]
        raise CannotJudge(f"{case.name} is {result.status} here: {first.message or first.cause}")
    axes = failure.example if failure else case.description.axes(matching[0])
    choice, row = case.description.variants[matching[0]]
    defines = case.description.defines[choice]
    checks = resolve(case.directives.checks, case.description.prefixes_of(choice, row), defines)
    return Chosen(case, matching[0], axes, defines, checks, record, failure)


def _log(chosen: Chosen, options: RunOptions, scratch: Path, notify: Notify) -> Logged:
    """In a new runner, which has made nothing that the program would lack."""
    launch, stop = drivers.launch_for(options, scratch), threading.Event()
    on_reference = options.driver == "reference" or chosen.record.driver.reference
    log = str(scratch / f"{uuid4()}.log")
    request: dict[str, object] = {"op": "run", "case": str(chosen.case.path), "log": log}
    if chosen.case.needs_two_devices:
        driver = replace(chosen.record.driver, reference=on_reference)
        launch.environment.update(drivers.variables_for_pairs(launch, driver))
        peer = chosen.axes.get(PEER) or chosen.record.cases[0].axes(0)[PEER]
        request["peer"] = 1 if options.driver == "reference" else int(peer)
    lock = nullcontext() if on_reference else gpulock.holding(chosen.record.gpu.uuid, stop, notify)
    with lock, Runner(launch, scratch, stop) as runner:
        runner.send({**request, "variants": [chosen.variant]})
        try:
            event = runner.receive(120 * options.timeout_scale)
        except Died as death:
            problem = events.Problem(f"the driver {death}", verdict=death.status)
            event = events.Variant(error=problem)
    if not isinstance(event, events.Variant):
        raise CannotJudge(getattr(event, "message", "the runner gave no variant"))
    with Runner(Launch(), scratch, stop) as reader:
        program = reader.ask({"op": "program", "log": log}, "cannot read the log of calls", 120)
    assert isinstance(program, events.Exported)
    return Logged(event, program)


def _require_failure(chosen: Chosen, own: events.Variant, model: Logged | None) -> None:
    """A program is a new process, so the variant must fail in one."""
    each = expectations.pair(chosen.checks, own.lines, False)
    if each is not None and len(each) == sum(check.lines_matched for check in chosen.checks):
        passes = all(want.holds_for(line) for want, line in zip(each, own.lines))
    else:
        passes = model is not None and own.lines == model.event.lines
    if passes and not own.error:
        raise CannotJudge("it did not fail again in a process of its own")


def _makes(step: events.Step, wanted: events.Step) -> bool:
    """A helper's calls count too: `download` waits for the device, as the runner does to read."""
    call = function_of(wanted.what, revised=False) + "("
    if step.line != wanted.line or not call.startswith("cu"):
        return (step.line, step.what) == (wanted.line, wanted.what)
    return step.what == wanted.what or call in step.code + helpers.needed_by(step.code)[1]


def _require_stop(own: Logged, program: events.Exported) -> None:
    """The call or the check at which the driver stopped the variant must be in the program."""
    if error := own.event.error:
        stop = events.Step("", error.line, error.call) if error.code else own.program.failed
        if stop and error.verdict == "fail" and stop.line != error.line:
            stop = None  # the runner got over that one
        if not stop or not any(_makes(step, stop) for step in program.steps):
            raise CannotJudge(f"a program would lack what fails: {error.message.splitlines()[0]}")


def _expected(chosen: Chosen, logged: Logged, passed: bool) -> list[expectations.Expected]:
    """For each line that is said. Raises CannotJudge if this log makes no sound program."""
    event, program = logged
    reason = event.mistake.message if event.mistake else event.unsupported or event.inconclusive
    if reason := reason or (event.error.message if event.error and passed else program.refusal):
        raise CannotJudge(reason)
    said = [(step.says, step.as_before) for step in program.steps if step.says is not None]
    if (each := expectations.pair(chosen.checks, [line for line, _ in said], passed)) is None:
        raise CannotJudge("its check lines use more of FileCheck than a program can")
    for want, (line, as_before) in zip(each, said):
        if as_before and (want.is_regex or not want.holds_for(line)):
            raise CannotJudge(f"only the runner can tell '{want.text}'")
    return each


def _about(chosen: Chosen) -> list[str]:
    record, directives, failure = chosen.record, chosen.case.directives, chosen.failure
    lines = [directives.purpose]
    rules = [(name, record.rules[name]) for name in directives.rules if name in record.rules]
    quoted = len(rules) if len(rules) <= _MOST_QUOTED else 1
    lines += [f"Rule {name} ({r.level}): {r.text} [{r.source}]" for name, r in rules[:quoted]]
    if others := [f"{name} [{rule.source}]" for name, rule in rules[quoted:]]:
        lines.append(f"It also rests on {', '.join(others)}.")
    where = f"{record.gpu.name}, driver {record.driver.version or record.driver.path}"
    where = "the CPU reference driver" if record.driver.reference else where
    if failure and failure.expected:
        lines.append(f"Expected: {failure.expected}. Actual, on {where}: {failure.actual}")
    elif failure:
        lines.append(f"Expected: success. Actual, on {where}: {failure.message or failure.cause}")
    else:
        lines.append(f"Expected: what each check below states. Actual, on {where}: the same.")
    return [*lines, f"From cuconform's {chosen.case.name}, with {format_axes(chosen.axes)}."]


def _statements(chosen: Chosen) -> dict[int, str]:
    written = chosen.case.directives.text
    text = re.sub(r"\$\{?(\w+)\}?", lambda m: chosen.defines.get(m[1], m[0]), written)
    return dict(enumerate(text.split("\n"), 1))


def export(options: RunOptions, notify: Notify) -> tuple[str, Chosen]:
    """The program's text. Raises CannotJudge, with the reason, if there can be none."""
    with scratch_folder() as scratch:
        chosen = _choose(options, scratch, notify)
        own = _log(chosen, options, scratch, notify)
        model = None
        if chosen.failure:
            only = {axis: [value] for axis, value in chosen.axes.items() if axis != PEER}
            on_reference = RunOptions(paths=options.paths, driver="reference", only=only)
            if suite.run_suite(on_reference).cases[0].status == "pass":
                model = _log(chosen, on_reference, scratch, notify)
    # A driver that stops the variant early, or answers wrongly, does not show what should follow.
    # The reference does, if the variant passes there.
    attempts = [model, own] if own.event.error else [own, model]
    reasons = []
    for logged in filter(None, attempts):
        try:
            if chosen.failure:
                _require_failure(chosen, own.event, model)
                _require_stop(own, logged.program)
            expected = _expected(chosen, logged, logged is model or not chosen.failure)
            text = source.text(logged.program, _about(chosen), expected, _statements(chosen))
            return text, chosen
        except CannotJudge as reason:
            reasons.append(reason)
    raise CannotJudge(f"{chosen.case.name} cannot be exported: {reasons[0]}")
