"""Finds the old record that each GPU's new one is held against."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from cuconform.support.errors import CannotJudge
from cuconform.upgrade.fleet import alike_by_model
from cuconform.upgrade.folders import Folder, GpuKey, Member, identities


@dataclass
class Pairing:
    same: list[tuple[Member, Member]] = field(default_factory=list)  # each is one GPU, twice
    by_model: list[tuple[Member, Member]] = field(default_factory=list)
    strangers: list[Member] = field(default_factory=list)  # of a model that the old side lacks
    # Old GPUs of one model that have no new record, and how many more they are than the newcomers.
    vanished: list[tuple[list[Member], int]] = field(default_factory=list)


def _one_for_each_gpu(found: dict[GpuKey, list[Member]]) -> dict[GpuKey, Member]:
    for first, *others in found.values():
        if others:
            raise CannotJudge(
                f"{first.path} and {others[0].path} are records of one GPU; keep one of them"
            )
    return {key: members[0] for key, members in found.items()}


def with_approved(old: Folder, new: Folder) -> Pairing:
    pairing, [approved] = Pairing(), old.members
    for member in _one_for_each_gpu(identities(new)[0]).values():
        # A driver that died named no model, and must still be compared.
        if member.model == approved.model or not (member.run.gpu.name and approved.run.gpu.name):
            pairing.by_model.append((approved, member))
        else:
            pairing.strangers.append(member)
    return pairing


def of_folders(old: Folder, new: Folder) -> Pairing:
    before, after = map(_one_for_each_gpu, identities(old, new))
    pairing, paired = Pairing(), set()
    lasting = {member.node for member in old.members} & {member.node for member in new.members}

    def place(member: Member) -> tuple[str, str]:
        """A new node may stand in for a lost node, but not for a GPU that another has lost."""
        return member.model, member.node if member.node in lasting else ""

    gone: dict[tuple[str, str], list[Member]] = defaultdict(list)
    for key, member in before.items():
        # A driver that died before naming a GPU leaves one record, which stands for its whole node.
        partner = key if key in after else ("", member.run.host.name)
        if partner in after:
            pairing.same.append((member, after[partner]))
            paired.add(partner)
        else:
            gone[place(member)].append(member)
    # Not the GPU that it replaces, which may have been taken out for failing.
    norms = {model: alike[0][0] for model, alike in alike_by_model(old.members).items()}
    newcomers: dict[tuple[str, str], list[Member]] = defaultdict(list)
    for member in (member for key, member in after.items() if key not in paired):
        if member.model in norms:
            pairing.by_model.append((norms[member.model], member))
            newcomers[place(member)].append(member)
        else:
            pairing.strangers.append(member)
    vanished: dict[str, tuple[list[Member], int]] = {}
    for (model, node), members in gone.items():
        if (lost := len(members) - len(newcomers[model, node])) > 0:
            names = {member.name for member in newcomers[model, node]}
            earlier, count = vanished.get(model, ([], 0))
            vanished[model] = earlier + [m for m in members if m.name not in names], count + lost
    pairing.vanished = list(vanished.values())
    return pairing
