"""An exact problem as floats for a solver, and the solver's answer as fractions again.

Each unit is measured from the low end of its box. Each component's widths, each row and each objective are scaled by a
power of two to a size of about 1, so that a solver's tolerances mean the same in any units.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from prespec_runtime.arrays import Array, Floats, Indices, Mask, sums_by
from prespec_runtime.checker.bounds import Fractions
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import DEGREE, Objective, Phi, Problem, starts

_POINT_BITS = 46
_bit_lengths = np.frompyfunc(int.bit_length, 1, 1)


class Costs(NamedTuple):
    """The objective, less a constant and divided by 2^bits in each component."""

    quadratic: Floats
    linear: Floats
    bits: Indices

    def among(self, units: Indices, components: Indices) -> "Costs":
        return Costs(self.quadratic[units], self.linear[units], self.bits[components])

    def at(self, x: Floats) -> Floats:
        return (self.quadratic * x + self.linear) * x


class Relaxed(NamedTuple):
    """The answer to a convex relaxation. `excess` is what it adds to each unit's true objective."""

    x: Floats
    y: Floats
    excess: Floats
    shortfall: Floats
    """What each component pays for missing its rows, or NaN if the solver failed.

    A node may be empty, so its rows are elastic: they can be missed at a price. That caps the multipliers, which then
    take an empty node's bound far down.
    """


class Solution(NamedTuple):
    x: Fractions
    y: Fractions
    found: Mask


class View:
    def __init__(self, problem: Problem[Ints]) -> None:
        self.exact = problem
        self.width_bits = bits((problem.high - problem.low).maxima(starts(problem.sizes)))
        self.unit_bits = self.width_bits[problem.unit_component]
        coefficient_bits = bits(abs(problem.coefficient).maxima(starts(problem.lengths)))
        self.row_bits = coefficient_bits + DEGREE[problem.phi] * self.width_bits[problem.row_component]
        origin, linear = problem.low[problem.unit], problem.phi == Phi.LINEAR
        base = (problem.coefficient * origin).sums(problem.row, len(linear)).where(linear, 0) if linear.any() else 0
        coefficient = shrunk(problem.coefficient, coefficient_bits[problem.row])
        centre = shrunk(problem.centre - origin, self.unit_bits[problem.unit]) * ~linear[problem.row]
        reach = 1 + 2 * sums_by(problem.row, np.abs(coefficient) * (1 + np.abs(centre)) ** 2)
        floor, ceiling = (
            np.clip(shrunk(side - base, self.row_bits), -reach, reach) for side in (problem.floor, problem.ceiling)
        )
        untyped: Any = problem
        self.floats: Problem[Array] = replace(
            untyped,
            low=np.zeros(len(problem.low)),
            high=self.position(problem.high),
            floor=np.where(problem.has_floor, floor, -np.inf),
            ceiling=np.where(problem.has_ceiling, ceiling, np.inf),
            coefficient=coefficient,
            centre=centre,
        )

    def position(self, x: Ints, units: Indices | slice = slice(None)) -> Floats:
        return shrunk(x - self.exact.low[units], self.unit_bits[units])

    def place_of(self, point: Fractions) -> Floats:
        offset, size = point.numerators - self.exact.low * point.denominators, bits(point.denominators)
        return shrunk(offset, self.unit_bits + size) / shrunk(point.denominators, size)

    def costs(self, objective: Objective) -> Costs:
        first, quadratic = starts(self.exact.sizes), objective.quadratic
        linear = objective.linear if quadratic is None else objective.linear + quadratic * self.exact.low * 2
        size = bits(abs(linear).maxima(first)) + self.width_bits
        if quadratic is not None:
            size = np.maximum(size, bits(abs(quadratic).maxima(first)) + 2 * self.width_bits)
        shift = size[self.exact.unit_component] - self.unit_bits
        bend = np.zeros(len(shift)) if quadratic is None else shrunk(quadratic, shift - self.unit_bits)
        return Costs(bend, shrunk(linear, shift), size)

    def point(self, x: Floats) -> tuple[Ints, int]:
        """The nearest point of the box on a fine grid, and the grid."""
        extra = max(0, _POINT_BITS - int(self.width_bits.min()))
        low, high = self.exact.low * 2**extra, self.exact.high * 2**extra
        return (low + grown(np.clip(x, 0, 1), self.unit_bits + extra)).at_most(high), 2**extra


def multipliers(y: Floats, heights: Indices, exponents: Indices) -> Fractions:
    """y × 2^exponent, to 48 bits in each component."""
    y = np.where(np.abs(y) > 1e-16, y, 0)
    size = np.repeat(np.frexp(np.maximum.reduceat(np.abs(y), starts(heights)))[1], heights)
    places = max(0, int((48 - size - exponents)[y != 0].max(initial=0)))
    return Fractions(grown(y, exponents + places), Ints.of(2**places))


def bits(sizes: Ints) -> Indices:
    """About the number of binary digits of each."""
    counted = _bit_lengths(sizes.array) if sizes.array.dtype == object else np.frexp(sizes.array)[1]
    return np.asarray(counted, dtype=np.intp)


def shrunk(values: Ints, exponents: Indices) -> Floats:
    """values / 2^exponents, cut off far beyond anything that matters."""
    try:
        floats = values.array.astype(np.float64)
    except OverflowError:
        spare = np.maximum(bits(values) - 62, 0)
        floats, exponents = (values.array >> spare.astype(object)).astype(np.float64), exponents - spare
    with np.errstate(over="ignore"):
        result: Floats = np.clip(np.ldexp(floats, (-exponents).astype(np.intc)), -1e70, 1e70)
    return result


def grown(values: Floats, exponents: Indices) -> Ints:
    """values × 2^exponents, rounded to integers."""
    spare = np.maximum(exponents + np.frexp(values)[1] - 61, 0) * (values != 0)
    mantissas = Ints(np.rint(np.ldexp(values, (exponents - spare).astype(np.intc))).astype(np.int64))
    return Ints(mantissas.array.astype(object) << spare.astype(object)) if spare.any() else mantissas


def replaced(values: Fractions, index: Indices, new: Fractions) -> Fractions:
    everything = values.among(np.arange(len(values.numerators)))
    return Fractions(*(own.updated(index, other) for own, other in zip(everything, new, strict=True)))


def joined(parts: list[Fractions]) -> Fractions:
    spelt_out = (part.among(np.arange(len(part.numerators))) for part in parts)
    return Fractions(*map(Ints.joined, zip(*spelt_out, strict=True)))
