"""Cuts the text of a litmus file into tokens that know where they stand."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple, NoReturn

from cuconform.support.errors import CaseError

_IGNORED = re.compile(r"(?:\s+|\(\*.*?\*\)|//[^\n]*)*", re.DOTALL)
_TOKEN = re.compile(r'"[^"]*"|-?[0-9]\w*|[A-Za-z_][\w.]*|/\\|\\/|==|!=|\(\*|.', re.ASCII)
NUMBER, REGISTER = r"-?(?:[0-9]{1,20}|0x[0-9a-fA-F]{1,16})", r"r[0-9]+"


class Token(NamedTuple):
    text: str  # empty at the end of the file
    offset: int

    @property
    def shown(self) -> str:
        return f"'{self.text[:40]}'" if self.text else "the end of the file"


class Tokens:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self._text, self._at = path, text, 0

    def fail(self, token: Token, message: str) -> NoReturn:
        line = self._text.count("\n", 0, token.offset) + 1
        column = token.offset - self._text.rfind("\n", 0, token.offset)
        raise CaseError(self.path, line, column, message)

    def unexpected(self, token: Token, wanted: str) -> NoReturn:
        self.fail(token, f"expected {wanted}, not {token.shown}")

    def peek(self) -> Token:
        if ignored := _IGNORED.match(self._text, self._at):
            self._at = ignored.end()
        found = _TOKEN.match(self._text, self._at)
        token = Token(found[0] if found else "", self._at)
        if token.text in ('"', "(*"):
            self.fail(token, f"this {token.text} is never closed")
        return token

    def take(self) -> Token:
        token = self.peek()
        self._at += len(token.text)
        return token

    def after_next(self) -> str:
        first = self.take()
        second, self._at = self.peek(), first.offset
        return second.text

    def accept(self, *texts: str) -> bool:
        if found := self.peek().text in texts:
            self.take()
        return found

    def expect(self, text: str) -> None:
        self.take_like(re.escape(text), f"'{text}'")

    def skip_line(self) -> None:
        end = self._text.find("\n", self._at)
        self._at = len(self._text) if end < 0 else end

    def number(self) -> int:
        """A constant, as a signed 32-bit value."""
        start, text = self.peek(), self.take_like(NUMBER, "a number")
        value = int(text, 16 if "x" in text else 10)
        if not -(2**31) <= value < 2**32:
            self.fail(start, f"{text} does not fit in 32 bits")
        return (value + 2**31) % 2**32 - 2**31

    def at(self, pattern: str) -> bool:
        return bool(re.fullmatch(pattern, self.peek().text))

    def take_like(self, pattern: str, wanted: str) -> str:
        if not self.at(pattern):
            self.unexpected(self.peek(), wanted)
        return self.take().text

    def register(self) -> str:
        return self.take_like(REGISTER, "a register such as r0")

    def location(self) -> str:
        bracketed = self.accept("[")
        if self.at(REGISTER):
            self.fail(self.peek(), "addresses in registers are not supported; name a location")
        name = self.take_like(r"[A-Za-z_]\w*", "a location")
        if bracketed:
            self.expect("]")
        return name
