"""Reads a verdict file: CSV rows of a litmus file's name and what its formula may do."""

from __future__ import annotations

import csv
from pathlib import Path

from cuconform.litmus.model import VERDICTS
from cuconform.litmus.parser import read_text
from cuconform.support.errors import CaseError, suggest


class Verdicts:
    def __init__(self, path: Path) -> None:
        self._by_name: dict[str, str] = {}
        for number, line in enumerate(read_text(path).split("\n"), 1):
            try:
                cells = [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))]
            except csv.Error as error:
                raise CaseError(path, number, 1, str(error)) from error
            if not any(cells) or cells[0].startswith("#") or cells[:2] == ["file", "outcome"]:
                continue
            if len(cells) < 2:
                raise CaseError(path, number, 1, "expected a file's name, a comma and a verdict")
            name, verdict = cells[:2]
            if verdict not in VERDICTS:
                hint = suggest(verdict, VERDICTS) or f"; use one of {', '.join(VERDICTS)}"
                column = line.rfind(verdict) + 1
                raise CaseError(path, number, column, f"unknown verdict '{verdict}'{hint}")
            if self._by_name.setdefault(name, verdict) != verdict:
                raise CaseError(path, number, 1, f"{name} already has another verdict")
        self._by_path = {(path.parent / n).resolve(): v for n, v in self._by_name.items()}

    def of(self, file: Path) -> str | None:
        """By the path from the verdict file's folder, or else by the bare name."""
        return self._by_path.get(file.resolve()) or self._by_name.get(file.name)
