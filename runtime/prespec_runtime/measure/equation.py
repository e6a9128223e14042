"""The estimating equation, for a mean and for both kinds of slope.

    Σ ν [ (V/π) × score(human labels)  +  λ (1 − V/π) × score(model's labels) ] = 0,    score = W (Y − link(Wᵀθ)).

V marks an audited row and π is its probability. The second term has mean 0 whatever the model's errors are, so every λ
estimates the same θ. The equation is a sum of pieces, each a weighted set of rows; the estimators differ only in how
much of each piece they take.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.checker.problem import batches, starts
from prespec_runtime.measure.corpus import Corpus

_ROWS_AT_ONCE = 32_768
_POSITIVE = 1e-10
_MOST_STEPS = 60


class Unsolvable(Exception):
    """The matrix is not positive definite or, if a `cluster` is given, is not without that one."""

    def __init__(self, cluster: int | None = None) -> None:
        self.cluster = cluster


@dataclass(frozen=True)
class Piece:
    """`matrix` has a row for the intercept, each regressor and the outcome, and a column for each of the corpus's `rows`."""

    matrix: Floats
    weights: Floats
    rows: Indices | slice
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
            return self._products[:-1, -1] - self._products[:-1, :-1] @ theta, self._products[:-1, :-1]
        chance, slope = self.fitted(theta @ self.matrix[:-1])
        return self.matrix[:-1] @ (self.weights * (self.matrix[-1] - chance)), _gram(
            self.matrix[:-1], self.weights * slope
        )

    def influence(self, theta: Floats, direction: Floats, row: int = 0, change: Floats | float = 0.0) -> Floats:
        """Each column's weighted score along a direction, after `change` is added to one row of the matrix."""
        index, along = np.array([theta, direction]) @ self.matrix[:-1]
        outcome = self.matrix[-1]
        if row == len(theta):
            outcome = outcome + change
        elif row:
            index, along = index + theta[row] * change, along + direction[row] * change
        result: Floats = self.weights * along * (outcome - self.fitted(index)[0])
        return result

    @cached_property
    def _products(self) -> Floats:
        return _gram(self.matrix, self.weights)


class Solution(NamedTuple):
    theta: Floats
    derivative: Floats
    direction: Floats
    """The row of the derivative's inverse that belongs to the coefficient of interest."""
    shares: Sequence[float]


