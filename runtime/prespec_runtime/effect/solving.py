"""Least squares and the lasso, for a stack of problems at once."""

from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices

_NEGLIGIBLE = 1e-13


class Spectrum(NamedTuple):
    """The eigenvalues and eigenvectors of each symmetric matrix."""

    values: Floats
    vectors: Floats

    @staticmethod
    def of(grams: Floats) -> "Spectrum":
        return Spectrum(*np.linalg.eigh(grams))


class LeastSquares:
    """The shortest solutions: a set of indicators is collinear with the intercept by design."""

    def __init__(self, spectrum: Spectrum) -> None:
        values, self._vectors = spectrum
        kept = values > _NEGLIGIBLE * values.max(axis=-1, initial=0, keepdims=True)
        self._inverses = (kept / np.where(kept, values, 1))[..., None]

    def solve(self, moments: Floats) -> Floats:
        solutions: Floats = self._vectors @ (self._vectors.swapaxes(1, 2) @ moments * self._inverses)
        return solutions


class Pivoted:
    """The same solutions in a tenth of the time, for large matrices whose rank is in no doubt, as that of indicators."""

    def __init__(self, grams: Floats) -> None:
        self._factors = [_Cholesky(gram) for gram in grams]

    def solve(self, moments: Floats) -> Floats:
        return np.array([factor.solve(own) for factor, own in zip(self._factors, moments, strict=True)])


class _Cholesky:
    def __init__(self, gram: Floats) -> None:
        from scipy.linalg import lapack, solve_triangular

        factor, pivots, rank, _ = lapack.dpstrf(gram.T, tol=_NEGLIGIBLE * gram.diagonal().max())
        self.factor, self.kept = np.asfortranarray(factor[:rank, :rank]), pivots[:rank] - 1
        null = np.zeros((len(gram), len(gram) - rank))
        null[self.kept] = -solve_triangular(self.factor, factor[:rank, rank:], check_finite=False)
        null[pivots[rank:] - 1] = np.eye(len(gram) - rank)
        self.null = np.linalg.qr(null)[0]

    def solve(self, moments: Floats) -> Floats:
        from scipy.linalg import cho_solve

        solution = np.zeros_like(moments)
        solution[self.kept] = cho_solve((self.factor, False), self._in_range(moments)[self.kept], check_finite=False)
        return self._in_range(solution)

    def _in_range(self, vectors: Floats) -> Floats:
        result: Floats = vectors - self.null @ (self.null.T @ vectors)
        return result


def lasso(grams: Floats, which: Indices, moments: Floats, penalties: Floats, start: Floats) -> Floats:
    """The minimisers of ½ bᵀ gram b − momentsᵀb + penalty × |b|₁, by active sets of signs.

    Each problem has a row of the moments and of the start, a penalty, and the gram that `which` names.
    """
    slopes, signs, going = start.copy(), np.sign(start), np.arange(len(start))
    for _ in range(50 + 10 * slopes.shape[1]):
        if not len(going):
            break
        own, sign, penalty = slopes[going], signs[going], penalties[going, None]
        aim = _on_active(grams, which[going], moments[going] - penalty * sign, sign)
        # Where a sign would change, go as far as the first slope that reaches zero, and drop it.
        wrong = aim * sign < 0
        reach = np.where(wrong, own / np.where(wrong, own - aim, 1), np.inf)
        blocked = np.isfinite(first := reach.min(axis=1, keepdims=True))
        own = np.where(blocked, own + np.minimum(first, 1) * (aim - own), aim)
        dropped = wrong & (reach == first)
        own[dropped] = sign[dropped] = 0
        pull = moments[going] - (grams[which[going]] @ own[..., None])[..., 0]
        excess = (np.abs(pull) - penalty * (1 + 1e-9)) * ((sign == 0) & ~blocked)
        entering = (excess > 0) & (excess >= excess.max(axis=1, keepdims=True) / 2)
        slopes[going], signs[going] = own, np.where(entering, np.sign(pull), sign)
        going = going[blocked[:, 0] | entering.any(axis=1)]
    return slopes


def _on_active(grams: Floats, which: Indices, moments: Floats, signs: Floats) -> Floats:
    """Each system on its active set, padded with the identity to the size of the largest."""
    size, each = np.count_nonzero(signs, axis=1).max(), np.arange(len(signs))[:, None]
    places = np.argsort(signs == 0, axis=1, kind="stable")[:, :size]
    active, result = signs[each, places] != 0, np.zeros_like(moments)
    systems = grams[which[:, None, None], places[:, :, None], places[:, None, :]]
    systems = np.where(active[:, :, None] & active[:, None, :], systems, np.eye(size))
    result[each, places] = np.linalg.solve(systems, (moments[each, places] * active)[..., None])[..., 0]
    return result
