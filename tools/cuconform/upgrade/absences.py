"""The nodes and GPUs of which a folder has no record, or only a stale one."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime

from cuconform.runner.drivers import VISIBLE
from cuconform.support.errors import plural
from cuconform.upgrade import nodelist
from cuconform.upgrade.folders import Folder, Member
from cuconform.upgrade.nodelist import NodeList
from cuconform.upgrade.survey import MOST_NAMED, Note

_SAME_CHECK_SECONDS = 3600
_SAME_ROLLOUT_SECONDS = 7 * 86400


def _time(member: Member) -> float:
    """0 if the record does not say."""
    try:
        return datetime.fromisoformat(member.run.started.replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        return 0


def _gpus_seen(member: Member) -> list[str]:
    """By its run, if that was of all GPUs."""
    uuid, seen = member.run.gpu.uuid, member.run.host.gpus
    return seen if uuid and uuid in seen else []


def _confined(member: Member) -> bool:
    """Its run may have seen only some of the node's GPUs, and numbered those from 0."""
    return VISIBLE in member.run.settings.environment


def _last_check(node: list[Member]) -> Member:
    """The newest record, from a run of all GPUs if there is one."""
    return max(node, key=lambda m: (bool(_gpus_seen(m)), _time(m), -len(_gpus_seen(m))))


def _release(member: Member) -> str:
    return member.run.driver.kernel_version or member.run.driver.version


def _stale(node: list[Member]) -> Iterator[Member]:
    """The records that a later check of their node did not renew."""
    last, newest = _last_check(node), max(node, key=_time)
    at_ordinal = {m.run.gpu.ordinal: m for m in sorted(node, key=_time) if m.run.gpu.uuid}
    for member in (member for member in node if member.run.gpu.uuid):
        uuid, age = member.run.gpu.uuid, _time(last) - _time(member)
        in_its_place = at_ordinal[member.run.gpu.ordinal]
        in_view = not _confined(last) or last.run.gpu.uuid in _gpus_seen(member)
        gone = age >= 0 and in_view and _gpus_seen(last) and uuid not in _gpus_seen(last)
        replaced = in_its_place.run.gpu.uuid != uuid and not any(map(_confined, node))
        old = _time(member) and age > _SAME_CHECK_SECONDS and not _confined(last)
        upgraded = _time(member) < _time(newest) and _release(newest) not in ("", _release(member))
        if gone or replaced or old or upgraded:
            yield member


def _long_silent(nodes: dict[str, list[Member]]) -> Iterator[Member]:
    """The records of nodes that were left out of their model's checks, as a dead one is."""
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for name, node in nodes.items():
        if time := _time(newest := max(node, key=_time)):
            times[newest.model][name] = time
    for of_model in times.values():
        since = statistics.median_high(of_model.values()) - _SAME_ROLLOUT_SECONDS
        yield from (m for name, time in of_model.items() if time < since for m in nodes[name])


def _gpu_count(node: list[Member]) -> int:
    return len({member.run.gpu.uuid for member in node})


def _short_of_known(nodes: dict[str, list[Member]], stated: dict[str, int]) -> Iterator[Note]:
    """Nodes that lack the record of a GPU that the list states, or that their own check saw."""
    short = {}
    for name, node in nodes.items():
        seen = {*_gpus_seen(_last_check(node)), *(member.run.gpu.uuid for member in node)}
        if (count := _gpu_count(node)) < (wanted := max(len(seen), stated.get(name, 0))):
            short[name] = f"{name} ({count} of {wanted})"
    if short:
        yield Note("some GPUs have no record", list(short.values()), 2, nodes=set(short))


def _short_of_usual(nodes: dict[str, list[Member]], settled: Collection[str]) -> Iterator[Note]:
    """Nodes with fewer GPUs than others of their model.

    Fleets mix nodes of 2, 4 and 8. So a size is taken for a loss only if one node alone has it,
    or if it is no power of two and is either the rarer one or, as 7 is, one short of a large size.
    """
    sizes: dict[str, dict[str, int]] = defaultdict(dict)
    for name, node in nodes.items():
        if not any(member.run.gpu.mig for member in node):  # slices come in any number
            for model in {member.model for member in node}:
                sizes[model][name] = _gpu_count(node)
    lost, smaller = {}, {}
    for _, of_model in sorted(sizes.items()):
        counts = Counter(of_model.values())
        for name, size in of_model.items():
            larger = [(often, other) for other, often in counts.items() if other > size]
            if larger and name not in settled:
                often, usual = max(larger)
                alone = counts[size] == 1 and (often > 1 or len(counts) == 2)
                uneven = size & (size - 1) and (often >= counts[size] or size + 1 == usual > 4)
                if alone or uneven:
                    lost[name] = f"{name} ({size} of {usual})"
                elif often >= counts[size]:
                    smaller[name] = f"{name} ({size} of {usual})"
    if lost:
        text = "fewer GPUs than most nodes have (if one is built so, list it as 'NODE gpus=N')"
        yield Note(text, list(lost.values()), 2, nodes=set(lost))
    if smaller:
        yield Note("taken to be built with fewer GPUs", list(smaller.values()), style="")


def find(
    folder: Folder, given: NodeList | None = None, earlier: Collection[str] = ()
) -> tuple[list[Note], str]:
    """With the end of the last line. `given` takes the place of the folder's own lists.

    The nodes in `earlier` are held to their own earlier records, and not to their neighbours'.
    """
    listed, notes = given or folder.listed, []
    nodes: dict[str, list[Member]] = defaultdict(list)
    for member in folder.members:
        if member.run.host.name:
            nodes[member.node].append(member)

    hosts = nodelist.match(list(listed.gpus), list(nodes))
    if missing := [name for name in listed.gpus if name not in hosts]:
        names = nodelist.fold(missing) if missing[MOST_NAMED:] else missing
        notes.append(Note("missing", names, 2))
    if listed.problems:
        notes.append(Note("a node could be missing, as a list is unreadable", listed.problems, 2))

    stale = {m.path: m for node in nodes.values() for m in _stale(node)}
    stale.update((m.path, m) for m in _long_silent(nodes))
    if stale:
        text = "stale, as later checks did not renew them (if a GPU was retired, delete its file)"
        names = [f"{member.name} ({path})" for path, member in stale.items()]
        notes.append(Note(text, names, 2, nodes={member.node for member in stale.values()}))
    fresh = {name: [m for m in node if m.path not in stale] for name, node in nodes.items()}
    fresh = {name: node for name, node in fresh.items() if node}

    stated = {host: listed.gpus[name] for name, host in hosts.items() if listed.gpus[name]}
    notes += _short_of_known(fresh, stated)
    notes += _short_of_usual(fresh, {*stated, *earlier, *(n for note in notes for n in note.nodes)})

    real = {member.node for member in folder.members if not member.run.driver.reference}
    if real and (idle := set(nodes) - real):
        notes.append(Note("no GPU was tested, only the CPU reference", sorted(idle), 2, nodes=idle))

    tally = f"; {plural(len(missing), 'node')} missing" if listed.gpus else ""
    if partial := {name for note in notes for name in note.nodes}:
        tally += f"; {plural(len(partial), 'node')} not accounted for in full"
    return notes, tally