class Equation:
    def __init__(self, corpus: Corpus) -> None:
        self.corpus, audited, logistic = corpus, corpus.audited, corpus.logistic
        # Centring keeps the sums accurate, and changes no slope. A logistic outcome has to stay as it is.
        self.centres = np.array([0, *(corpus.weights @ column for column in corpus.columns)])
        self.centres[-1] *= not logistic
        matrix = np.empty((len(self.centres), len(corpus.weights)))
        matrix[0] = 1
        for row, column, centre in zip(matrix[1:], corpus.columns, self.centres[1:], strict=True):
            np.subtract(column, centre, out=row)
        self.everywhere = Piece(matrix, corpus.weights, slice(None), logistic)
        self.on_audit = Piece(matrix[:, audited], corpus.audit_weights, audited, logistic)
        self.human = [Piece(corpus.audited_rows() - self.centres[:, None], corpus.audit_weights, audited, logistic)]
        if corpus.rater_noise is not None and corpus.label < len(corpus.columns) - 1:
            # Taking the raters' noise off the label's square is one more row, of negative weight, with only that entry.
            only_label = np.zeros_like(self.human[0].matrix)
            only_label[corpus.label + 1] = 1
            self.human.append(Piece(only_label, -corpus.audit_weights * corpus.rater_noise, audited, logistic))
        self.pieces = [self.everywhere, self.on_audit, *self.human]

    def tuned(self, tuning: float) -> Solution:
        return self._solve([tuning, -tuning, *[1.0] * len(self.human)])

    def machine_only(self) -> Solution:
        return self._solve([1.0, 0.0, *[0.0] * len(self.human)])

    def estimate(self, solution: Solution) -> float:
        return float(solution.theta[-1] + (self.centres[-1] if len(solution.theta) == 1 else 0))

    def _solve(self, shares: Sequence[float]) -> Solution:
        """Newton's method, which for least squares is done after one step."""
        theta = np.zeros(len(self.centres) - 1)
        for _ in range(_MOST_STEPS):
            parts = [
                [share * total for total in piece.sums(theta)]
                for piece, share in zip(self.pieces, shares, strict=True)
                if share
            ]
            score, derivative = (np.sum(totals, axis=0) for totals in zip(*parts, strict=True))
            whiten = whitener(derivative)
            step = whiten.T @ (whiten @ score)
            if not self.corpus.logistic:
                return Solution(step, derivative, whiten.T @ whiten[:, -1], shares)
            # Under separation the score vanishes too, but the steps stay long.
            if (stride := np.abs(step @ self.human[0].matrix[:-1]).max()) < 1e-10:
                return Solution(theta, derivative, whiten.T @ whiten[:, -1], shares)
            theta = theta + step / max(1, stride / 4)
        raise Unsolvable

    def influences(self, solution: Solution) -> Floats:
        """Each row's share of the estimate's error."""
        total = np.zeros(len(self.corpus.weights))
        for piece, share in zip(self.pieces, solution.shares, strict=True):
            if share:
                total[piece.rows] += share * piece.influence(solution.theta, solution.direction)
        return total

    def sandwich(self, solution: Solution, *, clustered: bool = True) -> float:
        own, cluster = self.influences(solution), self.corpus.cluster
        own = sums_by(cluster, own) if clustered and cluster is not None else own
        return float(own @ own)

    def jackknife(self, solution: Solution) -> tuple[float, float]:
        """The sandwich, with each audited row or cluster left out of the matrix that its own score is divided by.

        Also gives the largest of the audited terms.
        """
        corpus, own = self.corpus, self.influences(solution)
        cluster = np.arange(len(own)) if corpus.cluster is None else corpus.cluster
        own = own if corpus.cluster is None else sums_by(cluster, own)
        is_audited = np.zeros(len(own), bool)
        is_audited[cluster[corpus.audited]] = True
        whiten, stacks = whitener(solution.derivative), []
        for piece, share in zip(self.pieces, solution.shares, strict=True):
            if share:
                chosen = np.flatnonzero(is_audited[cluster[piece.rows]])
                matrix, weights = piece.matrix[:, chosen], share * piece.weights[chosen]
                fitted, slope = piece.fitted(solution.theta @ matrix[:-1])
                stacks.append(
                    (
                        cluster[piece.rows][chosen],
                        (whiten @ matrix[:-1]).T,
                        weights * slope,
                        weights * (matrix[-1] - fitted),
                    )
                )
        group, vectors, curvature, score = map(np.concatenate, zip(*stacks, strict=True))
        order, (names, sizes) = np.argsort(group, kind="stable"), np.unique(group, return_counts=True)
        first = starts(sizes)
        for batch in batches(sizes, max(1, 2**22 // len(whiten) ** 2)):
            rows = order[first[batch[0]] : first[batch[-1]] + sizes[batch[-1]]]
            left = np.eye(len(whiten)) - _grams(vectors[rows], curvature[rows], sizes[batch])
            if (least := np.linalg.eigvalsh(left)[:, 0]).min() <= _POSITIVE:
                raise Unsolvable(int(names[batch][least.argmin()]))
            scores = np.add.reduceat(vectors[rows] * score[rows, None], starts(sizes[batch]))
            own[names[batch]] = np.linalg.solve(left, scores[..., None])[..., 0] @ whiten[:, -1]
        return float(own @ own), float((own[names] ** 2).max())


def whitener(matrix: Floats) -> Floats:
    """The inverse of the Cholesky factor. There is never a pseudo-inverse, or a ridge, in its place."""
    if not (matrix.diagonal() > 0).all():
        raise Unsolvable
    scale = np.sqrt(matrix.diagonal())
    if np.linalg.eigvalsh(unit := matrix / np.outer(scale, scale))[0] <= _POSITIVE:
        raise Unsolvable
    result: Floats = np.linalg.inv(np.linalg.cholesky(unit)) / scale
    return result


def _gram(matrix: Floats, weights: Floats) -> Floats:
    total = np.zeros((len(matrix),) * 2)
    for at in range(0, len(weights), _ROWS_AT_ONCE):
        part = matrix[:, at : at + _ROWS_AT_ONCE]
        total += (part * weights[at : at + _ROWS_AT_ONCE]) @ part.T
    return total


def _grams(vectors: Floats, weights: Floats, sizes: Indices) -> Floats:
    """One for each run of rows."""
    if sizes.max() > 100:
        return np.array(
            [
                _gram(vectors[at : at + size].T, weights[at : at + size])
                for at, size in zip(starts(sizes), sizes, strict=True)
            ]
        )
    return np.add.reduceat((vectors * weights[:, None])[:, :, None] * vectors[:, None, :], starts(sizes))
