"""Tells the RUN lines that only compile from those that may use the GPU."""

from __future__ import annotations

import re
import shlex
from itertools import takewhile

from cuconform.cases.features import TOOLS

RunLines = list[tuple[int, str]]  # line numbers and commands

# None of these opens a context or changes the shell's state. Any other program might.
COMPILER = re.compile(rf"({'|'.join(TOOLS)}|nvdisasm|g?cc|[cg]\+\+|clang\+\+)(-[\d.]+)?")
_FILTERS = "%check grep sort uniq sed cut tr head tail wc cat diff cmp echo objdump readelf"
# With these, nvcc starts the program or the driver.
_REACHES_THE_GPU = re.compile(r"--?run|(.*=)?native")
_SEPARATORS = {"|", "||", "&", "&&", ";"}


def _programs(command: str) -> set[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars="|&;")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:  # lit's shell will say what is wrong
        return {""}
    words = [word for word in words if word != "not"]
    programs = {word for before, word in zip([";", *words], words) if before in _SEPARATORS}
    return programs.difference(_FILTERS.split()).union(filter(_REACHES_THE_GPU.fullmatch, words))


def split_off_compiling(lines: RunLines) -> tuple[RunLines, RunLines]:
    """The leading lines that need no GPU, and the rest."""
    each = (_programs(command) for _, command in lines)
    leading = list(takewhile(lambda programs: all(map(COMPILER.fullmatch, programs)), each))
    count = len(leading) if any(leading) else 0  # filters alone compile nothing
    return lines[:count], lines[count:]
