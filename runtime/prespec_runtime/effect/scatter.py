"""What is lost when rows are replaced by their cell's mean: their covariance about it, pooled over the cells of a pool.

A pool is the rows that share a block, an environment and a subgroup. They always get the same coefficients, and no
indicator or fixed effect varies in a cell, so every sum of squares is that of the means plus that of the scatter.
"""

from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.effect.grouping import chunks, member_of_each


class Scatter(NamedTuple):
    slots: Indices
    """For each row, its pool's place in `covariances`, or 0 if the pool's rows are all real."""
    covariances: Floats
    """Upper triangles, over the numeric controls, the treatment and the outcome."""
    origin: Floats
    """What has been taken from each of those columns, so that their means keep all their digits."""


class Within:
    """The scatter's share of a design's sums. `places` are the rows of its matrix that have any."""

    def __init__(self, scatter: Scatter, weights: Floats, places: Indices) -> None:
        totals = sums_by(scatter.slots, weights)
        self._slots = 1 + np.flatnonzero(totals[1:])
        self._covariances, self._weights = scatter.covariances, totals[self._slots]
        self.rows = member_of_each(scatter.slots, len(totals))[self._slots]
        """One row of each pool."""
        self._places, self._origin = places, scatter.origin
        self._first, self._second = (places[side] for side in np.triu_indices(len(places)))
        self._kept = np.ones(len(self._first))

    def origin(self, place: int) -> float:
        return float(self._origin[self._places == place].sum())

    def deviations(self, place: int) -> Floats:
        """Each pool's standard deviation."""
        variances = self._covariances[:, (self._first == place) & (self._second == place)].sum(axis=1)
        deviations: Floats = np.sqrt(variances[self._slots])
        return deviations

    def forget(self, place: int) -> None:
        self._kept[(self._first == place) | (self._second == place)] = 0

    def add_products(self, sums: Floats, codes: Indices) -> None:
        """To the sums of each row's code. A row whose code is negative is left out."""
        packed = np.zeros((len(sums), len(self._first)))
        for code, pools in chunks(codes[self.rows] + 1, len(self._first)):
            if code:
                packed[code - 1] += self._weights[pools] @ self._covariances[self._slots[pools]]
        sums[:, self._first, self._second] += packed * self._kept
        sums[:, self._second, self._first] = sums[:, self._first, self._second]

    def forms(self, codes: Indices, left: Floats, right: Floats) -> Floats:
        """For each pool, Σ weight × (left · deviation) × (right · deviation), for each column of its code's coefficients."""
        result, halves = np.empty((len(self.rows), left.shape[-1])), np.where(self._first == self._second, 0.5, 1)
        for code, pools in chunks(codes[self.rows], len(self._first)):
            pairs = (
                left[code, self._first] * right[code, self._second]
                + left[code, self._second] * right[code, self._first]
            )
            result[pools] = self._covariances[self._slots[pools]] @ (pairs * (halves * self._kept)[:, None])
        return result.T * self._weights
