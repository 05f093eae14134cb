"""The HTML report of a fleet or a rollout: one page with no script, however many GPUs there are."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from cuconform.record.exits import worst_exit_code
from cuconform.report import page
from cuconform.upgrade import nodelist
from cuconform.upgrade.survey import Group, Survey, drivers_of, gpu_names

MOST_DETAILED = 40  # groups in a section; the others have a row each
MOST_CASES = 20  # in one list of a group
_MARKS = ("p", "f", "i")  # for each exit code


class Node(NamedTuple):
    name: str
    mark: str
    anchor: str  # of its gravest group, or of the notes
    state: str


def _nodes(survey: Survey, anchors: dict[int, str]) -> list[Node]:
    groups: dict[str, list[tuple[Group, bool]]] = defaultdict(list)
    for section in survey.sections:
        usual = max(section.groups, key=lambda group: len(group.members), default=None)
        for group in section.groups:
            for member in group.members:
                groups[member.node].append((group, group is not usual))
    usual_codes = {group.code for each in groups.values() for group, odd in each if not odd}
    stragglers = {member.node for member in survey.off_driver}
    unjudged = {name for note in survey.notes for name in note.nodes}
    nodes = []
    for name in sorted(groups, key=lambda name: (len(name), name)):
        code = worst_exit_code(group.code for group, _ in groups[name])
        group, odd = max((e for e in groups[name] if e[0].code == code), key=lambda each: each[1])
        if name in stragglers and code != 1:
            nodes.append(Node(name, "c", "notes", "wrong driver"))
        elif name in unjudged and not code:
            nodes.append(Node(name, "i", "notes", "not judged"))
        elif odd and not code:
            nodes.append(Node(name, "u", anchors[id(group)], "odd but well"))
        elif odd and code == 1 and code in usual_codes:  # or it would be lost among the others
            nodes.append(Node(name, "t", anchors[id(group)], "odd and not well"))
        else:
            state = ("well", "not well", "not judged")[code]
            nodes.append(Node(name, _MARKS[code], anchors[id(group)], state))
    return nodes


def render(survey: Survey) -> str:
    anchors = {id(group): f"group-{number}" for number, group in enumerate(survey.groups, 1)}
    nodes = _nodes(survey, anchors)
    states: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: "tfciup".index(node.mark)):
        states[node.mark, node.state].append(node)
    return page.fill(
        "fleet.html",
        survey=survey,
        nodes=nodes,
        states=states,
        anchor=lambda group: anchors[id(group)],
        gravest_first=lambda each: sorted(each, key=lambda group: (1, 2, 0).index(group.code)),
        drivers_of=drivers_of,
        gpu_names=gpu_names,
        fold=nodelist.fold,
        most_detailed=MOST_DETAILED,
        most_cases=MOST_CASES,
    )
