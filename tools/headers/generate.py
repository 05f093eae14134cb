"""Writes the tables of harness/api from NVIDIA's headers, when Meson configures a build.

Usage: generate.py OUT_FOLDER cuda.h COMPILER...
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from header import Header, Revision
from type_table import TypeTable


def parameters_of(header: Header, revision: Revision) -> list[Any]:
    listed = header.typedefs[revision.typedef].type.args
    return [each for each in (listed.params if listed else []) if each.name is not None]


def function_rows(header: Header) -> Iterator[str]:
    for row in header.revisions:
        fields = f"{row.base[2:]}, {row.suffix}, {row.version}, {len(parameters_of(header, row))}"
        if row.twin_suffix:
            yield f"CU_TWIN({fields}, {row.twin_suffix}, {row.twin_version})"
        else:
            yield f"CU_PLAIN({fields})"
    yield from ("#undef CU_PLAIN", "#undef CU_TWIN")


def retired_rows(header: Header) -> Iterator[str]:
    for row in header.retired:
        for suffix in sorted({"", row.twin_suffix}):
            yield f"CU_RETIRED({row.symbol[2:]}{suffix})"
    # libcuda has these too, though another header declares them.
    yield from (f"CU_RETIRED(Profiler{verb})" for verb in ("Initialize", "Start", "Stop"))
    yield "#undef CU_RETIRED"


def area_rows(header: Header) -> Iterator[str]:
    return (f'"{name} {area}",' for name, area in header.areas().items())


def arity_macros(header: Header) -> Iterator[str]:
    most = max(len(parameters_of(header, row)) for row in header.revisions)
    yield f"#define CU_MOST_PARAMETERS {most}"
    for arity in range(most + 1):
        declared = (f"::cuconform::api::Parameter<id, {i}> a{i}" for i in range(arity))
        yield f"#define CU_DECLARE_{arity}(id) {', '.join(declared)}"
        yield f"#define CU_FORWARD_{arity} {', '.join(f'a{i}' for i in range(arity))}"


def type_rows(header: Header) -> Iterator[str]:
    table = TypeTable(header)
    signatures = []
    for number, row in enumerate(header.revisions):
        fields = [f'{{"{p.name}", {table.of(p.type)}, 0}}' for p in parameters_of(header, row)]
        if fields:
            table.lists.append(f"constinit const Field takes{number}[]{{{', '.join(fields)}}};")
        signatures.append(f"takes{number}" if fields else "{}")
    # Flags are enumerations that no parameter has as its type, and an attribute may be any type.
    for name in header.typedefs:
        if name.startswith("CU"):
            table.named(name)
    yield f"extern const Type rows[{len(table.rows)}];"
    yield from table.lists
    yield f"constinit const Type rows[{len(table.rows)}]{{"
    yield from (f"{row}," for row in table.rows)
    yield "};"
    yield f"constinit const std::span<const Field> signatures[]{{{', '.join(signatures)}}};"
    macros = (f"CU_CONSTANT({name})" for name in header.constants())
    yield f"const Constant macros[]{{{', '.join(macros)}}};"
    renames = (f'{{"{name}", "{symbol}"}}' for name, symbol in sorted(header.renames().items()))
    yield f"constinit const Rename renames[]{{{', '.join(renames)}}};"


def main(out: str, cuda_h: str, *compiler: str) -> None:
    header = Header(Path(cuda_h).parent, compiler)
    Path(out).mkdir(parents=True, exist_ok=True)
    for name, rows in {
        "functions": function_rows,
        "retired": retired_rows,
        "areas": area_rows,
        "arities": arity_macros,
        "types": type_rows,
    }.items():
        path, text = Path(out, f"{name}.def"), "".join(f"{row}\n" for row in rows(header))
        # An untouched file rebuilds nothing.
        if not path.exists() or path.read_text() != text:
            path.write_text(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
