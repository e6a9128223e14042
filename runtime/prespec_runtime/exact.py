"""Exact vectors as integers over one denominator: machine integers while they fit, Python's after that."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from prespec_compiler.diagnostics import Code, refusal
from prespec_runtime.arrays import Array, Floats

MAX_DENOMINATOR_BITS = 20_000
_ROOM = 2**60
"""Machine integers stay below this, so that a sum of a few cannot overflow."""


class Scaled(NamedTuple):
    integers: Array
    denominator: int

    def rationals(self) -> Array:
        result: Array = self.integers.astype(object) * mpq(1, self.denominator)
        return result


def from_rationals(values: Array) -> Scaled:
    denominator = _common_multiple({int(value.denominator) for value in values})
    return Scaled(_narrowed([int(value * denominator) for value in values]), denominator)


def from_short_decimals(values: Floats) -> Scaled | None:
    """Floats that were read from decimals of at most 15 digits, if one power of ten makes them all small integers."""
    for places in range(16):
        integers = np.rint(values * 10.0**places)
        if np.abs(integers).max(initial=0) >= 1e15:
            break
        if np.array_equal(integers / 10.0**places, values):
            return Scaled(integers.astype(np.int64), 10**places)
    return None


def on_one_scale(vectors: Sequence[Scaled]) -> tuple[list[Array], int]:
    denominator = _common_multiple({vector.denominator for vector in vectors})
    factors = [_narrowed([denominator // vector.denominator]) for vector in vectors]
    return [times(vector.integers, factor) for vector, factor in zip(vectors, factors, strict=True)], denominator


def times(a: Array, b: Array) -> Array:
    fits = a.dtype != object and b.dtype != object and _largest(a) * _largest(b) < _ROOM
    product: Array = a * b if fits else a.astype(object) * b.astype(object)
    return product


def total(a: Array) -> int:
    if a.dtype == object:
        return int(a.sum())
    return (int((a >> 30).sum()) << 30) + int((a & (2**30 - 1)).sum())


def rounded_down(value: mpq) -> float:
    """A float that is not above the value, either as a binary number or as the decimal that it prints as."""
    rounded = float(value)
    while max(mpq(rounded), mpq(Fraction(repr(rounded)))) > value:
        rounded = math.nextafter(rounded, -math.inf)
    return rounded


def rounded_up(value: mpq) -> float:
    return 0.0 - rounded_down(-value)


def _largest(a: Array) -> int:
    return max(int(a.max(initial=0)), -int(a.min(initial=0)))


def _narrowed(integers: list[int]) -> Array:
    return np.array(integers, dtype=np.int64 if max(map(abs, integers), default=0) < _ROOM else object)


def _common_multiple(denominators: set[int]) -> int:
    common = 1
    for denominator in denominators:
        common = math.lcm(common, denominator)
        if common.bit_length() > MAX_DENOMINATOR_BITS:
            raise refusal(
                Code.LIMIT,
                f"the exact values need a common denominator of more than {MAX_DENOMINATOR_BITS:,} bits",
                "Put the rounded quotients in a column of the data file, and use that column.",
                reason="Dividing by a column gives each row its own denominator, and exact sums grow with all of them.",
            )
    return common
