"""Exact floating point: results are worked out as fractions, and rounded once.

A Python float only carries values, since every format here fits in one. The tests hold this file
to MPFR.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Union

Real = Union[int, float, Fraction]


class Format:
    def __init__(self, exponent_bits: int, fraction_bits: int, *, infinite: bool = True) -> None:
        self.fraction_bits = fraction_bits
        self.sign = 1 << exponent_bits + fraction_bits
        self.least_exponent = 2 - (1 << exponent_bits - 1)
        self.least_normal = 1 << fraction_bits
        self.nan = self.sign - 1
        # Without infinities, only the last pattern is not a number.
        self.overflow = self.sign - self.least_normal if infinite else self.nan
        self.largest = self.overflow - 1
        self.last_number = self.overflow if infinite else self.largest

    def is_nan(self, bits: int) -> bool:
        return bits & self.nan > self.last_number

    def flush(self, bits: int) -> int:
        return bits & self.sign if bits & self.nan < self.least_normal else bits

    def value(self, bits: int) -> float:
        magnitude = bits & self.nan
        if magnitude >= self.overflow:
            result = math.nan if self.is_nan(bits) else math.inf
        else:
            steps = max((magnitude >> self.fraction_bits) - 1, 0)
            units = magnitude - (steps << self.fraction_bits)
            result = math.ldexp(units, self.least_exponent + steps - self.fraction_bits)
        return -result if bits & self.sign else result

    def round(self, value: Real, mode: str = "rn") -> int:
        """The bits of `value`. `mode` is PTX's name for the rounding."""
        if isinstance(value, float) and (value == 0 or not math.isfinite(value)):
            if math.isnan(value):
                return self.nan
            return self.sign * (math.copysign(1, value) < 0) | self.overflow * bool(value)
        top, bottom = value.as_integer_ratio()
        negative, top = top < 0, abs(top)
        if top == 0:
            return 0
        exponent = top.bit_length() - bottom.bit_length()
        exponent -= top << max(-exponent, 0) < bottom << max(exponent, 0)
        exponent = max(exponent, self.least_exponent)
        shift = self.fraction_bits - exponent
        units = _divide(top << max(shift, 0), bottom << max(-shift, 0), mode, negative)
        magnitude = (exponent - self.least_exponent << self.fraction_bits) + units
        stays_finite = mode in ("rz", "rp" if negative else "rm")
        return self.sign * negative | min(magnitude, self.overflow - stays_finite)


FORMATS = {
    "e4m3": Format(4, 3, infinite=False),
    "e5m2": Format(5, 2),
    "f16": Format(5, 10),
    "bf16": Format(8, 7),
    "f32": Format(8, 23),
    "f64": Format(11, 52),
}


def _divide(top: int, bottom: int, mode: str, negative: bool) -> int:
    """The rounded magnitude of a quotient."""
    whole, rest = divmod(top, bottom)
    if mode == "rn":
        return whole + (2 * rest + (whole & 1) > bottom)
    return whole + (rest > 0 and mode == ("rm" if negative else "rp"))


def to_integral(value: float, mode: str) -> float:
    if not math.isfinite(value):
        return value
    top, bottom = abs(value).as_integer_ratio()
    return math.copysign(_divide(top, bottom, mode, value < 0), value)


def add(a: float, b: float, mode: str) -> Real:
    return fma(a, 1.0, b, mode)


def multiply(a: float, b: float) -> Real:
    ordinary = a and b and math.isfinite(a) and math.isfinite(b)
    return Fraction(a) * Fraction(b) if ordinary else a * b


def fma(a: float, b: float, c: float, mode: str) -> Real:
    product = multiply(a, b)
    if isinstance(product, float):
        # Rounding down makes the sum of unlike zeros negative.
        return -(-product - c) if mode == "rm" else product + c
    if not math.isfinite(c):
        return c
    return product + Fraction(c) or (-0.0 if mode == "rm" else 0.0)


def divide(a: float, b: float) -> Real:
    if b == 0:
        return a * math.copysign(math.inf, b)
    return Fraction(a) / Fraction(b) if a and math.isfinite(a) and math.isfinite(b) else a / b


def square_root(a: float) -> Real:
    if a < 0:
        return math.nan
    if a == 0 or not math.isfinite(a):
        return a
    top, bottom = a.as_integer_ratio()
    square = top * bottom << 128
    root = math.isqrt(square)
    # One more bit stands for all that follow, which is enough to round 64 bits or fewer.
    return Fraction(2 * root + (root * root != square), bottom << 65)
