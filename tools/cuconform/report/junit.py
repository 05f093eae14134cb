"""JUnit XML: a suite for each diff and each run, and a test for each case."""

from __future__ import annotations

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from cuconform.console import display
from cuconform.record import FAILING, CaseResult, Record, area_of, exits
from cuconform.record.axes import format_axes, format_when
from cuconform.report.overview import Overview
from cuconform.support.errors import one_line, printable
from cuconform.upgrade import costs, wording
from cuconform.upgrade.diff import Diff
from cuconform.upgrade.survey import Survey

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def _legal(text: str) -> str:
    """XML cannot hold these characters even as references."""
    return re.sub("[\ud800-\udfff\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):x}", printable(text))


def _add(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    child = ElementTree.SubElement(
        parent, tag, {k: _legal(one_line(v)) for k, v in attributes.items()}
    )
    child.text = _legal(text) or None
    return child


def _test(parent: Element, area: str, name: str, code: int, message: str, text: str = "") -> None:
    """One that stands for no case. `code` is an exit code."""
    test = _add(parent, "testcase", classname=area, name=name)
    if code:
        _add(test, "failure" if code == 1 else "error", text, message=message)
    else:
        _add(test, "system-out", text)


def _caveats(parent: Element, unjudged: str, wrong_driver: str, said: list[str]) -> None:
    if unjudged:
        _test(parent, "cuconform", "verdict", 2, unjudged)
    if wrong_driver:
        _test(parent, "cuconform", "driver", 1, wrong_driver)
    if said:
        _add(parent, "system-out", "\n".join(map(one_line, said)))


def _case(parent: Element, case: CaseResult, run: Record) -> None:
    test = _add(parent, "testcase", classname=case.area, name=case.name, time=f"{case.seconds:.3f}")
    message = "; ".join(
        f"{finding.status} {format_when(finding.when)}: {wording.reason(finding)[:200]}"
        for finding in case.findings
    )
    lines = [line.text for line in display.case_details(case, run.rules)]
    lines += [f"{s}: {format_axes(axes)}" for axes, s in case.each_variant() if s in FAILING]
    text = "\n".join(map(one_line, lines))
    if case.failed:
        _add(test, "failure", text, type=case.status, message=message or case.status)
    elif case.expected_failure:
        _add(test, "skipped", text, message=f"known failure: {case.expected_failure}")
    elif case.status != "pass":
        _add(test, "skipped", message=message or case.status)
    if case.unexpected_pass:
        _add(test, "system-out", one_line(f"unexpected pass: {case.unexpected_pass}"))


def _diff(parent: Element, diff: Diff, strict: bool) -> None:
    for name in dict.fromkeys(change.case for change in diff.changes):
        own = Diff([change for change in diff.changes if change.case == name])
        text = display.plain(wording.change_lines(own, verbose=True)).strip()
        test = _add(parent, "testcase", classname=f"diff.{area_of(name)}", name=name)
        if own.exit_code(strict=strict):
            said = [f"{wording.transition(c)} {wording.extent(c)}".strip() for c in own.changes]
            said += [wording.reason(f)[:200] for change in own.changes for f in change.findings]
            message = "; ".join(filter(None, said))
            _add(test, "failure", text, type=own.changes[0].kind.noun, message=message)
        else:
            _add(test, "system-out", text)
    if listed := costs.lines(diff.costs, verbose=False):
        test = _add(parent, "testcase", classname="diff.cost", name="other costs")
        _add(test, "system-out", "\n".join(one_line(line.text) for line in listed).strip())
    _caveats(parent, "; ".join(diff.unjudged), diff.wrong_driver, diff.warnings + diff.advice)


def render(overview: Overview) -> str:
    root, facts = Element("testsuites", name="cuconform"), overview.facts()
    for title, diff, _ in overview.comparisons():
        _diff(_add(root, "testsuite", name=title), diff, overview.terms.strict)
    for number, (label, run) in enumerate(zip(overview.labels, overview.runs)):
        tests = _add(root, "testsuite", name=label, time=f"{run.summary.seconds:.3f}")
        properties = _add(tests, "properties")
        for name, values in facts:
            _add(properties, "property", name=name, value=values[number])
        if run.driver.reference:
            _add(properties, "property", name="Note", value=display.REFERENCE_NOTICE)
        for case in run.cases:
            _case(tests, case, run)
        why = exits.why_unjudged(run, allow_inconclusive=overview.terms.allow_inconclusive)
        _caveats(tests, why, overview.wrong_driver, overview.advice)
    return _document(root, overview.relevance())


def render_survey(survey: Survey) -> str:
    """A test for each group of GPUs, and for each note."""
    root = Element("testsuites", name="cuconform")
    for section in survey.sections:
        tests = _add(root, "testsuite", name=section.title or "rollout")
        for number, group in enumerate(section.groups, 1):
            text = display.plain(group.lines(verbose=True))
            name = f"group {number}, {group.title}"
            _test(tests, "fleet", name, group.code, group.summary, text)
    tests = _add(root, "testsuite", name="fleet")
    for note in survey.notes:
        text = one_line(note.line(verbose=True).text)
        _test(tests, "fleet", note.text, note.code, note.text, text)
    for problem in survey.unreadable:
        _test(tests, "cuconform", "verdict", 2, f"unreadable: {problem}")
    notice = f"\n{display.REFERENCE_NOTICE}" if survey.on_reference else ""
    _test(tests, "fleet", "verdict", survey.code, survey.headline, survey.detail + notice)
    return _document(root, survey.relevance())


def _document(root: Element, relevance: list[display.Line]) -> str:
    if relevance:
        suite = _add(root, "testsuite", name="your program")
        _add(suite, "system-out", display.plain(relevance).strip())
    for element in (root, *root):
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    del root.attrib["skipped"]  # the schema has it on each suite alone
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
