"""The centred indicators of fixed effects with many levels, which are multiplied without ever being written out."""

from typing import Any

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.effect.grouping import numbered
from prespec_runtime.tables.selection import Factor

_DENSE_UP_TO = 2**22


class Indicators:
    """Z − GM: a sparse Z of ones, less the sparse means M that it has in each row's group."""

    def __init__(self, factors: list[Factor], groups: Indices, weights: Floats) -> None:
        from scipy.sparse import diags_array, hstack

        self.groups, self.weights, totals = groups, weights, sums_by(groups, weights)
        ones = hstack([_one_hot(factor.codes, len(factor.levels), np.ones(len(groups))) for factor in factors]).tocsr()
        counts = (_one_hot(groups, len(totals), np.ones(len(groups))).T @ ones).tocoo()
        # A level that fills every group that it is in centres to exactly zero, which a difference of sums would miss.
        varies = sums_by(counts.col, 1.0 * (counts.data < np.bincount(groups)[counts.row]), ones.shape[1]) > 0
        self.ones = (ones @ diags_array(1.0 * varies)).tocsr()
        self.means = (_one_hot(groups, len(totals), weights / totals[groups]).T @ self.ones).tocsr()

    def times(self, rows: Indices | slice, coefficients: Floats) -> Floats:
        present, groups = numbered(self.groups[rows], self.means.shape[0])
        result: Floats = self.ones[rows] @ coefficients - (self.means[present] @ coefficients)[groups]
        return result.T

    def products(self, rows: Indices | slice, others: Floats) -> tuple[Floats, Floats]:
        """Σ weight × indicators × indicatorsᵀ over these rows, and the same with the other columns."""
        present, groups = numbered(self.groups[rows], self.means.shape[0])
        ones, weights, means = self.ones[rows], self.weights[rows], self.means[present]
        by_group, weighted = _one_hot(groups, len(present), weights).T, ones.multiply(weights[:, None]).T.tocsr()
        # With A = GᵀWZ, the square is ZᵀWZ − BᵀM − MᵀB, where B = A − ½ GᵀWG M.
        halves = by_group @ ones - means.multiply(sums_by(groups, weights)[:, None] / 2)
        if means.shape[0] * means.shape[1] <= min(_DENSE_UP_TO, 10 * means.nnz):
            taken = halves.toarray().T @ means.toarray()
        else:
            taken = (halves.T @ means).toarray()
        return (weighted @ ones).toarray() - taken - taken.T, weighted @ others.T - means.T @ (by_group @ others.T)


def _one_hot(codes: Indices, count: int, values: Floats) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, codes, np.arange(len(codes) + 1)), shape=(len(codes), count))
