"""Sharp bounds over a box. These need no certificate.

The box is a product, so each unit is at its own extreme: the risk is least at the point nearest the forecast and
greatest at the farther end, and a difference of two risks, being linear in τ, is extreme at a corner.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from prespec_runtime.arrays import Array, Indices
from prespec_runtime.checker.integers import Ints


@dataclass(frozen=True)
class Box:
    """The weights are on any scale, and the rest are multiples of 1 / `denominator`."""

    forecasts: list[Ints]
    weights: Ints
    low: Ints
    high: Ints
    denominator: int

    def among(self, members: Indices | slice) -> "Box":
        forecasts = [forecast[members] for forecast in self.forecasts]
        return Box(forecasts, self.weights[members], self.low[members], self.high[members], self.denominator)

    @property
    def unit(self) -> mpq:
        """The risk that 1 stands for in a sum of weight × (forecast − τ)²."""
        return mpq(1, self.weights.total() * self.denominator**2)


class Bounds(NamedTuple):
    least: Array
    greatest: Array
    difference: Array
    """At [k, l], the greatest R_k − R_l."""


def box_bounds(box: Box, unit: mpq) -> tuple[Bounds, Array]:
    """The bounds, and what each difference gains when every interval is widened by 1 at both ends."""
    models, weights = len(box.forecasts), box.weights
    least, greatest, central = np.empty((3, models), dtype=object)
    for k, forecast in enumerate(box.forecasts):
        above, below = forecast - box.low, box.high - forecast
        near, far = above.at_most(below).at_most(0), above.at_least(below)
        least[k], greatest[k] = ((weights * gap * gap).total() * unit for gap in (near, far))
        central[k] = (weights * forecast * (above - box.high)).total() * unit
    difference, exposure = central[:, None] - central, np.full((models, models), mpq(0), dtype=object)
    room = weights * (box.high - box.low)
    for k, rival in combinations(range(models), 2):
        gap = abs(box.forecasts[k] - box.forecasts[rival])
        spread = (room * gap).total() * unit
        difference[k, rival] += spread
        difference[rival, k] += spread
        exposure[k, rival] = exposure[rival, k] = 2 * (weights * gap).total() * box.denominator * unit
    return Bounds(least, greatest, difference), exposure
