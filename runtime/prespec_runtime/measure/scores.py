"""The scores W (Y − link(Wᵀθ)) of a weighted set of rows, and their sums."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.checker.problem import starts

_ROWS_AT_ONCE = 32_768


@dataclass(frozen=True)
class Scores:
    """`matrix` has a row for the intercept, each regressor and the outcome, and a column for each document."""

    matrix: Floats
    weights: Floats
    logistic: bool

    def fitted(self, index: Floats) -> tuple[Floats, Floats | float]:
        """The link and its slope."""
        if not self.logistic:
            return index, 1.0
        chance = 0.5 + 0.5 * np.tanh(index / 2)
        return chance, chance * (1 - chance)

    def sums(self, theta: Floats) -> tuple[Floats, Floats]:
        """The total score, and minus its derivative."""
        if not self.logistic:
            return linear_sums(self._products, theta)
        chance, slope = self.fitted(theta @ self.matrix[:-1])
        return self.matrix[:-1] @ (self.weights * (self.matrix[-1] - chance)), gram(
            self.matrix[:-1], self.weights * slope
        )

    def influence(self, theta: Floats, direction: Floats) -> Floats:
        """Each column's weighted score along a direction."""
        index, along = self.projected(theta, direction)
        return self._scored(index, along, self.matrix[-1])

    def influences(self, theta: Floats, direction: Floats, row: int, change: Floats) -> tuple[Floats, Floats]:
        """The same as it is, and after `change` is added to one row of the matrix."""
        (index, along), outcome = self.projected(theta, direction), self.matrix[-1]
        before = self._scored(index, along, outcome)
        if row == len(theta):
            return before, self._scored(index, along, outcome + change)
        return before, self._scored(index + theta[row] * change, along + direction[row] * change, outcome)

    def projected(self, theta: Floats, direction: Floats) -> Floats:
        """Each column's regressors along θ, and along the direction."""
        return np.array([theta, direction]) @ self.matrix[:-1]

    def _scored(self, index: Floats, along: Floats, outcome: Floats) -> Floats:
        scores = outcome - self.fitted(index)[0]
        scores *= along
        scores *= self.weights
        return scores

    def by_group(self, theta: Floats, whiten: Floats, group: Indices, groups: int) -> tuple[Floats, Floats]:
        """`sums` for each group of columns, in whitened coordinates."""
        order, sizes = np.argsort(group, kind="stable"), np.bincount(group, minlength=groups)
        matrix, weights, present = self.matrix[:, order], self.weights[order], sizes > 0
        (fitted, slope), vectors = self.fitted(theta @ matrix[:-1]), (whiten @ matrix[:-1]).T
        scores, derivatives = np.zeros((groups, len(whiten))), np.zeros((groups, len(whiten), len(whiten)))
        if len(order):
            errors = weights * (matrix[-1] - fitted)
            scores[present] = np.add.reduceat(vectors * errors[:, None], starts(sizes[present]))
            derivatives[present] = _grams(vectors, weights * slope, sizes[present])
        return scores, derivatives

    def among(self, columns: Indices) -> "Scores":
        return Scores(self.matrix[:, columns], self.weights[columns], self.logistic)

    @cached_property
    def _products(self) -> Floats:
        return gram(self.matrix, self.weights)


def linear_sums(products: Floats, theta: Floats) -> tuple[Floats, Floats]:
    return products[:-1, -1] - products[:-1, :-1] @ theta, products[:-1, :-1]


def gram(matrix: Floats, weights: Floats) -> Floats:
    total = np.zeros((len(matrix),) * 2)
    for at in range(0, len(weights), _ROWS_AT_ONCE):
        part = matrix[:, at : at + _ROWS_AT_ONCE]
        total += (part * weights[at : at + _ROWS_AT_ONCE]) @ part.T
    return total


def _grams(vectors: Floats, weights: Floats, sizes: Indices) -> Floats:
    """One for each run of rows."""
    if sizes.max() > 100 or vectors.size * len(vectors.T) > 2**23:
        return np.array(
            [
                gram(vectors[at : at + size].T, weights[at : at + size])
                for at, size in zip(starts(sizes), sizes, strict=True)
            ]
        )
    return np.add.reduceat((vectors * weights[:, None])[:, :, None] * vectors[:, None, :], starts(sizes))
