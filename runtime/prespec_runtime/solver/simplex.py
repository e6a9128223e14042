"""The dual simplex method in rationals, started from a floating solver's basis, of which nothing else is believed.

That basis is nearly always optimal, and then this is one exact solve. Every variable has two finite bounds, so any
basis is dual feasible once each other variable is put at the bound that its reduced gain points to.
"""

from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from prespec_runtime.arrays import Array, Indices, Mask
from prespec_runtime.solver.elimination import Factors, Singular, Sparse
from prespec_runtime.solver.program import Program

MAX_PIVOTS = 2000
_ZERO = mpq(0)


class Empty(Exception):
    """The rows have no solution."""


class OutOfPivots(Exception):
    pass


class Start(NamedTuple):
    """Over the columns and then the rows: which are in the basis, and which others are at their upper bound."""

    basic: Mask
    at_upper: Mask


class Simplex:
    def __init__(self, program: Program, has_floor: Mask, has_ceiling: Mask) -> None:
        kept = program.value != 0
        self.row, self.column, self.value = program.row[kept], program.column[kept], program.value[kept]
        self.columns, self.rows = len(program.length), len(program.floor)
        # A side that a row lacks is put just out of its reach, where it never binds in the end.
        reach = 1 + _sums(self.row, abs(self.value) * program.length[self.column], self.rows)
        floor = np.where(has_floor, program.floor, np.minimum(program.ceiling - 1, -reach))
        ceiling = np.where(has_ceiling, program.ceiling, np.maximum(program.floor + 1, reach))
        self.lower = np.concatenate([np.full(self.columns, _ZERO), floor])
        self.upper = np.concatenate([program.length, ceiling])
        self.movable = self.lower != self.upper

    def maximise(self, gains: Array, start: Start) -> tuple[Array, Array]:
        """The columns' values and the rows' multipliers."""
        (basic, at_upper), columns = start, self.columns
        for _ in range(MAX_PIVOTS):
            try:
                factors = self._factors(basic)
            except Singular:
                basic = np.arange(len(basic)) >= columns
                continue
            reduced = self._in_terms_of_the_others(factors, basic, gains)
            moving = np.flatnonzero(reduced.astype(bool))
            at_upper[moving] = reduced[moving] > _ZERO
            values = self._values(factors, basic, at_upper)
            held = np.flatnonzero(basic)
            too_low = values[held] < self.lower[held]
            if not (outside := too_low | (values[held] > self.upper[held])).any():
                return values[:columns], reduced[columns:]
            # Bland's rule, the least index on both sides, cannot cycle.
            leaving, must_rise = held[outside.argmax()], too_low[outside.argmax()]
            effect = self._in_terms_of_the_others(factors, basic, self._as_gains(leaving))
            helps = np.flatnonzero(self.movable & (effect != 0) & ((effect > 0) == (must_rise != at_upper)))
            if not len(helps):
                raise Empty
            basic[helps[abs(reduced[helps] / effect[helps]).argmin()]] = True
            basic[leaving], at_upper[leaving] = False, not must_rise
        raise OutOfPivots

    def _factors(self, basic: Mask) -> Factors:
        tight = ~basic[self.columns :]
        rows: dict[int, Sparse] = {row: {} for row in np.flatnonzero(tight).tolist()}
        if len(rows) != basic[: self.columns].sum():
            raise Singular
        inside = tight[self.row] & basic[self.column]
        for row, column, value in zip(
            self.row[inside].tolist(), self.column[inside].tolist(), self.value[inside], strict=True
        ):
            rows[row][column] = value
        return Factors(rows)

    def _in_terms_of_the_others(self, factors: Factors, basic: Mask, gains: Array) -> Array:
        """How gains · z changes with each variable outside the basis."""
        solved = [_ZERO] * self.rows
        factors.solve_transposed(gains.tolist(), solved)
        y = np.fromiter(solved, object, self.rows)
        live = y.astype(bool)[self.row] & ~basic[self.column]
        reduced = np.where(basic[: self.columns], _ZERO, gains)
        np.subtract.at(reduced, self.column[live], self.value[live] * y[self.row[live]])
        return np.concatenate([reduced, y])

    def _values(self, factors: Factors, basic: Mask, at_upper: Mask) -> Array:
        values = np.where(at_upper, self.upper, self.lower)
        full = (at_upper & ~basic)[self.column]
        levels = _sums(self.row[full], self.value[full] * values[self.column[full]], self.rows)
        z = values[: self.columns].tolist()
        factors.solve((values[self.columns :] - levels).tolist(), z)
        values[: self.columns] = np.fromiter(z, object, self.columns)
        loose = basic[self.columns :]
        live = loose[self.row] & basic[self.column]
        np.add.at(levels, self.row[live], self.value[live] * values[self.column[live]])
        values[self.columns :][loose] = levels[loose]
        return values

    def _as_gains(self, variable: int) -> Array:
        gains = np.full(self.columns, _ZERO)
        if variable < self.columns:
            gains[variable] = mpq(1)
        own = self.row == variable - self.columns
        gains[self.column[own]] = self.value[own]
        return gains


def _sums(index: Indices, values: Array, length: int) -> Array:
    sums = np.full(length, _ZERO)
    np.add.at(sums, index, values)
    return sums
