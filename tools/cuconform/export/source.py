"""Writes a recorded variant as the text of a C++ file."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from cuconform.export import helpers, loops, ptx
from cuconform.export.expectations import Expected
from cuconform.runner.events import Exported, Step
from cuconform.support.errors import CannotJudge

_WIDTH = 110
_MOST_STEPS = 20_000
_USAGE = (
    "g++ -std=c++20 THIS.cpp -I CUDA/include -lcuda -ldl -pthread && ./a.out",
    "exits 0 if the driver conforms, 1 if it does not, and 2 if this run cannot tell.",
)
_PLACE = re.compile(r" \| Place\{\d+\}")
_START = 'if (cuInit(0)) leave(2, "there is no usable driver or device");'
_MAIN = """\
int main() {{
  for (int s : {{SIGALRM, SIGSEGV, SIGABRT, SIGBUS, SIGILL, SIGFPE}}) signal(s, stopped), alarm(60);
  try {{
{}
  }} catch (Failed f) {{ leave(code_for(f.result), f.call + (" gave " + name(f.result))); }}
  leave(wrong != 0, wrong ? "the driver does not conform" : "the driver conforms");
}}
"""


def _one_line(text: str) -> str:
    """Safe in a // comment, which a line break would end and a last backslash would extend."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split()).rstrip("\\ ")


def _literal(text: str) -> str:
    each = (chr(b) if 32 <= b < 127 else f"\\{b:03o}" for b in text.replace("\\", "\\\\").encode())
    return '"' + "".join(each).replace('"', '\\"') + '"'


def _comment(paragraphs: Sequence[str]) -> Iterator[str]:
    for paragraph in paragraphs:
        for line in textwrap.wrap(_one_line(paragraph), _WIDTH, subsequent_indent="  "):
            yield "// " + line.rstrip("\\ ")


def _checked(steps: Sequence[Step], expected: Sequence[Expected]) -> Iterator[Step]:
    wanted = iter(expected)
    uses = Counter(place for step in steps for place in _PLACE.findall(step.code))
    for step in steps:
        if (step.code, step.line) == ("CU(cuInit(0));", 0):
            yield Step(_START, 0)
        elif step.says is None:  # a place that is used once need not be named
            yield Step(_PLACE.sub(lambda m: m[0] * (uses[m[0]] > 1), step.code), step.line)
        elif (want := next(wanted)) and step.code:
            check = "check_like" if want.is_regex else "check"
            yield Step(f"{check}({step.code}, {_literal(want.text)});", step.line)


def _folded(steps: Sequence[Step]) -> list[Step]:
    """A lambda of one statement goes on one line, and so does the check of its result."""
    out: list[Step] = []
    for step in steps:
        out.append(step)
        if step.code == "});" and len(out) > 2 and out[-3].code.endswith("] {"):
            if not out[-2].code.endswith("{") and not out[-2].code.startswith("}"):
                out[-3:] = [Step(" ".join(each.code for each in out[-3:]), out[-3].line)]
        elif step.code.startswith("check(status") and out[-2].code.startswith("attempt("):
            out[-2:] = [Step(f"{out[-2].code} {step.code}", out[-2].line)]
    return out


def _body(steps: Sequence[Step], statements: Mapping[int, str]) -> Iterator[str]:
    depth, labelled = 2, 0
    for step in _folded(steps):
        depth -= step.code.startswith("}")
        label = _one_line(statements.get(step.line, "")) if step.line != labelled else ""
        labelled = step.line
        is_plain_call = label.startswith("cu")  # and so says the same twice
        yield "  " * depth + step.code + (f"  // {label}" if label and not is_plain_call else "")
        depth += step.code.endswith("{")


def _declarations(program: Exported, main: str) -> Iterator[str]:
    variables = [symbol for symbol in program.symbols if not symbol.definition]
    line = ""
    for kind, group in groupby(sorted(variables, key=lambda v: v.type), key=lambda v: v.type):
        names = [symbol.name for symbol in group]
        stem = kind.rstrip("*")
        declaration = f"{stem} {', '.join(kind[len(stem) :] + name for name in names)};"
        if line and len(line) + len(declaration) > _WIDTH:
            yield line
            line = ""
        line = f"{line} {declaration}".lstrip()
    yield from textwrap.wrap(line, _WIDTH)
    for symbol in program.symbols:
        if symbol.definition and symbol.type:
            yield f"{symbol.type} {symbol.name} = {ptx.shortened(symbol.definition, main, _WIDTH)};"
        elif symbol.definition:
            yield symbol.definition


def text(
    program: Exported,
    about: Sequence[str],
    expected: Sequence[Expected],
    statements: Mapping[int, str],
) -> str:
    """`expected` has one for each line that is said. `statements` are by the case's line."""
    steps = loops.folded(_checked(program.steps, expected))
    if len(steps) > _MOST_STEPS:
        raise CannotJudge(f"it takes more than {_MOST_STEPS} steps that no loop folds")
    if any(step.code.startswith("in_second(") for step in steps):
        steps.insert(0, Step("start_second();", 0))  # first, since a driver does not survive fork
    main = _MAIN.format("\n".join(_body(steps, statements)))

    own = "\n".join(_declarations(program, main)) + "\n\n" + main
    headers, shared = helpers.needed_by(own)
    includes = [f"#include {header}" for header in ("<cuda.h>", "<csignal>", *headers)]
    return "\n".join([*_comment([*about, *_USAGE]), *includes, shared, "", own])
