"""A bounded draw of real rows for the plot of residuals, by priority sampling, which leaves every sum unbiased.

A row's priority is its importance over a uniform number. It is kept if that is among the greatest overall or in its
subgroup, and then stands for threshold / importance rows, or for itself if that is more. All of this is in logarithms.
"""

import math
import zlib
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from prespec_compiler.terms import Column
from prespec_runtime.arrays import Floats, Indices, Mask, sums_by
from prespec_runtime.effect.grouping import chunks
from prespec_runtime.effect.points import Layout, Points, stacked

MOST_ROWS, MOST_IN_A_SUBGROUP = 20_000, 1000


class Draw(NamedTuple):
    points: Points
    importance: Floats
    priority: Floats

    @staticmethod
    def of(points: Points, mass: Fraction) -> "Draw":
        """From a piece, whose weights are positive and sum to 1. Its own values seed the draw."""
        if points.block_weights is None:
            importance = np.log(points.weights) + (math.log(mass.numerator) - math.log(mass.denominator))
        else:
            block = points.keys[Column(points.layout.call.block)].codes
            shares = points.weights / sums_by(block, points.weights)[block]
            importance = np.log(np.maximum(shares * points.block_weights, 1e-300))
        seed = [zlib.crc32(column[:: 1 + len(column) // 1024].tobytes()) for column in points.columns]
        luck = np.random.Generator(np.random.PCG64(seed)).standard_exponential(len(importance))
        return Draw(points, importance, importance + luck).thinned()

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
