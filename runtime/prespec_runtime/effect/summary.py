"""All that an `effect` analysis keeps of its rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prespec_compiler.terms import Column
from prespec_runtime.arrays import Floats, Indices, Mask
from prespec_runtime.effect.condensing import Cells, Store
from prespec_runtime.effect.fitting import CrossFit
from prespec_runtime.effect.grouping import member_of_each
from prespec_runtime.effect.points import Points, grouped, stacked_key
from prespec_runtime.effect.sample import Sample
from prespec_runtime.effect.scatter import Scatter
from prespec_runtime.tables.selection import Factor

FEWEST_ROWS = 20_000
"""A smaller table in memory is not condensed."""


class Real(NamedTuple):
    """Real rows, for the plot, and for each a point in the same cell."""

    rows: Points
    neighbours: Indices
    drawn: Mask | None = None
    """Whether each row is one of a random draw."""


@dataclass(frozen=True)
class Summary:
    """`unwatched` are the declared categories that made too many cells to keep."""

    points: Points
    scatter: Scatter | None = None
    real: Real | None = None
    unwatched: tuple[str, ...] = ()

    @staticmethod
    def in_memory(rows: Points) -> "Summary":
        if len(rows.weights) < FEWEST_ROWS:
            return Summary(rows)
        cells = Cells(rows := rows.with_weight())
        if not cells.shrinks:
            return Summary(rows)
        points, slots = cells.condensed(store := Store(len(rows.columns)))
        neighbours = member_of_each(*points.grouped(points.layout.cells))[cells.cell]
        return Summary(points, store.scatter(points, slots), Real(rows, neighbours))

    @staticmethod
    def with_draw(points: Points, scatter: Scatter, rows: Points, drawn: Mask, unwatched: tuple[str, ...]) -> "Summary":
        cell, count = grouped(stacked_key([points.keys[term], rows.keys[term]]) for term in points.layout.cells)
        neighbours = member_of_each(cell[: len(points.weights)], count)[cell[len(points.weights) :]]
        return Summary(points, scatter, Real(rows, neighbours, drawn), unwatched)

    @cached_property
    def whole(self) -> Sample:
        return self.points.sample(self.scatter)

    @cached_property
    def watched(self) -> list[Factor]:
        return [self.points.factor(term) for term in self.points.layout.watched]

    @cached_property
    def _subgroups(self) -> Factor:
        return self.points.factor(Column(self.points.layout.call.by or ""))

    def members(self, level: str | None) -> Indices | slice:
        if level is None:
            return slice(None)
        return np.flatnonzero((self._subgroups.levels == level)[self._subgroups.codes])

    def _real_for(self, sample: Sample) -> Real | None:
        """None if the sample's own rows are real."""
        return self.real if sample.scatter and sample.scatter.slots.any() else None

    def is_drawn(self, sample: Sample) -> bool:
        real = self._real_for(sample)
        return bool(real and real.drawn is not None and np.isin(real.neighbours[real.drawn], sample.rows).any())

    def real_residuals(self, fit: CrossFit) -> tuple[Floats, Floats]:
        """The weights and the first repeat's residuals of real rows. In a cell, residuals are linear in the columns."""
        if not (found := self._real_for(sample := fit.sample)):
            return sample.weights, fit.residuals
        real, points, (codes, coefficients) = found.rows, self.points, fit.fitted
        slopes = coefficients[:, fit.design.numeric, :2]
        places = member_of_each(sample.rows, len(points.weights))[found.neighbours]
        rows = slice(None) if places.min() >= 0 else np.flatnonzero(places >= 0)
        places, intercepts = places[rows], fit.residuals.copy()
        result, own, shift = np.zeros((2, len(places))), codes[places], points.origin - real.origin
        for column, means, by, slope in zip(
            real.columns, points.columns, shift, slopes.transpose(1, 2, 0), strict=True
        ):
            intercepts -= slope[:, codes] * means[sample.rows]
            result += slope.take(own, axis=1) * (column[rows] - by)
        weights = real.weights[rows] * (sample.weights / points.weights[sample.rows])[places]
        return weights / weights.sum(), result + intercepts.take(places, axis=1)
