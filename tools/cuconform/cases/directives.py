"""Reads the `#` directives of a case. Its statements are the runner's business."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from cuconform.cases import features
from cuconform.checking.checks import Check, as_literal
from cuconform.record import Driver, Gpu
from cuconform.support import reading
from cuconform.support.errors import CaseError, suggest

STOCK_RUN = "%run %s | %check %s"
PREFIXES = ("CHECK", "LEGACY", "PER-THREAD", "PLAIN", "PTSZ", "PARAMS", "EXTRA", "CALLS", "COSTS")
_CONDITIONS = ("REQUIRES", "UNSUPPORTED", "XFAIL")
_KEYWORDS = ("RUN", "RULES", *_CONDITIONS)
_REMARKS = ("COM", "NOTE", "TODO", "FIXME")
_SUFFIXES = ("", "-NEXT", "-NOT", "-DAG", "-LABEL")
_REFUSED = {
    "ALLOW_RETRIES": "a retry must never turn a failure into a pass",
    "-SAME": "each check matches a whole line",
    "-EMPTY": "a transcript has no empty lines",
}
_COMMENT = re.compile(
    r"\s*#+\s*(?P<word>[^\W\d_][\w\u2010-\u2015-]*)(?P<literal>\{LITERAL\})?(?P<colon>\s*:)?"
)
_SUFFIX = re.compile(r"-(NEXT|NOT|DAG|LABEL|SAME|EMPTY|COUNT-[1-9]\d*)$")
_OWN_PREFIXES = re.compile(r"--?check-prefix(?:es)?[=\s]['\"]?([\w,-]+)")
_MOST_BYTES = 16 * reading.MIB
_MOST_COUNT = 1_000_000
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"
_NEARLY_A_CHECK = re.compile(r"#\s*((?:check|per[ _]thread)\s*:)", re.IGNORECASE)
_MISPLACED = re.compile(rf"(?:#|//|^)\s*((?:{'|'.join(PREFIXES + _KEYWORDS)})(?:-[A-Z0-9-]+)?):")


@dataclass
class Directives:
    text: str
    purpose: str = ""
    rules: list[str] = field(default_factory=list)
    run: list[tuple[int, str]] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    conditions: dict[str, list[str]] = field(default_factory=lambda: {k: [] for k in _CONDITIONS})

    @property
    def stock(self) -> bool:
        return [command.split() for _, command in self.run] == [STOCK_RUN.split()]


def _read_case(path: Path) -> str:
    """Refuses what the runner, which reads the same file, could not read."""
    reading.require_regular(path)
    data = reading.read_bytes(path, _MOST_BYTES)
    if b"\0" in data:
        raise CaseError(path, 1, 1, "it is compressed, UTF-16 or binary; save it as UTF-8 text")
    try:
        return reading.with_line_feeds(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CaseError(path, line, 1, "a case is UTF-8 text, and this is not") from error


def read_directives(path: Path, known_rules: Collection[str]) -> Directives:
    return _Parser(path, _read_case(path), known_rules).parse()


def _is_invisible(character: str) -> bool:
    hidden = unicodedata.category(character) in ("Cc", "Cf", "Mn") or character in _BLANK_LETTERS
    return hidden and not character.isspace()


class _Parser:
    def __init__(self, path: Path, text: str, known_rules: Collection[str]) -> None:
        self._path, self._known_rules = path, known_rules
        self._found = Directives(text)
        self._line = 1
        # A RUN line may give %check prefixes of its own.
        own = _OWN_PREFIXES.findall(text)
        self._prefixes = (*PREFIXES, *(name for names in own for name in names.split(",")))
        words = "|".join(filter(None, self._prefixes + _KEYWORDS))
        self._mention = re.compile(rf"(?<![^\W_])((?:{words})(?:-[A-Z0-9-]+)?)(?:{{LITERAL}})?:")

    def _error(self, offset: int, message: str) -> CaseError:
        return CaseError(self._path, self._line, offset + 1, message)

    def _warn(self, line: int, offset: int, message: str) -> None:
        self._found.warnings.append(f"{self._path}:{line}:{offset + 1}: warning: {message}")

    def parse(self) -> Directives:
        found = self._found
        purpose: list[str] = []
        opening = True
        for number, line in enumerate(found.text.split("\n"), 1):
            self._line = number
            if not (taken := self._directive(line.rstrip())):
                self._look_for_lost_directive(line)
            prose = not taken and line.lstrip().startswith("#")
            if opening and prose and (words := line.strip().lstrip("#").strip()):
                purpose.append(words)
            elif purpose or (line.strip() and not line.lstrip().startswith("#")):
                opening = False
        found.purpose = " ".join(purpose)
        self._line = found.run[-1][0] if found.run else 1
        if not found.run:
            raise self._error(0, f"the case has no RUN line; add '# RUN: {STOCK_RUN}'")
        if found.run[-1][1].endswith("\\"):
            raise self._error(0, "the last RUN line ends in a backslash")
        if not any("%check" in command for _, command in found.run):
            raise self._error(0, "no RUN line uses %check, so nothing would be checked")
        if not any(check.lines_matched for check in found.checks):
            raise self._error(0, "the case has no CHECK line, so it could never fail")
        self._warn_of_unused_checks()
        return found

    def _warn_of_unused_checks(self) -> None:
        """Naming a prefix replaces CHECK. The prefixes of variants are the loader's business."""
        commands = " | ".join(command for _, command in self._found.run)
        used = set(PREFIXES[1:])
        for call in re.findall(r"%check[^|&;]*", commands):
            used.update(",".join(_OWN_PREFIXES.findall(call) or ["CHECK"]).split(","))
        for check in self._found.checks:
            if check.prefix not in used:
                self._warn(check.line, 0, f"no %check uses the prefix {check.prefix}")

    def _look_for_lost_directive(self, line: str) -> None:
        if not line.isascii() or not line.isprintable():
            visible = "".join(each for each in line if not _is_invisible(each))
            plain = unicodedata.normalize("NFKC", visible)
            if plain != line and self._directive(plain.rstrip()):
                at = len(os.path.commonprefix([line, plain]))  # noqa: RUF071
                name = unicodedata.name(line[at], "a control character").lower()
                raise self._error(at, f"U+{ord(line[at]):04X} ({name}) hides this directive")
        if (mention := self._mention.search(line)) and not re.match(r"[\s#]*COM:", line):
            before = line[: mention.start()]
            message = f"'{mention[1]}:' needs a line of its own, after a '#'"
            if len(before.splitlines()) > 1:  # a break that only some editors show
                raise self._error(mention.start(), message)
            advice = "it is read as prose; start the comment with 'COM:' if that is meant"
            self._warn(self._line, mention.start(), f"{message}, so {advice}")
        elif near := _NEARLY_A_CHECK.search(line):
            self._warn(self._line, near.start(1), f"'{near[1]}' is read as prose, not as a check")

    def _directive(self, line: str) -> bool:
        """Takes in the line if it is a directive, and refuses one that was meant to be."""
        match = _COMMENT.match(line)
        if not match:
            if misplaced := _MISPLACED.search(line):
                raise self._error(
                    misplaced.start(1), f"'{misplaced[1]}:' needs a line of its own, after a '#'"
                )
            return False
        word, at = match["word"], match.start("word")
        suffix = ending[0] if (ending := _SUFFIX.search(word)) else ""
        prefix = word.removesuffix(suffix)
        known = word in _KEYWORDS or prefix in self._prefixes
        if reason := _REFUSED.get(word) or (known and _REFUSED.get(suffix)):
            raise self._error(at, f"{word} is refused: {reason}")
        if known and match["colon"] != ":":
            raise self._error(match.end("word"), f"expected ':' straight after '{word}'")
        if not known:
            if match["colon"] and word not in _REMARKS:
                self._refuse_misspelling(word, at)
            return False
        start = len(line) - len(line[match.end() :].lstrip())
        if start == len(line):
            raise self._error(at, f"nothing follows '{word}:'")
        if word == "RUN":
            self._run(line[start:])
        elif word == "RULES":
            self._rules(line, start)
        elif word in _CONDITIONS:
            self._condition(word, line, start)
        elif suffix.startswith("-COUNT-") and float(suffix.rpartition("-")[2]) > _MOST_COUNT:
            raise self._error(at, f"a count is at most {_MOST_COUNT:,}")
        else:
            pattern = as_literal(line[start:]) if match["literal"] else line[start:]
            self._found.checks.append(Check(prefix, suffix, pattern, self._line, start + 1))
        return True

    def _refuse_misspelling(self, word: str, at: int) -> None:
        names = [*_KEYWORDS, *(p + suffix for p in self._prefixes for suffix in _SUFFIXES)]
        if word.upper() in names or (len(word) > 2 and sum(map(str.islower, word)) <= 1):
            hint = suggest(word.upper(), names)
            if hint or (word.isupper() and word.isascii()):
                hint = hint or f"; the check prefixes are {', '.join(self._prefixes)}"
                raise self._error(at, f"unknown directive '{word}'{hint}")

    def _run(self, command: str) -> None:
        run = self._found.run
        if run and run[-1][1].endswith("\\"):
            run[-1] = (run[-1][0], f"{run[-1][1][:-1]} {command}")
        else:
            run.append((self._line, command))

    def _rules(self, line: str, start: int) -> None:
        for name in re.compile(r"[^\s,]+").finditer(line, start):
            if name[0] not in self._known_rules:
                hint = suggest(name[0], self._known_rules) or "; see 'cuconform rules'"
                raise self._error(name.start(), f"unknown rule '{name[0]}'{hint}")
            if name[0] not in self._found.rules:
                self._found.rules.append(name[0])

    def _condition(self, keyword: str, line: str, start: int) -> None:
        if keyword == "XFAIL" and line[start:] == "*":
            self._found.conditions[keyword].append("*")
            return
        for word in features.WORD.finditer(line, start):
            if complaint := features.complaint(word[0]):
                raise self._error(word.start(), complaint)
        for expression in map(str.strip, line[start:].split(",")):
            try:
                features.holds(expression, Driver(""), Gpu())
            except ValueError as error:
                raise self._error(start, " ".join(str(error).split())) from error
            self._found.conditions[keyword].append(expression)
