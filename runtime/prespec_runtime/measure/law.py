"""The audited distribution, and the values that a drifted one could have, in coordinates where the sums are simple.

With A = E WWᵀ = CCᵀ, put Z = C⁻¹W and e = Y − Wᵀθ. Then E ZZᵀ = I and E Ze = 0. A change δ of the coefficients on Z
changes the one of interest, which is last, by δ[-1] × `unit`.
"""

import math
from copy import copy
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, sums_by
from prespec_runtime.measure.corpus import Corpus
from prespec_runtime.measure.equation import whitener

MOST_BOXES = 4096


class Variable(NamedTuple):
    """Its values, one a row, as the columns of the corpus that it fills. If `continuous`, they are its two ends."""

    values: Floats
    continuous: bool = False


class Points(NamedTuple):
    z: Floats
    """One row a point."""
    e: Floats


class Boxes(NamedTuple):
    """Boxes that cover the support, and a point of the support in each."""

    centre: Points
    radius: Points
    sample: Points
    are_points: bool


class Law:
    def __init__(self, corpus: Corpus) -> None:
        """Each audited row stands for 1/π rows. Raises `Unsolvable` if they do not determine the coefficients."""
        self.rows, index = np.unique(corpus.audited_rows().T, axis=0, return_inverse=True)
        self._index = index.ravel()
        self._weigh(corpus.audit_weights)

    def reweighted(self, weights: Floats) -> "Law":
        other = copy(self)
        other._weigh(weights)
        return other

    def _weigh(self, weights: Floats) -> None:
        self.mass = sums_by(self._index, weights) / weights.sum()
        self._centre = self.mass @ self.rows * (np.arange(self.rows.shape[1]) > 0)
        centred = self.rows - self._centre
        products = (centred.T * self.mass) @ centred
        self._whiten = whitener(products[:-1, :-1])
        self._theta = self._whiten.T @ (self._whiten @ products[:-1, -1])
        self.unit = float(self._whiten[-1, -1])
        self.points = self._whitened(self.rows)

    def _whitened(self, rows: Floats) -> Points:
        centred = rows - self._centre
        return Points(centred[:, :-1] @ self._whiten.T, centred[:, -1] - centred[:, :-1] @ self._theta)

    def cover(self, variables: list[Variable]) -> Boxes:
        """Every combination of values while they are few. After that, a variable is covered by one interval."""
        # The bounds are convex in the outcome, so its two ends are enough.
        variables = [*variables[:-1], variables[-1]._replace(continuous=False)]
        room, counts = MOST_BOXES, [1] * len(variables)
        for at in reversed(range(len(variables))):
            if not variables[at].continuous and len(variables[at].values) <= room:
                counts[at] = len(variables[at].values)
                room //= counts[at]
        spare = [at for at, variable in enumerate(variables) if variable.continuous]
        for done, at in enumerate(reversed(spare)):
            counts[at] = min(64, int(room ** (1 / (len(spare) - done)) + 1e-9))
            room //= counts[at]
        box = np.arange(math.prod(counts))
        strides = np.cumprod([1, *counts[:-1]])
        parts = [
            _pieces(one, count)[box // stride % count]
            for one, count, stride in zip(variables, counts, strides, strict=True)
        ]
        first = np.tile([[1.0], [0.0], [1.0]], (len(box), 1, 1))
        centre, radius, sample = np.concatenate([first, *parts], axis=2).transpose(1, 0, 2)
        spread = Points(radius[:, :-1] @ np.abs(self._whiten.T), radius[:, -1] + radius[:, :-1] @ np.abs(self._theta))
        return Boxes(self._whitened(centre), spread, self._whitened(sample), not radius.any())

    def norm_constants(self, variables: list[Variable]) -> tuple[float, float]:
        """K0 and γ of the bound from matrix norms, K0 ε / (1 − γε)."""
        sizes = [float(np.abs(variable.values).max()) for variable in variables]
        regressors = self.rows[:, :-1]
        products = (regressors.T * self.mass) @ regressors
        if (least := np.linalg.eigvalsh(products)[0]) <= 0:
            return math.inf, math.inf
        gamma = 2 * max([1.0, *sizes[:-1]]) ** 2 * len(products) / least
        theta = np.append(self._theta[0] + self._centre[-1] - self._centre[:-1] @ self._theta, self._theta[1:])
        return float(gamma * (max(1.0, sizes[-1]) + np.linalg.norm(theta))), float(gamma)


def _pieces(variable: Variable, count: int) -> Floats:
    """For each piece: its centre, its radius and a value in it."""
    values = variable.values
    if not variable.continuous and count == len(values):
        return np.stack([values, 0 * values, values], axis=1)
    edges = np.linspace(values.min(axis=0), values.max(axis=0), count + 1)
    sample = np.linspace(values[0], values[-1], count)
    return np.stack([(edges[1:] + edges[:-1]) / 2, np.diff(edges, axis=0) / 2, sample], axis=1)
