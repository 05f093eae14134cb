"""JUnit XML: a suite for each diff and each run, and a test for each case."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from cuconform.console import display, screen
from cuconform.record import FAILING, CaseResult, Record, area_of, exits
from cuconform.record.axes import format_axes, format_when
from cuconform.report.overview import Overview
from cuconform.support.errors import one_line, printable
from cuconform.upgrade import wording
from cuconform.upgrade.diff import Diff
from cuconform.upgrade.survey import Survey, screen_of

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


def _caveats(parent: Element, unjudged: str, wrong_driver: str) -> None:
    if unjudged:
        _test(parent, "cuconform", "verdict", 2, unjudged)
    if wrong_driver:
        _test(parent, "cuconform", "driver", 1, wrong_driver)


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
        lines = wording.change_lines(own.changes)
        text = display.plain([*own.changes[0].background, *lines])
        test = _add(parent, "testcase", classname=f"diff.{area_of(name)}", name=name)
        if own.exit_code(strict=strict):
            message = "; ".join(line.text[:200] for line in lines if line.rows and line.text)
            _add(test, "failure", text, type=own.changes[0].kind.noun, message=message)
        else:
            _add(test, "system-out", text)
    _caveats(parent, "; ".join(diff.unjudged), diff.wrong_driver)


def render(overview: Overview) -> str:
    root, facts, terms = Element("testsuites", name="cuconform"), overview.facts(), overview.terms
    for title, diff in zip(overview.titles, overview.diffs):
        _diff(_add(root, "testsuite", name=title), diff, terms.strict)
    for number, (label, run) in enumerate(zip(overview.labels, overview.runs)):
        tests = _add(root, "testsuite", name=label, time=f"{run.summary.seconds:.3f}")
        properties = _add(tests, "properties")
        for name, values in facts:
            _add(properties, "property", name=name, value=values[number])
        if run.driver.reference:
            _add(properties, "property", name="Note", value=display.REFERENCE_NOTICE)
        for case in run.cases:
            _case(tests, case, run)
        why = exits.why_unjudged(run, allow_inconclusive=terms.allow_inconclusive)
        _caveats(tests, why, "" if overview.diffs else terms.wrong_driver(run))
    return _document(root, overview.screens)


def render_survey(survey: Survey) -> str:
    """A test for each group of GPUs, and for each note."""
    root = Element("testsuites", name="cuconform")
    for title, groups in survey.sections.items():
        tests = _add(root, "testsuite", name=title or "rollout")
        for number, group in enumerate(groups, 1):
            text = display.plain(group.lines(survey.terms))
            name = f"group {number}, {group.title}"
            _test(tests, "fleet", name, group.code, group.summary, text)
    tests = _add(root, "testsuite", name="fleet")
    for note in survey.notes:
        text = one_line(note.line().text)
        _test(tests, "fleet", note.text, note.code, note.text, text)
    _test(tests, "fleet", "verdict", survey.code, survey.headline, survey.detail)
    return _document(root, [screen_of(survey)])


def _document(root: Element, verdicts: list[screen.Screen]) -> str:
    """The first suites are those that the verdicts are on."""
    for suite, verdict in zip(root, verdicts):
        _add(suite, "system-out", display.plain(screen.lines([verdict], verbose=False, rows=400)))
    for element in (root, *root):
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    del root.attrib["skipped"]  # the schema has it on each suite alone
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
