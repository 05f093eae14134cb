"""The approximate instructions, one to a row, with the errors that the PTX ISA allows them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from cuconform.compiler.forms import Form, Row, Spelling

Array = Any


@dataclass
class Approximation:
    """`error` takes the exact result and the operands. It is infinite where nothing is promised."""

    pattern: str
    exact: Callable[..., Array]
    error: Callable[..., Array] = lambda *_: 0
    ulps: int = 0  # from the nearest number
    operands: str = "T = T"
    target: int = 75


def _relative(exponent: float) -> Callable[..., Array]:
    return lambda exact, a: abs(exact) * 2**exponent


def _periodic(exact: Array, a: Array) -> Array:
    return np.select([abs(a) <= 2 * np.pi, abs(a) <= 100 * np.pi], [2**-20.5, 2**-14.7], np.inf)


def _logarithmic(exact: Array, a: Array) -> Array:
    return np.where((a > 0.5) & (a < 2), 1, abs(exact)) * 2**-22


def _moderate_divisor(exact: Array, a: Array, b: Array) -> Array:
    return np.where((abs(b) >= 2.0**-126) & (abs(b) <= 2.0**126), 0, np.inf)


# fmt: off
ROWS = [
    Approximation("rcp.approx[.ftz].f32", lambda a: 1 / a, ulps=1),
    Approximation("div.approx[.ftz].f32", np.divide, _moderate_divisor, 2, "T = T T"),
    Approximation("div.full[.ftz].f32", np.divide, ulps=2, operands="T = T T"),
    Approximation("sqrt.approx[.ftz].f32", np.sqrt, _relative(-23)),
    Approximation("rsqrt.approx[.ftz].f32", lambda a: 1 / np.sqrt(a), _relative(-22.9)),
    Approximation("sin.approx[.ftz].f32", np.sin, _periodic),
    Approximation("cos.approx[.ftz].f32", np.cos, _periodic),
    Approximation("lg2.approx[.ftz].f32", np.log2, _logarithmic),
    Approximation("ex2.approx[.ftz].f32", np.exp2, ulps=2),
    Approximation("ex2.approx{.f16.f16x2}", np.exp2, _relative(-9.9)),
    Approximation("ex2.approx.ftz{.bf16.bf16x2}", np.exp2, _relative(-7), target=90),
    Approximation("tanh.approx.f32", np.tanh, _relative(-11)),
    Approximation("tanh.approx{.f16.f16x2}", np.tanh, lambda exact, a: 2**-10.987),
    Approximation("tanh.approx{.bf16.bf16x2}", np.tanh, lambda exact, a: 2**-8, target=90),
]
# fmt: on


def _each(function: Callable[[Any], Any], values: Array) -> Array:
    return np.array(list(map(function, values.tolist())))


def _element_bounds(row: Approximation, m: Spelling, *columns: Array) -> tuple[Array, ...]:
    real = m.type.real
    flushed = partial(_each, real.flush) if m.flushes(m.type) else np.asarray
    operands = [_each(real.value, flushed(column & m.mask)) for column in columns]
    exact = row.exact(*operands)
    error = row.error(exact, *operands) + np.zeros_like(exact)
    # The ISA tabulates the exact results for zeros and infinities.
    special = ~np.isfinite(exact)
    if len(operands) == 1:
        special |= (operands[0] == 0) | np.isinf(operands[0])
        error[special] = 0
    ends = []
    for way, mode in ((-1, "rm"), (1, "rp")):  # outwards, so that no rounding makes a false alarm
        moved = np.where(error > 0, exact + way * error, exact)
        bits = _each(partial(real.round, mode="rn" if row.ulps else mode), moved)
        step = np.where(special, 0, np.where(bits & real.sign, -way, way) * row.ulps)
        size = np.clip((bits & real.nan) + step, 0, real.overflow)
        bits = np.where(np.isnan(exact), real.nan, bits & real.sign | size)
        ends.append(flushed(bits).astype(np.uint64))
    return ends[0], ends[1], np.isinf(error)


def _bounds(row: Approximation, m: Spelling, *columns: Array) -> tuple[Array, ...]:
    low = high = np.zeros_like(columns[0])
    open_ = np.zeros(len(low), bool)
    for shift in range(0, m.type.width, m.bits):
        with np.errstate(all="ignore"):
            least, most, free = _element_bounds(row, m, *(each >> shift for each in columns))
        low, high, open_ = low | least << shift, high | most << shift, open_ | free
    return low, high, open_


@cache
def approximations() -> dict[Form, Callable[..., tuple[Array, ...]]]:
    """For each form, a function from columns to the least and greatest results, and the open."""
    return {
        form: partial(_bounds, row, Spelling(form.name))
        for row in ROWS
        for form in Row(row.pattern, row.operands, row.exact, row.target).forms("approximate")
    }


def spelt_bounds(form: Form, *columns: Array) -> str:
    bounds = approximations()[form](*(np.asarray(column, np.uint64) for column in columns))
    rows = zip(*(each.tolist() for each in bounds))
    return " ".join(["*" if free else f"{low:x}..{high:x}" for low, high, free in rows])
