"""Makes the shipped cases of cases/model from their sources in cases/model/litmus.

After editing a source, run `python -m cuconform.litmus.shipped`. Each folder of sources belongs to
the case of its name, whose opening comments are kept. NAME.twin replaces the twin of NAME.litmus.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from cuconform.litmus import case, parser, ptx
from cuconform.litmus.model import ALLOWED, Litmus
from cuconform.litmus.twin import weaken
from cuconform.support import files, layout
from cuconform.support.errors import CannotJudge

SOURCES = layout.CASES / "model" / "litmus"
_WORDS = ("test", "number", "twin")  # the columns that need no quotation marks


def _twin_of(test: Litmus) -> Litmus:
    written = test.path.with_suffix(".twin")
    twin = parser.read(written) if written.exists() else weaken(test)
    if not twin or _shared_clauses(twin) != _shared_clauses(test):
        raise CannotJudge(f"{test.path} needs a twin with the same placement, memory and formula")
    return twin


def _shared_clauses(test: Litmus) -> dict[str, str]:
    return {name: text for name, text in case.clauses(test).items() if name != "host"}


def _table(rows: list[dict[str, str]]) -> list[str]:
    cells = [[text if name in _WORDS else f'"{text}"' for name, text in r.items()] for r in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    lines = (" ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return [f"vary {' '.join(rows[0])} in", *(f"  {line}" for line in lines), "end"]


def _statements(tests: dict[str, Litmus], twins: dict[str, Litmus]) -> list[str]:
    """What differs between the tests goes in a table, and the rest in the statements."""
    rows = [
        {"test": name, "number": str(number), **case.clauses(test)}
        for number, (name, test) in enumerate(tests.items())
    ]
    for number, (row, twin) in enumerate(zip(rows, twins.values()), len(tests)):
        row["twin"] = str(number)
        row.update({"twin_host": case.clauses(twin)["host"]} if twin.host else {})
    varied = [key for key in rows[0] if key in _WORDS or len({row[key] for row in rows}) > 1]

    def race(which: str, host: str) -> str:
        keys = {key: key for key in ("parties", "memory", "report", "seek")} | {"host": host}
        words = (
            f'{clause} "{"$" + key if key in varied else rows[0][key]}"'
            for clause, key in keys.items()
            if key in rows[0]
        )
        return f"race {which} {' '.join(words)}"

    lines = _table([{key: row[key] for key in varied} for row in rows])
    if not twins:
        observed = f"observe racy $test {race('$test number $number', 'host')}"
        return [*lines, observed, "", "# CHECK: observed [[test]]"]
    return [
        *lines,
        race("$test number $number", "host"),
        f"observe racy ${{test}}_twin {race('${test}_twin number $twin', 'twin_host')}",
        "",
        "# CHECK: [[test]] not seen",
        "# CHECK: observed [[test]]_twin",
    ]


def generated() -> Iterator[tuple[Path, str]]:
    """Each generated file, with the text that it should have."""
    for folder in sorted(SOURCES.iterdir()):
        tests = {path.stem: parser.read(path) for path in sorted(folder.glob("*.litmus"))}
        twins = {f"{n}_twin": _twin_of(t) for n, t in tests.items() if t.verdict != ALLOWED}
        if twins and len(twins) != len(tests):
            raise CannotJudge(f"{folder} mixes forbidden outcomes with allowed ones")
        origin = f"made from cases/model/litmus/{folder.name} by cuconform.litmus.shipped"
        module = f"model/litmus/{folder.name}.ptx"
        yield layout.PTX / module, f"// Do not edit: {origin}.\n{ptx.module(tests | twins)}"
        path = SOURCES.parent / f"{folder.name}.test"
        opening = path.read_text("utf-8").partition("\n\n")[0].rstrip()
        head = f"{opening}\n\n# COM: the rest is {origin}\nmodule {module}"
        yield path, "\n".join([head, *_statements(tests, twins), ""])


if __name__ == "__main__":
    for target, text in generated():
        files.write_text(target, text)
