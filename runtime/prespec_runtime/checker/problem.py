"""The one representation of every restriction.

Each unit has a box, low ≤ x ≤ high, and each row says floor ≤ Σ coefficient × φ(x − centre) ≤ ceiling. A row that is
not linear has positive coefficients and no floor. Rows tie units into components, which are independent problems.
Units, rows and terms are stored component by component.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from prespec_runtime.arrays import Array, Indices, Mask
from prespec_runtime.checker.integers import Ints

Numbers = TypeVar("Numbers", Ints, Array)


class Phi(IntEnum):
    LINEAR = 0
    ABS = 1
    SQUARE = 2
    COUNT = 3
    """1 except at the centre."""


DEGREE = np.array([1, 1, 2, 0])


def starts(counts: Indices) -> Indices:
    return np.cumsum(counts) - counts


def owners(counts: Indices) -> Indices:
    return np.repeat(np.arange(len(counts)), counts)


def runs(first: Indices, counts: Indices) -> Indices:
    """first, first + 1, ... for each count, end to end."""
    return np.repeat(first - starts(counts), counts) + np.arange(counts.sum())


def batches(sizes: Indices, limit: int) -> list[Indices]:
    """The positions of `sizes`, in runs that add up to about `limit`."""
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(starts(sizes) // limit)) + 1)


@dataclass(frozen=True)
class Problem(Generic[Numbers]):
    sizes: Indices
    """Units in each component."""
    heights: Indices
    """Rows in each component."""
    lengths: Indices
    """Terms in each row."""
    # For each unit; `source` is its place in the cohort.
    source: Indices
    low: Numbers
    high: Numbers
    # For each row. In a `rounded` one, each true coefficient is between the stored one and 1 more.
    statement: Indices
    phi: Indices
    floor: Numbers
    ceiling: Numbers
    has_floor: Mask
    has_ceiling: Mask
    rounded: Mask
    # For each term. A `spent` term of a count is 1 even at its centre.
    unit: Indices
    coefficient: Numbers
    centre: Numbers
    spent: Mask

    @cached_property
    def unit_component(self) -> Indices:
        return owners(self.sizes)

    @cached_property
    def row_component(self) -> Indices:
        return owners(self.heights)

    @cached_property
    def row(self) -> Indices:
        return owners(self.lengths)

    @cached_property
    def terms(self) -> dict[Phi, Indices]:
        """The terms of each kind that there is."""
        kinds = self.phi[self.row]
        return {phi: np.flatnonzero(kinds == phi) for phi in Phi if (self.phi == phi).any()}

    @cached_property
    def pieces(self) -> "Pieces":
        return _pieces(self)

    def units_of(self, components: Indices) -> Indices:
        return runs(starts(self.sizes)[components], self.sizes[components])

    def rows_of(self, components: Indices) -> Indices:
        return runs(starts(self.heights)[components], self.heights[components])

    def tile(self, components: Indices) -> "Problem[Numbers]":
        """These components side by side, each as often as it is named."""
        units, rows = self.units_of(components), self.rows_of(components)
        sizes, heights, lengths = self.sizes[components], self.heights[components], self.lengths[rows]
        terms = runs(starts(self.lengths)[rows], lengths)
        moved = np.repeat(np.repeat(starts(sizes) - starts(self.sizes)[components], heights), lengths)
        return Problem(
            sizes,
            heights,
            lengths,
            self.source[units],
            self.low[units],
            self.high[units],
            self.statement[rows],
            self.phi[rows],
            self.floor[rows],
            self.ceiling[rows],
            self.has_floor[rows],
            self.has_ceiling[rows],
            self.rounded[rows],
            self.unit[terms] + moved,
            self.coefficient[terms],
            self.centre[terms],
            self.spent[terms],
        )


def refined(problem: Problem[Ints], grid: int) -> Problem[Ints]:
    """The same problem in units that are `grid` times smaller."""
    if grid == 1:
        return problem
    factor = Ints.of([grid ** (int(degree) * (phi in problem.terms)) for phi, degree in enumerate(DEGREE)])[problem.phi]
    return replace(
        problem,
        low=problem.low * grid,
        high=problem.high * grid,
        centre=problem.centre * grid,
        floor=problem.floor * factor,
        ceiling=problem.ceiling * factor,
    )


class Objective(NamedTuple):
    """g(x) = Σ quadratic × x² + linear × x, to be maximised."""

    quadratic: Ints | None
    linear: Ints

    def among(self, units: Indices) -> "Objective":
        return Objective(None if self.quadratic is None else self.quadratic[units], self.linear[units])

    def refined(self, grid: int) -> "Objective":
        """grid² times g, in units that are `grid` times smaller."""
        return Objective(self.quadratic, self.linear * grid)


class Pieces(NamedTuple):
    """Each unit's box, cut at the centres of its absolute values and counts: on a piece, every φ is a polynomial."""

    counts: Indices
    unit: Indices
    low: Array
    high: Array


def _pieces(problem: Problem[Numbers]) -> Pieces:
    low, high, centre = (
        numbers.array if isinstance(numbers, Ints) else numbers
        for numbers in (problem.low, problem.high, problem.centre)
    )
    kinks = np.flatnonzero(np.isin(problem.phi[problem.row], (Phi.ABS, Phi.COUNT)))
    unit = problem.unit[kinks]
    cuts = np.minimum(np.maximum(centre[kinks], low[unit]), high[unit])
    counts = np.bincount(unit, minlength=len(low)) + 1
    order = np.argsort(cuts, kind="stable") if counts.max() > 2 else np.arange(len(cuts))
    order = order[np.argsort(unit[order], kind="stable")]
    before = unit[order] + np.arange(len(cuts))
    lows, highs = (np.repeat(ends, counts).astype(cuts.dtype) for ends in (low, high))
    highs[before] = lows[before + 1] = cuts[order]
    return Pieces(counts, owners(counts), lows, highs)


def crossings(units: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """Each of these terms, by its position among them, with each piece of its unit."""
    return owners(counts[units]), runs(starts(counts)[units], counts[units])
