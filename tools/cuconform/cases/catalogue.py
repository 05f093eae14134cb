"""The rules that cases may name: the shipped ones, and any in a rules.toml above a case."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import tomli

from cuconform.record import LEVELS, CaseResult, Rule
from cuconform.record.schema import Misshapen, from_json
from cuconform.support import layout, reading
from cuconform.support.errors import CannotJudge


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        return tomli.loads(reading.read_text(path, most=16 * reading.MIB))
    except RecursionError as error:
        raise CannotJudge(f"{path}: cannot read {what}: it is nested too deeply") from error
    except ValueError as error:
        raise CannotJudge(f"{path}: cannot read {what}: {error}") from error


def read_rules(path: Path) -> dict[str, Rule]:
    rules = {}
    for name, table in read_toml(path, "the rules").items():
        try:
            rules[name] = from_json(Rule, table)
        except Misshapen as error:
            raise CannotJudge(
                f"{path}: rule '{name}': {error}; a rule is a table such as "
                '["my.rule"] with level, text and source'
            ) from error
        if rules[name].level not in LEVELS:
            raise CannotJudge(f"{path}: rule '{name}': the level is one of {', '.join(LEVELS)}")
    return rules


@functools.cache
def shipped_rules() -> dict[str, Rule]:
    return read_rules(layout.CASES / "rules.toml")


def names_rule(pattern: str, rules: Collection[str]) -> bool:
    return any(fnmatchcase(rule, pattern) or rule.startswith(f"{pattern}.") for rule in rules)


class Catalogue:
    """The nearest rules.toml that has a rule says what it means."""

    def __init__(self) -> None:
        self._by_folder = {layout.CASES: shipped_rules()}
        self._by_case: dict[str, dict[str, Rule]] = {}
        self.rules = dict(shipped_rules())  # grows as folders are visited

    def visible_from(self, folder: Path) -> dict[str, Rule]:
        if folder not in self._by_folder:
            rules = shipped_rules() if folder == folder.parent else self.visible_from(folder.parent)
            if (path := folder / "rules.toml").is_file():
                self.rules.update(own := read_rules(path))
                rules = {**rules, **own}
            self._by_folder[folder] = rules
        return self._by_folder[folder]

    def note_case(self, name: str, folder: Path) -> dict[str, Rule]:
        self._by_case[name] = self.visible_from(folder)
        return self._by_case[name]

    def of_case(self, name: str) -> dict[str, Rule]:
        return self._by_case.get(name, shipped_rules())

    def for_record(self, results: Iterable[CaseResult]) -> dict[str, Rule]:
        """A record has one meaning for an id, so in the results a second one becomes `id.2`."""
        rules: dict[str, Rule] = {}
        for result in sorted(results, key=lambda r: self.of_case(r.name) is not shipped_rules()):
            ids = []
            for name in result.rules:
                rule = self.of_case(result.name)[name]
                names = itertools.chain([name], (f"{name}.{n}" for n in itertools.count(2)))
                ids.append(next(each for each in names if rules.setdefault(each, rule) == rule))
            result.rules = ids
        return dict(sorted(rules.items()))
