"""An ellipsoid on a whole component, with linear rows that share no unit: one multiplier outside, and one for each row.

Given the ellipsoid's multiplier, the rows are separate problems, and each one's level falls as its own multiplier
grows. So does the ellipsoid's. Both are found by Newton's method, inside a bracket.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Array, Floats, Indices, Mask, sums_by
from prespec_runtime.checker.problem import Numbers, Phi, Problem, starts
from prespec_runtime.solver import knapsack
from prespec_runtime.solver.view import Costs, Relaxed

_STEPS = 30
_AIM, _ENOUGH = 1e-15, 1e-13
"""By how much a row is missed, as a share of its size: where the steps stop, and where the answer is still used."""
_OCTAVES = 50.0
"""A multiplier of an ellipsoid that binds is sought between 2 to minus and plus this power."""


def suits(problem: Problem[Numbers]) -> bool:
    if problem.terms.keys() != {Phi.LINEAR, Phi.SQUARE}:
        return False
    is_square = problem.phi == Phi.SQUARE
    return bool(
        np.array_equal(problem.row_component[is_square], np.arange(len(problem.sizes)))
        and np.array_equal(problem.unit[problem.terms[Phi.SQUARE]], np.arange(len(problem.low)))
        and np.bincount(problem.unit[problem.terms[Phi.LINEAR]]).max() == 1
    )


def rows_apart(problem: Problem[Numbers]) -> tuple[Problem[Numbers], Indices]:
    """Each linear row as a component of its own, without the ellipsoid; and the units that these hold."""
    rows, terms = np.flatnonzero(problem.phi == Phi.LINEAR), problem.terms[Phi.LINEAR]
    units, lengths = problem.unit[terms], problem.lengths[rows]
    kept = {
        name: getattr(problem, name)[index]
        for index, names in (
            (units, ("source", "low", "high")),
            (rows, ("statement", "phi", "floor", "ceiling", "has_floor", "has_ceiling", "rounded")),
            (terms, ("coefficient", "centre", "spent")),
        )
        for name in names
    }
    return Problem(lengths, np.ones_like(lengths), lengths, unit=np.arange(len(units)), **kept), units


def relax(problem: Problem[Array], costs: Costs) -> Relaxed:
    """A linear or concave objective. The shortfall is NaN where the steps did not settle."""
    nest, count = _Nest(problem, costs), len(problem.sizes)
    with np.errstate(all="ignore"):
        loose = nest.without_ellipsoid()
        slack = (loose.miss <= _ENOUGH) & (nest.overshoot(loose.x) <= 0)
        bracket = np.full(count, _OCTAVES) * ~slack
        octave, miss = _root(nest.overshoot_and_slope, -bracket, bracket, np.zeros(count), 4 * _AIM)
        tight = nest.at(np.exp2(octave))
    settled = slack | (np.maximum(miss, tight.miss) <= _ENOUGH)
    y = np.zeros(len(problem.phi))
    y[problem.phi == Phi.LINEAR] = np.where(slack[nest.owner], loose.y, tight.y)
    y[problem.phi == Phi.SQUARE] = np.exp2(octave) * ~slack
    x = np.where(slack[problem.unit_component], loose.x, tight.x)
    return Relaxed(x, y, np.zeros(len(x)), np.where(settled, 0, np.nan))


class _Point(NamedTuple):
    x: Floats
    y: Floats
    """The linear rows' multipliers."""
    miss: Floats
    """The most by which each component misses a linear row."""


