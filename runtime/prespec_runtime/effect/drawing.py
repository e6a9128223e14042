"""A bounded draw of real rows for the plot of residuals, by priority sampling, which leaves every sum unbiased.

A row's priority is its importance over a uniform number. It is kept if that is among the greatest overall or in its
subgroup, and then stands for threshold / importance rows, or for itself if that is more. All of this is in logarithms.

The uniform number is a hash of the row's position in its file. So the draw is the same wherever the file is cut into
pieces, in whatever format it is saved, and with any release of numpy.
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from prespec_compiler.terms import Column
from prespec_runtime.arrays import Floats, Indices, Mask, sums_by
from prespec_runtime.effect.grouping import chunks, combinations
from prespec_runtime.effect.points import Layout, Points, stacked
from prespec_runtime.lots import lots
from prespec_runtime.tables import pieces

MOST_ROWS, MOST_IN_A_SUBGROUP = 20_000, 1000


class Draw(NamedTuple):
    points: Points
    importance: Floats
    priority: Floats

    @staticmethod
    def of(points: Points, mass: Fraction, file: int, positions: Indices) -> "Draw":
        """From a piece, whose weights are positive and sum to 1, and whose rows are at these positions in this file."""
        if points.block_weights is None:
            importance = np.log(points.weights) + (math.log(mass.numerator) - math.log(mass.denominator))
        else:
            # A block's whole weight is not known yet. Its weight in the row's chunk does not depend on the cuts.
            block, chunk = points.keys[Column(points.layout.call.block)], positions // pieces.CHUNK
            chunk -= chunk[0]
            cell, _ = combinations([(block.codes, len(block.values)), (chunk, int(chunk[-1]) + 1)])
            shares = points.weights / sums_by(cell, points.weights)[cell]
            importance = np.log(np.maximum(shares * points.block_weights, 1e-300))
        uniform = ((lots(positions.astype(np.uint64), seed=0, draw=file) >> 11) + 1) / 2**53
        return Draw(points, importance, importance - np.log(uniform)).thinned()

    @staticmethod
    def joined(draws: list["Draw"], layout: Layout) -> "Draw":
        _, importance, priority = zip(*draws, strict=True)
        points = stacked([draw.points for draw in draws], layout, draws[0].points.origin)
        return Draw(points, np.concatenate(importance), np.concatenate(priority)).thinned()

    def thinned(self) -> "Draw":
        """The row that sets each threshold stays, so that a later draw finds it again."""
        return self.among(np.flatnonzero(self.priority >= self.thresholds()))

    def among(self, rows: Indices) -> "Draw":
        return Draw(self.points.among(rows), self.importance[rows], self.priority[rows])

    def thresholds(self) -> Floats:
        thresholds = np.full(len(self.priority), _next_after(MOST_ROWS, self.priority))
        if by := self.points.layout.call.by:
            # A blank, whose code is −1, is drawn like one more subgroup.
            for _, rows in chunks(self.points.keys[Column(by)].codes + 1):
                thresholds[rows] = np.minimum(thresholds[rows], _next_after(MOST_IN_A_SUBGROUP, self.priority[rows]))
        return thresholds

    def weighted(self) -> tuple[Points, Mask]:
        """The rows, and for each whether it comes from a subgroup that has lost some."""
        thresholds = self.thresholds()
        weights = self.points.weights * np.exp(np.maximum(thresholds - self.importance, 0))
        rows = np.flatnonzero(self.priority > thresholds)
        return replace(self.points, weights=weights).among(rows), np.isfinite(thresholds[rows])


def _next_after(count: int, values: Floats) -> float:
    return float(np.partition(values, -count - 1)[-count - 1]) if len(values) > count else -math.inf
