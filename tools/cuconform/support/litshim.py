"""Everything that cuconform takes from lit, whose internals change between releases."""

from __future__ import annotations

import itertools
import re
import signal
from pathlib import Path
from typing import Any

import lit.formats
import lit.ShUtil
import lit.Test
import lit.TestRunner
from lit.BooleanExpression import BooleanExpression

from cuconform.support.children import Command, RanLine, how_it_ended
from cuconform.support.privacy import is_path

# lit lists only the codes that exist before its workers start.
_CODES = {
    "pass": lit.Test.PASS,
    "fail": lit.Test.FAIL,
    "crash": lit.Test.ResultCode("CRASH", "Crashed", True),
    "timeout": lit.Test.TIMEOUT,
    "unsupported": lit.Test.UNSUPPORTED,
    "inconclusive": lit.Test.ResultCode("INCONCLUSIVE", "Inconclusive", True),
    "tolerated": lit.Test.ResultCode("UNDECIDED", "Inconclusive (allowed)", False),
    "expected": lit.Test.XFAIL,
    "refused": lit.Test.UNRESOLVED,
}

FileBasedTest: Any = lit.formats.FileBasedTest
Test: Any = lit.Test.Test


def result(status: str, output: str) -> Any:
    return lit.Test.Result(_CODES[status], output)


def evaluate(expression: str, features: set[str]) -> bool:
    return bool(BooleanExpression.evaluate(expression, features))


def _command(result: Any) -> Command:
    words = [str(getattr(word, "pattern", word)) for word in getattr(result.command, "args", [])]
    while words[1:] and re.fullmatch(r"env|not|!|--crash|-u|\w+=.*", words[0], re.DOTALL):
        del words[: 2 if words[0] == "-u" else 1]
    if "cuconform.judging.shell" in words[:4]:
        words = [f"%{words[5]}", *words[6:]]
    return Command(Path(words[0]).name if words else "", words, result.exitCode, result.stderr)


def _between_semicolons(parsed: Any) -> list[Any]:
    if getattr(parsed, "op", "") == ";":
        return _between_semicolons(parsed.lhs) + _between_semicolons(parsed.rhs)
    return [parsed]


def _is_a_verdict(command: Command) -> bool:
    crashed = command.code < 0 and command.code != -signal.SIGPIPE
    return crashed or (command.program == "%check" and command.code != 0)


class Shell:
    """lit's own shell, starting in the current folder."""

    def __init__(self, environment: dict[str, str]) -> None:
        self._state = lit.TestRunner.ShellEnvironment(str(Path.cwd()), environment)

    def run(self, line: int, text: str) -> RanLine:
        unusable = [Command("", [], 127, "")]
        try:
            parsed = lit.ShUtil.ShParser(text, False, True).parse()
        except Exception:  # its parser raises several kinds
            return RanLine(line, "", unusable, "the shell cannot parse the RUN line")
        results: list[Any] = []
        try:
            for part in _between_semicolons(parsed):
                own: list[Any] = []
                code, _ = lit.TestRunner.executeShCmd(part, self._state, own)
                results += own
                # A command that only tidies up must not hide these.
                if code and any(map(_is_a_verdict, map(_command, own))):
                    break
        except lit.TestRunner.InternalShellError as error:
            # As in a shell, `NAME=value program` may be meant to pass a secret.
            return RanLine(line, "", unusable, re.sub(r"(?<=\w=).*(?=': )", "…", error.message))
        except OSError as error:  # of a redirection
            return RanLine(line, "", unusable, str(error))
        commands, output = list(map(_command, results)), []
        for command, result in zip(commands, results):
            # Any argument but a file may be a password.
            words = [word if is_path(word) else "…" for word in command.words[1:]]
            shown = [command.program, *(word for word, _ in itertools.groupby(words))]
            output += [f"$ {' '.join(shown)}", result.stdout, result.stderr]
            output += [f"({command.program} {how_it_ended(command.code)})"] * bool(command.code)
        failed = [command for command in commands if command.code] or commands[-1:]
        said = "\n".join(filter(None, map(str.rstrip, output)))
        return RanLine(line, said, failed if code else [])