class _Nest:
    def __init__(self, problem: Problem[Array], costs: Costs) -> None:
        self.problem, self.costs = problem, costs
        self.rows, self.units = rows_apart(problem)
        terms, is_square = problem.terms[Phi.SQUARE], problem.phi == Phi.SQUARE
        self.weight, self.centre = problem.coefficient[terms], problem.centre[terms]
        self.limit, self.owner = problem.ceiling[is_square], problem.row_component[~is_square]
        self.first, self.row_first = starts(problem.sizes), starts(self.rows.sizes)
        self.row_size = np.add.reduceat(np.abs(self.rows.coefficient), self.row_first)
        self._last = np.zeros(len(self.owner))

    def without_ellipsoid(self) -> _Point:
        """With no objective, the point is the one deepest inside the ellipsoid."""
        problem, costs, count = self.problem, self.costs, len(self.limit)
        if costs.quadratic.any():
            return self.at(np.full(count, 2.0**-60))
        if not costs.linear.any():
            return self.at(np.ones(count))._replace(y=np.zeros(len(self.owner)))
        sorted_ = knapsack.relax_convex(self.rows, costs.among(self.units, self.owner))
        x = np.where(costs.linear > 0, problem.high, problem.low)
        x[self.units] = sorted_.x
        return _Point(x, sorted_.y, sums_by(self.owner, sorted_.shortfall, count))

    def at(self, multiplier: Floats) -> _Point:
        """The best point that meets the linear rows, at this multiplier of the ellipsoid."""
        rows, first, sizes = self.rows, self.row_first, self.rows.sizes
        price = np.repeat(multiplier, self.problem.sizes) * self.weight
        bend = 2 * (price - self.costs.quadratic)
        peak = (self.costs.linear + 2 * price * self.centre) / bend
        own, pull = peak[self.units], rows.coefficient / bend[self.units]
        x = np.clip(peak, self.problem.low, self.problem.high)
        level = np.add.reduceat(rows.coefficient * x[self.units], first)
        aim, stiffness = np.clip(level, rows.floor, rows.ceiling), rows.coefficient * pull

        def overshoot_and_slope(y: Floats) -> tuple[Floats, Floats]:
            wanted = own - np.repeat(y, sizes) * pull
            held = np.minimum(np.maximum(wanted, rows.low), rows.high)
            over = np.add.reduceat(rows.coefficient * held, first) - aim
            return over / self.row_size, -np.add.reduceat(stiffness * (held == wanted), first) / self.row_size

        # Beyond this multiplier every unit of the row is at an end of its box.
        reach = np.maximum.reduceat(np.maximum(own - rows.low, rows.high - own) / np.abs(pull), first)
        below, above = np.where(level < aim, -reach, 0), np.where(level > aim, reach, 0)
        self._last, missed = _root(overshoot_and_slope, below, above, np.nan_to_num(self._last), _AIM)
        x[self.units] = np.clip(own - np.repeat(self._last, sizes) * pull, rows.low, rows.high)
        miss = np.zeros(len(multiplier))
        np.maximum.at(miss, self.owner, missed)
        return _Point(x, self._last, miss)

    def overshoot(self, x: Floats) -> Floats:
        """The logarithm of the ellipsoid's level over its limit."""
        over: Floats = np.log(np.add.reduceat(self.weight * (x - self.centre) ** 2, self.first) / self.limit)
        return over

    def overshoot_and_slope(self, octave: Floats) -> tuple[Floats, Floats]:
        """At the multiplier 2^octave. A row that binds takes back the part of each move that would change its level."""
        problem, multiplier, a = self.problem, np.exp2(octave), self.rows.coefficient
        x, y, _ = self.at(multiplier)
        bend = 2 * (np.repeat(multiplier, problem.sizes) * self.weight - self.costs.quadratic)
        give, gradient = ((x > problem.low) & (x < problem.high)) / bend, 2 * self.weight * (x - self.centre)
        along, stiffness = (
            np.add.reduceat(a * give[self.units] * v, self.row_first) for v in (gradient[self.units], a)
        )
        taken_back = sums_by(self.owner, np.where((y != 0) & (stiffness > 0), along**2 / stiffness, 0), len(octave))
        fall, over = np.add.reduceat(give * gradient**2, self.first) - taken_back, self.overshoot(x)
        return over, -np.log(2) * multiplier * fall / (self.limit * np.exp(over))


def _root(
    falling: Callable[[Floats], tuple[Floats, Floats]], below: Floats, above: Floats, guess: Floats, aim: float
) -> tuple[Floats, Floats]:
    """Where each of some falling functions, given with their slopes, is 0; and how far from 0 it is there."""
    at = np.clip(guess, below, above)
    value, slope = falling(at)
    for _ in range(_STEPS):
        step = at - value / slope
        open_: Mask = (np.abs(value) > aim) & (below < above) & (step != at)
        if not open_.any():
            break
        below, above = np.where(value > 0, at, below), np.where(value > 0, above, at)
        at = np.where(open_, np.where((below < step) & (step < above), step, (below + above) / 2), at)
        value, slope = falling(at)
    return at, np.abs(value)
