"""Describes C types as rows of harness/api/types.hpp. The compiler supplies every number."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from pycparser import c_ast

from header import Header

Node = Any
_TAGGED = (c_ast.Struct, c_ast.Union, c_ast.Enum)


def _members(node: Node) -> Node:
    return node.values if isinstance(node, c_ast.Enum) else node.decls


class TypeTable:
    def __init__(self, header: Header) -> None:
        self._typedefs = header.typedefs
        self._indices: dict[str, int] = {}
        self.rows: list[str] = []
        self.lists: list[str] = []  # the arrays of fields and enumerators that rows refer to
        # A struct has its fields in a typedef, or in a declaration of its own.
        declared = (getattr(each.type, "type", each.type) for each in header.declarations)
        self._bodies = {
            node.name: node
            for node in declared
            if isinstance(node, _TAGGED) and node.name and _members(node) is not None
        }
        # A type goes by its first name that has no revision in it.
        self._names: dict[int, str] = {}
        for name in sorted(header.typedefs, key=lambda name: bool(re.search(r"_v\d$", name))):
            self._names.setdefault(id(self._definition(name)), name)

    def _definition(self, name: str) -> Node:
        """What a typedef's name stands for, past any other names of NVIDIA's."""
        node = self._typedefs[name]
        if not isinstance(node, c_ast.TypeDecl):
            return node
        if isinstance(node.type, _TAGGED):
            return node.type if _members(node.type) else self._bodies.get(node.type.name, node.type)
        inner = node.type.names[0]
        return self._definition(inner) if inner.startswith("CU") else node

    def named(self, name: str) -> str:
        definition = self._definition(name)
        return self._add(self._names[id(definition)], definition)

    def of(self, node: Node, expression: str = "") -> str:
        """A reference to the row for a declaration's type. `expression` names a nameless one."""
        return self._add(self._spelling(node, expression), node)

    def _spelling(self, node: Node, expression: str) -> str:
        if isinstance(node, c_ast.PtrDecl):
            if isinstance(node.type, c_ast.FuncDecl):
                return expression
            pointee = self._spelling(node.type, expression)
            return f"{pointee} const*" if "const" in node.type.quals else f"{pointee}*"
        if isinstance(node, c_ast.ArrayDecl):
            return expression
        inner = node.type
        if isinstance(inner, _TAGGED):
            return self._names.get(id(self._bodies.get(inner.name)), expression)
        name = " ".join(inner.names)
        return self._names[id(self._definition(name))] if name in self._typedefs else name

    def _add(self, name: str, node: Node) -> str:
        if name not in self._indices:
            index = self._indices[name] = len(self.rows)
            self.rows.append("")
            if name in self._typedefs:
                node = self._definition(name)
            self.rows[index] = self._row(name, node, index)
        return f"&rows[{self._indices[name]}]"

    def _row(self, name: str, node: Node, index: int) -> str:
        if isinstance(node, c_ast.TypeDecl) and isinstance(node.type, _TAGGED):
            node = node.type
        if name == "void":
            return '{"void", Kind::Void, 1, 1}'
        head = f'"{name}", {{}}, sizeof({name}), alignof({name})'
        if isinstance(node, c_ast.PtrDecl):
            target = node.type
            if isinstance(target, c_ast.FuncDecl):
                return f"{{{head.format('Kind::Function')}}}"
            if isinstance(target.type, c_ast.Struct) and target.type.name not in self._bodies:
                return f"{{{head.format('Kind::Handle')}}}"
            constant = str("const" in target.quals).lower()
            return f"{{{head.format('Kind::Pointer')}, {self.of(target)}, {constant}}}"
        if isinstance(node, c_ast.ArrayDecl):
            element = self.of(node.type, f"std::remove_extent_t<{name}>")
            return f"{{{head.format('Kind::Array')}, {element}}}"
        if isinstance(node, c_ast.Enum):
            names = (f"CU_CONSTANT({each.name})" for each in node.values.enumerators)
            self.lists.append(f"constinit const Constant list{index}[]{{{', '.join(names)}}};")
            return f"{{{head.format('Kind::Enum')}, nullptr, false, {{}}, list{index}}}"
        if isinstance(node, _TAGGED):
            fields = ", ".join(self._fields(name, node))
            self.lists.append(f"constinit const Field list{index}[]{{{fields}}};")
            return f"{{{head.format('Kind::Struct')}, nullptr, false, list{index}}}"
        return f"{{{head.format(f'kind_of<{name}>')}}}"

    def _fields(self, owner: str, node: Node) -> Iterator[str]:
        """The members of a nameless union or struct count as those of its owner."""
        for field in node.decls:
            if field.name is None:
                yield from self._fields(owner, field.type)
            elif field.bitsize is None:
                kind = self.of(field.type, f"decltype({owner}::{field.name})")
                yield f'{{"{field.name}", {kind}, offsetof({owner}, {field.name})}}'
