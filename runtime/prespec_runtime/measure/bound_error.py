"""A drift bound is worked out from the audit, and so has a sampling error of its own."""

import math
from collections.abc import Callable

import numpy as np

from prespec_runtime.distributions import generator
from prespec_runtime.measure.estimator import Measured
from prespec_runtime.measure.law import Law
from prespec_runtime.measure.shifts import Shifts

_DRAWS = 40


def widening(measured: Measured, law: Law, shifts_of: Callable[[Law], Shifts], seed: int) -> tuple[float, float]:
    """How much further the lower and the upper end go, when each has the standard error of estimate plus bound.

    The audited rows, or clusters, get exponential weights. The spread is taken around the bound itself and not around
    the draws' mean, which keeps it honest at a kink. A covariance counts only where it widens.
    """
    corpus, interval = measured.equation.corpus, measured.interval
    if corpus.cluster is None:
        # To 40 bits, so that the order of two weights that are equal but for rounding does not decide their draws.
        rounded = ((corpus.audit_weights / corpus.audit_weights.max()).view(np.uint64) + 2**11) >> 12
        unit = np.lexsort([*corpus.audited_rows(), rounded]).argsort()
    else:
        unit = np.unique(corpus.cluster[corpus.audited], return_inverse=True)[1]
    weights = generator(seed, 3).standard_exponential((_DRAWS, unit.max() + 1))[:, unit]

    def attained(own: Law) -> list[float]:
        shifts = shifts_of(own)
        return [side * shifts.attained(side) * own.unit for side in (-1, 1)]

    moves = np.array([attained(law.reweighted(corpus.audit_weights * own)) for own in weights]) - attained(law)
    errors = (weights - 1) @ measured.equation.influences(measured.solution)[corpus.audited]
    added = (moves**2).mean(axis=0) + 2 * np.maximum(0, errors @ moves / _DRAWS)
    lower, upper = (measured.critical * (math.sqrt(interval.se**2 + own) - interval.se) for own in added.tolist())
    return lower, upper
