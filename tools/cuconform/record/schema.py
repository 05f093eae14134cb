"""Dataclasses to and from JSON values, with every type checked on the way in.

docs/measurements.md has the libraries that were tried in its place.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Callable, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")
Reader = Callable[[Any], Any]

_NAMES = {
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
_NUMBERS = (int, float)
_LARGEST = 2**63


class Misshapen(Exception):
    """A JSON value of the wrong shape; `where` grows as the error travels outwards."""

    def __init__(self, problem: str, where: str = "") -> None:
        self.problem, self.where = problem, where

    def __str__(self) -> str:
        return f"{self.where.lstrip('.') or 'the top level'} {self.problem}"


def to_json(value: Any) -> Any:
    """Leaves out each field that is empty and may be."""
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {
            field.name: to_json(item)
            for field in dataclasses.fields(value)
            if (item := getattr(value, field.name)) or _required(field)
        }
    return value


def from_json(kind: type[T], value: Any) -> T:
    """Ignores unknown keys, so that a later release can add some."""
    result: T = _reader(kind)(value)  # type: ignore[arg-type]
    return result


def _required(field: dataclasses.Field[Any]) -> bool:
    return field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING


def _scalar(kind: Any) -> Reader:
    def read(value: Any) -> Any:
        if type(value) is not kind and not (kind is float and type(value) is int):
            raise Misshapen(f"is not {_NAMES[kind]}")
        if kind in _NUMBERS and not -_LARGEST <= value <= _LARGEST:  # NaN too
            raise Misshapen("is out of range")
        return value

    return read


def _container(kind: Any, item_kind: Any) -> Reader:
    check, read_item = _scalar(kind), _reader(item_kind)
    plain = {item_kind}.difference(_NUMBERS)  # whose type says it all

    def read(value: Any) -> Any:
        if type(value) is kind and plain.issuperset(
            map(type, value.values() if kind is dict else value)
        ):
            return value
        result = check(value).copy()
        for key, item in value.items() if kind is dict else enumerate(value):
            if type(item) not in plain:
                try:
                    result[key] = read_item(item)
                except Misshapen as error:
                    raise Misshapen(error.problem, f"[{key!r}]{error.where}") from None
        return result

    return read


def _object(kind: Any) -> Reader:
    hints, check = get_type_hints(kind), _scalar(dict)
    readers = {name: _reader(hint) for name, hint in hints.items()}
    plain = {name: hint for name, hint in hints.items() if hint not in _NUMBERS}
    required = {field.name for field in dataclasses.fields(kind) if _required(field)}

    def read(value: Any) -> Any:
        fields = {}
        for name, item in check(value).items():
            if name in readers:
                try:
                    fields[name] = item if type(item) is plain.get(name) else readers[name](item)
                except Misshapen as error:
                    raise Misshapen(error.problem, f".{name}{error.where}") from None
        if not required <= fields.keys():
            raise Misshapen(f"lacks '{min(required - fields.keys())}'")
        return kind(**fields)

    return read


@functools.cache
def _reader(kind: Any) -> Reader:
    if kind is Any:
        return lambda value: value
    if get_origin(kind) is Union:  # Optional, which is None by being absent
        return _reader(get_args(kind)[0])
    if origin := get_origin(kind):
        return _container(origin, get_args(kind)[-1])
    return _object(kind) if dataclasses.is_dataclass(kind) else _scalar(kind)
