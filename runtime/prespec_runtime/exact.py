"""Exact vectors as integers over one denominator, and the way back to floats."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from prespec_compiler.diagnostics import Code, refusal
from prespec_runtime.arrays import Array, Floats, Indices
from prespec_runtime.checker.integers import Ints

MAX_DENOMINATOR_BITS = 20_000


class Scaled(NamedTuple):
    integers: Ints
    denominator: int

    def among(self, rows: Indices) -> "Scaled":
        return Scaled(self.integers[rows], self.denominator)

    def in_lowest_terms(self) -> "Scaled":
        """The scale then depends on the values alone, and not on how they were written."""
        common = math.gcd(int(np.gcd.reduce(self.integers.array)), self.denominator)
        return Scaled(self.integers // common, self.denominator // common)

    def rationals(self) -> Array:
        result: Array = self.integers.array.astype(object) * mpq(1, self.denominator)
        return result


def from_rationals(values: Array) -> Scaled:
    denominator = common_multiple({int(value.denominator) for value in values})
    return Scaled(Ints.of([int(value * denominator) for value in values]), denominator)


def from_short_decimals(values: Floats) -> Scaled | None:
    """Floats that were read from decimals of at most 15 digits, if one power of ten makes them all small integers."""
    for places in range(16):
        integers = np.rint(values * 10.0**places)
        if np.abs(integers).max(initial=0) >= 1e15:
            break
        if np.array_equal(integers / 10.0**places, values):
            return Scaled(Ints(integers.astype(np.int64)), 10**places)
    return None


def on_one_scale(vectors: Sequence[Scaled]) -> tuple[list[Ints], int]:
    denominator = common_multiple({vector.denominator for vector in vectors})
    return [vector.integers * (denominator // vector.denominator) for vector in vectors], denominator


def quotients(numerators: Ints, denominators: Ints) -> Floats:
    return np.asarray(numerators.array / denominators.array, dtype=np.float64)


def rounded_down(value: mpq) -> float:
    """A float that is not above the value, either as a binary number or as the decimal that it prints as."""
    rounded = float(value)
    while max(mpq(rounded), mpq(Fraction(repr(rounded)))) > value:
        rounded = math.nextafter(rounded, -math.inf)
    return rounded


def rounded_up(value: mpq) -> float:
    return 0.0 - rounded_down(-value)


def common_multiple(denominators: set[int]) -> int:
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
