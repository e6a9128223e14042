"""Sharp bounds over a box, in exact arithmetic.

The box is a product, so each unit is at its own extreme: the risk is least at the point nearest the forecast and
greatest at the farther end, and a difference of two risks, being linear in τ, is extreme at a corner.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from prespec_runtime.arrays import Array, Indices
from prespec_runtime.exact import times, total


@dataclass(frozen=True)
class Box:
    """Integers: the weights on any scale, and the rest as multiples of 1 / `denominator`."""

    forecasts: list[Array]
    weights: Array
    low: Array
    high: Array
    denominator: int

    def among(self, members: Indices | slice) -> "Box":
        forecasts = [forecast[members] for forecast in self.forecasts]
        return Box(forecasts, self.weights[members], self.low[members], self.high[members], self.denominator)


class BoxBounds(NamedTuple):
    least: Array
    most: Array
    upper: Array
    """At [k, l], the greatest R_k − R_l."""
    exposure: Array
    """What widening every interval by one unit at each end adds to `upper`."""


def box_bounds(box: Box) -> BoxBounds:
    models, weights = len(box.forecasts), box.weights
    unit = mpq(1, total(weights) * box.denominator**2)
    least, most, central = np.empty((3, models), dtype=object)
    for k, forecast in enumerate(box.forecasts):
        above, below = forecast - box.low, box.high - forecast
        near, far = np.minimum(np.minimum(above, below), 0), np.maximum(above, below)
        least[k], most[k] = (total(times(weights, times(gap, gap))) * unit for gap in (near, far))
        central[k] = total(times(weights, times(forecast, above - box.high))) * unit
    upper, exposure = central[:, None] - central, np.full((models, models), mpq(0), dtype=object)
    room = times(weights, box.high - box.low)
    for k, rival in combinations(range(models), 2):
        gap = np.abs(box.forecasts[k] - box.forecasts[rival])
        upper[[k, rival], [rival, k]] += total(times(room, gap)) * unit
        exposure[k, rival] = exposure[rival, k] = 2 * total(times(weights, gap)) * box.denominator * unit
    return BoxBounds(least, most, upper, exposure)
