"""The HTML report of a fleet or a rollout: one page with no script, however many GPUs there are."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from cuconform.record.exits import worst_exit_code
from cuconform.report import page
from cuconform.upgrade import nodelist
from cuconform.upgrade.survey import Group, Survey, drivers_of, screen_of

_MARKS = ("p", "f", "i")  # for each exit code


class Node(NamedTuple):
    name: str
    mark: str
    anchor: str  # of its gravest group, or of the notes
    state: str


def _nodes(survey: Survey) -> list[Node]:
    groups: dict[str, list[tuple[Group, bool]]] = defaultdict(list)
    for section in survey.sections.values():
        usual = max(section, key=lambda group: len(group.members), default=None)
        for group in section:
            for member in group.members:
                groups[member.node].append((group, group is not usual))
    usual_codes = {group.code for each in groups.values() for group, odd in each if not odd}
    noted = {(name, note.code) for note in survey.notes for name in note.nodes}
    nodes = []
    for name in sorted(groups, key=lambda name: (len(name), name)):
        code = worst_exit_code(group.code for group, _ in groups[name])
        group, odd = max((e for e in groups[name] if e[0].code == code), key=lambda each: each[1])
        anchor = f"group-{group.members[0].name}"
        if (name, 1) in noted and code != 1:
            nodes.append(Node(name, "c", "notes", "wrong driver"))
        elif (name, 2) in noted and not code:
            nodes.append(Node(name, "i", "notes", "not judged"))
        elif odd and not code:
            nodes.append(Node(name, "u", anchor, "odd but well"))
        elif odd and code == 1 and code in usual_codes:  # or it would be lost among the others
            nodes.append(Node(name, "t", anchor, "odd and not well"))
        else:
            state = ("well", "not well", "not judged")[code]
            nodes.append(Node(name, _MARKS[code], anchor, state))
    return nodes


def render(survey: Survey) -> str:
    nodes = _nodes(survey)
    states: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: "tfciup".index(node.mark)):
        states[node.mark, node.state].append(node)
    subject, verdict = " · ".join(map(drivers_of, survey.sides.values())), screen_of(survey)
    values = {"nodes": nodes, "states": states, "subject": subject, "fold": nodelist.fold}
    return page.fill("fleet.html", verdict=verdict, answers=[verdict.tally], **values)
