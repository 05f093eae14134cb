"""Reads the PTX `.litmus` format."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from cuconform.litmus import model
from cuconform.litmus.instructions import read_instruction
from cuconform.litmus.model import Instruction, Litmus, Thread
from cuconform.litmus.tokens import NUMBER, REGISTER, Token, Tokens
from cuconform.support import reading
from cuconform.support.errors import CaseError, plural, suggest

_CLAUSES = ("exists", "~", "forall", "locations", "filter", "")
_THREAD = r"P?[0-9]{1,6}"
_JOINTS = {"/\\": "&&", "\\/": "||"}
_DEEPEST = 64


class _Parser(Tokens):
    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        self._memory: dict[str, int] = {}
        self._declared: dict[tuple[str, str], tuple[int, Token]] = {}
        self._threads: dict[str, Thread] = {}
        self._columns: dict[str, None] = {}

    def test(self) -> Litmus:
        self._heading()
        self._initial_state()
        self._placement()
        while self.peek().text not in _CLAUSES:
            self._row()
        if not self._memory:
            self.fail(self.peek(), "the test has no memory location")
        self._extra_columns()
        clause = self.peek()
        verdict = self._quantifier()
        formula = self._chain(0)
        self.accept(";")
        self.take_like("", "the end of the file")
        if not self._columns:
            self.fail(clause, "the formula names no register or location")
        if host := next((t for t in self._threads.values() if t.block is None), None):
            # The host keeps its registers in the outcome.
            self._columns.update({f"{host.name}:{i.target}": None for i in host.code if i.target})
        if len(self._columns) > model.MOST_COLUMNS:
            self.fail(clause, f"an outcome can have at most {model.MOST_COLUMNS} values")
        threads, columns = tuple(self._threads.values()), tuple(self._columns)
        return Litmus(self.path, self._memory, threads, verdict, formula, columns)

    def _heading(self) -> None:
        self.take_like("(?i)PTX", "a first line such as 'PTX name'")
        self.skip_line()
        while not self.accept("{"):
            token = self.take()
            if self.peek().text == "=" and token.text[:1].isupper():  # such as Cycle=Rfe PodRR
                self.skip_line()
            elif not token.text.startswith('"'):
                self.unexpected(token, "'{' and the initial state")

    def _thread_name(self) -> str:
        return f"P{int(self.take_like(_THREAD, 'a thread such as P0').lstrip('P'))}"

    def _note_location(self, token: Token, name: str, value: int = 0) -> None:
        self._memory.setdefault(name, value)
        if len(self._memory) > model.MOST_LOCATIONS:
            self.fail(token, f"a test can have at most {model.MOST_LOCATIONS} locations")

    def _initial_state(self) -> None:
        while not self.accept("}"):
            start, thread = self.peek(), ""
            if self.at(_THREAD):
                thread = self._thread_name()
                self.expect(":")
            name = self.register() if thread else self.location()
            if self.peek().text == "@":
                self.fail(self.peek(), f"proxies are not supported (the alias '{name}')")
            if (thread, name) in self._declared or name in self._memory:
                self.fail(start, f"'{name}' already has an initial value")
            self.expect("=")
            if thread:
                self._declared[thread, name] = self.number(), start
            else:
                self._note_location(start, name, self.number())
            if self.peek().text != "}":
                self.expect(";")

    def _placement(self) -> None:
        gpus = set()
        while not self._threads or self.accept("|"):
            start, name, block = self.peek(), self._thread_name(), None
            self.expect("@")
            if not self.accept("host"):
                self.expect("cta")
                block = self.number()
                self.expect(",")
                self.expect("gpu")
                gpus.add(self.number())
            elif any(thread.block is None for thread in self._threads.values()):
                self.fail(start, "only one thread can be on the host")
            if len(gpus) > 1:
                self.fail(start, f"several GPUs are not supported ({name} is on a second one)")
            if name in self._threads:
                self.fail(start, f"there are two threads named {name}")
            if len(self._threads) == model.MOST_THREADS:
                self.fail(start, f"a test can have at most {model.MOST_THREADS} threads")
            self._threads[name] = Thread(name, block, {}, ())
        if not gpus:
            self.fail(self.peek(), "no thread is on the GPU")
        self.expect(";")
        for (name, register), (value, token) in self._declared.items():
            self._thread(token, name).registers[register] = value

    def _thread(self, token: Token, name: str) -> Thread:
        if name not in self._threads:
            self.fail(token, f"there is no thread {name}")
        return self._threads[name]

    def _row(self) -> None:
        for number, thread in enumerate(list(self._threads.values()), 1):
            if (start := self.peek()).text not in ("|", ";", ""):
                self._append(start, thread, read_instruction(self))
            wanted, other = (";", "|") if number == len(self._threads) else ("|", ";")
            if self.peek().text == other:
                cells = plural(len(self._threads), "cell")
                self.fail(self.peek(), f"each row needs {cells}, one for each thread")
            self.expect(wanted)

    def _append(self, start: Token, thread: Thread, instruction: Instruction) -> None:
        if thread.block is None and instruction.name not in ("ld", "st", "fence", "membar"):
            self.fail(start, "a thread on the host can only load, store and fence")
        if instruction.location:
            self._note_location(start, instruction.location)
        for operand in (instruction.target, *instruction.sources):
            if operand and isinstance(operand, str):
                thread.registers.setdefault(operand, 0)
        self._threads[thread.name] = replace(thread, code=(*thread.code, instruction))

    def _extra_columns(self) -> None:
        if self.accept("locations"):
            self.expect("[")
            while not self.accept("]"):
                self._value()
                self.accept(";")
        if self.peek().text == "filter":
            self.fail(self.peek(), "filter clauses are not supported")

    def _quantifier(self) -> str:
        if self.accept("~"):
            self.expect("exists")
            return model.FORBIDDEN
        word = self.take_like("exists|forall", "'exists', '~exists' or 'forall'")
        return model.ALWAYS if word == "forall" else model.ALLOWED

    # Both notations bind "and" more tightly than "or", so a formula is translated word by word.
    def _chain(self, depth: int) -> str:
        words = [self._term(depth)]
        while self.peek().text in _JOINTS:
            words += [_JOINTS[self.take().text], self._term(depth)]
        return " ".join(words)

    def _term(self, depth: int) -> str:
        if depth > _DEEPEST:
            self.fail(self.peek(), f"the formula nests deeper than {_DEEPEST}")
        if self.accept("~", "not"):
            return f"!({self._term(depth + 1)})"
        if self.accept("("):
            inner = self._chain(depth + 1)
            self.expect(")")
            return f"({inner})"
        left = self._value()
        comparison = self.take_like("=|==|!=", "'==' or '!='")
        return f"{left} {'!=' if comparison == '!=' else '=='} {self._value()}"

    def _value(self) -> str:
        """A name that the test does not have is refused: it would make the formula idle."""
        start = self.peek()
        if self.at(_THREAD) and self.after_next() == ":":
            thread = self._thread(start, self._thread_name())
            self.expect(":")
            register = self.register()
            loaded = [instruction.target for instruction in thread.code]
            if register not in (loaded if thread.block is None else thread.registers):
                self.fail(start, f"{thread.name} never sets {register}")
            name = f"{thread.name}:{register}"
        elif self.at(NUMBER):
            return str(self.number())
        elif self.at(REGISTER):
            self.fail(start, f"say whose register this is, as in P0:{start.text}")
        elif (name := self.location()) not in self._memory:
            self.fail(start, f"there is no location '{name}'{suggest(name, self._memory)}")
        self._columns[name] = None
        return name


def parse(path: Path, text: str) -> Litmus:
    return _Parser(path, text).test()


def read_text(path: Path) -> str:
    # Stray bytes do no harm in a comment, and anywhere else they are reported in their place.
    if "\0" in (text := reading.read_text(path, "replace", reading.MIB)):
        raise CaseError(path, 1, 1, "this is not a text file")
    return reading.with_line_feeds(text)


def read(path: Path) -> Litmus:
    return parse(path, read_text(path))
